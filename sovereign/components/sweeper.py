"""The resource whose deletion removes what a region's cluster has made in the cloud.

The control-plane servers depend on it, and it depends on the subnets and the firewall. So Pulumi deletes it
after the controllers are dead, and before the network goes.

Stacks store this module's path, the provider's class name and the properties' names: rename none.
"""

import asyncio
import sys
from ipaddress import IPv4Network

from sovereign.components.dynamic_base import DynamicProvider, DynamicResource, Properties
from sovereign.errors import SovereignError
from sovereign.live.hetzner.client import HetznerClient, TokenError
from sovereign.live.hetzner.leftovers import ClusterMarks, sweep


class SweeperProvider(DynamicProvider):
    watched = ("token", "endpoint", "owner", "region", "network", "balancer_subnet")

    def delete(self, _id: str, props: Properties) -> None:
        network, subnet = str(int(props["network"])), IPv4Network(props["balancer_subnet"])
        marks = ClusterMarks(props["owner"], props["region"], network, subnet)
        # The state's token may have been revoked since the last update. None stands for the environment's.
        for token in (props["token"], None):
            try:
                if cloud := HetznerClient.open(token, props.get("endpoint")):
                    sys.stderr.writelines(f"{note}\n" for note in asyncio.run(sweep(cloud, marks)))
                    return
            except TokenError:
                continue
        raise SovereignError(
            f"Hetzner refuses the token with which to look for what the cluster of {marks.region} "
            "made.\n  Set HCLOUD_TOKEN to a valid token of the same project, and run this again."
        )


class Sweeper(DynamicResource, module="sovereign", name="Sweeper"):
    """Its input `needs` holds the ids of what must outlive the servers and load balancers that it deletes."""

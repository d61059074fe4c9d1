"""The resource whose deletion removes what a region's cluster has made in the cloud.

The control-plane servers depend on it, and it depends on the subnets and the firewall. So Pulumi deletes it
after the controllers are dead, and before the network goes.

Stacks store this module's path, the provider's class name and the properties' names: rename none.
"""

import asyncio
import sys
from collections.abc import Sequence
from typing import Any

from pulumi import Input, Output, Resource, ResourceOptions, dynamic

from sovereign.errors import SovereignError
from sovereign.live.hetzner.client import HetznerClient, TokenError
from sovereign.live.hetzner.leftovers import ClusterMarks, sweep

Properties = dict[str, Any]
_KEYS = ("token", "endpoint", "owner", "region", "network", "balancer_subnet")


class SweeperProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # This runs only in the provider's own process, which reports a failure as a formatted traceback.
        sys.tracebacklimit = 0

    def diff(self, _id: str, olds: Properties, news: Properties) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=any(olds.get(key) != news.get(key) for key in _KEYS))

    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("sovereign", self.update("", {}, props).outs)

    def update(self, _id: str, _olds: Properties, news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult({key: news.get(key) for key in _KEYS})

    def delete(self, _id: str, props: Properties) -> None:
        marks = ClusterMarks(props["owner"], props["region"], int(props["network"]), props["balancer_subnet"])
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


class Sweeper(dynamic.Resource, module="sovereign", name="Sweeper"):
    def __init__(self, name: str, needs: Sequence[Input[Any]], parent: Resource, **props: Input[Any]) -> None:
        """`needs` are the ids of what must outlive the servers and load balancers that it deletes."""
        props |= {"token": Output.secret(props["token"]), "needs": list(needs)}
        super().__init__(
            SweeperProvider(),
            name,
            props,
            ResourceOptions(parent=parent, additional_secret_outputs=["token"]),
        )

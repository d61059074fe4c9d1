"""The parts of a network: subnets, addresses that stay, and the gateway of a network zone."""

from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components.runtime import child, number, rebuild_stamp
from sovereign.config import SovereignConfig
from sovereign.plan import gateway, labels
from sovereign.render import gateway as rendered
from sovereign.render import userdata
from sovereign.review.gateway import GatewayRollout


def subnet(
    name: str, network: pulumi.Input[int], zone: str, cidr: IPv4Network, parent: pulumi.Resource
) -> hcloud.NetworkSubnet:
    return hcloud.NetworkSubnet(
        name, network_id=network, type="cloud", network_zone=zone, ip_range=str(cidr), opts=child(parent)
    )


def network_of(subnet_id: pulumi.Input[str]) -> pulumi.Output[int]:
    return pulumi.Output.from_input(subnet_id).apply(lambda text: int(text.partition("-")[0]))


def fixed_address(
    name: str, location: str, own: Mapping[str, str], parent: pulumi.Resource, *, protected: bool
) -> hcloud.PrimaryIp:
    """It outlives its server, so that a rebuilt one has the same address."""
    return hcloud.PrimaryIp(
        name,
        name=name,
        type="ipv4",
        location=location,
        auto_delete=False,
        labels=own,
        delete_protection=protected,
        opts=child(parent, protect=protected),
    )


def declare_gateway(
    config: SovereignConfig,
    rollout: GatewayRollout,
    network: hcloud.Network,
    firewall: hcloud.Firewall,
    ssh_key_ids: Sequence[pulumi.Input[str]],
    sovereign_labels: Mapping[str, str],
    parent: pulumi.Resource,
) -> tuple[pulumi.Output[str], list[pulumi.CustomResource]]:
    """Returns the egress address, and the resources without which private workers have no internet."""
    plan, was, protected = rollout.plan, rollout.server, config.is_protected
    # It has no region's label, so no load balancer selects it.
    own = {**sovereign_labels, labels.ROLE: gateway.ROLE}
    own_subnet = subnet(plan.name, number(network.id), plan.zone, plan.subnet, parent)
    address = fixed_address(plan.name, rollout.location, own, parent, protected=protected)
    rebuilt = rollout.builds and rollout.address is not None
    stamp = rebuild_stamp() if rebuilt else was and was.labels.get(labels.REBUILT)
    server = hcloud.Server(
        plan.name,
        name=plan.name,
        server_type=rollout.size,
        location=rollout.location,
        image=config.image,
        user_data=userdata.pack(rendered.cloud_config(config, plan)),
        ssh_keys=list(ssh_key_ids),
        networks=[hcloud.ServerNetworkArgs(subnet_id=own_subnet.id, ip=plan.private_ip, alias_ips=[])],
        public_nets=[
            hcloud.ServerPublicNetArgs(ipv4_enabled=True, ipv4=number(address.id), ipv6_enabled=False)
        ],
        firewall_ids=[number(firewall.id)],
        ignore_remote_firewall_ids=True,
        labels={**own, labels.SETTINGS: gateway.digest(config), **({labels.REBUILT: stamp} if stamp else {})},
        opts=child(
            parent,
            ignore_changes=["userData", "image", "sshKeys"],
            replace_on_changes=["labels"] if rebuilt else None,
            protect=protected and not rebuilt,
        ),
    )
    # It names the planned address, so it stays while the server is rebuilt.
    route = hcloud.NetworkRoute(
        plan.name,
        network_id=number(network.id),
        destination="0.0.0.0/0",
        gateway=plan.private_ip,
        opts=child(parent, depends_on=[own_subnet]),
    )
    return address.ip_address, [server, route]

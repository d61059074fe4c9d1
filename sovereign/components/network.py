"""The parts of a network that the Foundation, a gateway and a region all declare."""

from collections.abc import Mapping
from ipaddress import IPv4Network

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components.runtime import child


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

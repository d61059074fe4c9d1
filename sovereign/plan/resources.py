"""The cloud resources of a plan, as data. Whatever counts, prices or looks for them reads this list."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from sovereign.plan import firewall, names
from sovereign.plan.model import Plan, PoolPlan, RegionPlan

# The path in Hetzner's API of each kind that has labels, by its name in Pulumi. Every run lists them all.
KINDS = {
    "Server": "servers",
    "SshKey": "ssh_keys",
    "LoadBalancer": "load_balancers",
    "PrimaryIp": "primary_ips",
    "PlacementGroup": "placement_groups",
    "Network": "networks",
    "Firewall": "firewalls",
    "Volume": "volumes",
}


@dataclass(frozen=True)
class PlannedResource:
    kind: str
    name: str = ""
    """Empty if it has none, or if Hetzner or the autoscaler chooses it."""
    zone: str = ""
    location: str = ""
    billed_as: tuple[str, ...] = ()
    """The items of the price list that it may be. Empty if it is free."""
    on_demand: bool = False
    """Whether it exists only while an autoscaled pool is above its `min`."""


def of_sovereign(plan: Plan) -> list[PlannedResource]:
    """With the regions that other stacks build, and every autoscaled pool at its `max`."""
    return [*(each for region in plan.regions for each in of_region(region)), *shared(plan)]


def of_stack(plan: Plan) -> list[PlannedResource]:
    """Those of the regions that this stack builds. The shared ones count for the Sovereign's stack."""
    regional = [each for region in plan.built for each in of_region(region)]
    return regional if plan.part else [*regional, *shared(plan)]


def of_region(region: RegionPlan) -> Iterator[PlannedResource]:
    for server in region.servers:
        yield from _server(server.name, server.pool, region.zone, server.location)
    for pool in region.autoscaled:
        assert pool.autoscale
        for number in range(pool.autoscale.max):
            location = pool.locations[number % len(pool.locations)]
            yield from _server("", pool, region.zone, location, on_demand=number >= pool.autoscale.min)
    for balancer in region.balancers:
        yield PlannedResource("LoadBalancer", balancer.name, region.zone, region.location, (balancer.type,))
    groups = dict.fromkeys(server.placement_group for server in region.servers)
    for name in (*groups, names.founding_record(region.prefix)):
        yield PlannedResource("PlacementGroup", name)
    # There is one for the control plane and one for the workers. The cloud controller gets a third.
    yield from [PlannedResource("NetworkSubnet", zone=region.zone)] * (2 + region.cloud_controller)


def _server(
    name: str, pool: PoolPlan, zone: str, location: str, *, on_demand: bool = False
) -> Iterator[PlannedResource]:
    yield PlannedResource("Server", name, zone, location, pool.sizes, on_demand)
    if pool.public_address:
        # Only a control-plane server's IPv4 address is ours. Hetzner makes the others, and the IPv6 ranges.
        ours = name if pool.role == "control-plane" else ""
        yield PlannedResource("PrimaryIp", ours, zone, location, ("IPv4",), on_demand)
        yield PlannedResource("PrimaryIp", "", zone, location, (), on_demand)


def shared(plan: Plan) -> Iterator[PlannedResource]:
    config = plan.config
    yield from (PlannedResource("Network", names.network(config, zone), zone) for zone in plan.zones)
    yield PlannedResource("Firewall", names.firewall(config))
    if plan.node_address == "public":
        nodes = sum(len(region.servers) for region in plan.regions)
        for number in range(1, ceil(nodes / firewall.NODES_PER_FIREWALL) + 1):
            yield PlannedResource("Firewall", names.node_firewall(config, number))
    if plan.gateways:
        yield PlannedResource("Firewall", names.gateway_firewall(config))
    for gateway in plan.gateways:
        yield PlannedResource("Server", gateway.name, gateway.zone, gateway.location, gateway.sizes)
        yield PlannedResource("PrimaryIp", gateway.name, gateway.zone, gateway.location, ("IPv4",))
        yield PlannedResource("NetworkSubnet", zone=gateway.zone)

"""Each gateway beside what Hetzner has of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from sovereign.errors import Edit, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Resource, Server
from sovereign.plan import Plan, catalog, gateway, labels
from sovereign.plan.model import GatewayPlan
from sovereign.review.servers import protected


@dataclass(frozen=True)
class GatewayRollout:
    plan: GatewayPlan
    server: Server | None
    address: Resource | None
    location: str
    size: str
    builds: bool
    """Whether this run makes a new server. A gateway holds no data, so it is rebuilt and never resized."""


def rollouts(plan: Plan, deployed: ObservedProject) -> Iterator[GatewayRollout]:
    for each in () if plan.part else plan.gateways:
        found, address = deployed.own("Server", each.name), deployed.own("PrimaryIp", each.name)
        was = found if isinstance(found, Server) else None
        # It stays where it is when its zone's first region is retired, since its address cannot move.
        location = gateway.chosen_location(plan.config, each.zone) or (address and address.location)
        location = location or each.location
        settings = gateway.digest(plan.config)
        if (
            was
            and was.size in each.sizes
            and (was.location, was.labels.get(labels.SETTINGS)) == (location, settings)
            and was.has_network
        ):
            yield GatewayRollout(each, was, address, location, was.size, builds=False)
        else:
            size = (*deployed.in_stock(each.sizes, location), *each.sizes)[0]
            yield GatewayRollout(each, was, address, location, size, builds=True)


def _dropped(plan: Plan, deployed: ObservedProject) -> Iterator[Resource]:
    """The addresses of gateways that the plan no longer has."""
    kept = {each.name for each in plan.gateways}
    for found in () if plan.part else deployed.resources:
        ours = deployed.owns(found) and found.labels.get(labels.ROLE) == gateway.ROLE
        if ours and found.kind == "PrimaryIp" and found.name not in kept:
            yield found


def refusals(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    for each in (each for each in rollouts(plan, deployed) if each.builds):
        sizes = each.plan.sizes
        if not deployed.in_stock(sizes, each.location):
            cause = f"Hetzner has no {' or '.join(sizes)} available in {each.location}, for {each.plan.name}."
            alike = {n: size for n, size in deployed.sizes.items() if size.arch == catalog.arch(sizes[0])}
            given = plan.config.gateway.fallback_sizes if plan.config.gateway else ()
            other = catalog.nearest(sizes[0], each.location, alike, control_plane=False)
            edits = (Edit(("gateway", "fallbackSizes", len(given)), other),) if other else ()
            yield Problem(("gateway",), cause, "Wait for stock, or allow another size", edits)
        if each.address and each.address.protected and each.address.location != each.location:
            yield protected(f"the address of {each.address.name} would be deleted")
    for address in _dropped(plan, deployed):
        if users := _private_servers_of_other_stacks(deployed, catalog.ZONES[address.location]):
            cause = f"{address.name} would be deleted, and {users[0]} of another stack still needs it."
            edit = Edit(("gateway", "size"), catalog.gateway_size(address.location))
            yield Problem(("gateway",), cause, "Remove those pools first, or keep it", (edit,))
        elif address.protected:
            yield protected(f"the address of {address.name} would be deleted")


def _private_servers_of_other_stacks(deployed: ObservedProject, zone: str) -> list[str]:
    return [
        found.name
        for found in deployed.regional
        if labels.PRIVATE in found.labels and found.labels[labels.OWNER] != deployed.owner
        if catalog.ZONES[found.labels[labels.LOCATION]] == zone
    ]


def advisories(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    for each in rollouts(plan, deployed):
        name = each.plan.name
        if each.builds and each.address:
            moved = each.address.location != each.location
            where = "at a new address" if moved else "at the same address"
            yield Problem(
                (), f"This run builds {name} again, {where}. Private workers have no internet meanwhile."
            )
        elif each.server and not each.server.running:
            cause = f"{name} is off, so private workers have no internet."
            yield Problem((), cause, "Switch it on in the Hetzner console")
    for address in _dropped(plan, deployed):
        yield Problem((), f"This run deletes {address.name}, and its address does not come back.")

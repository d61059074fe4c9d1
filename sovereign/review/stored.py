"""Compares Pulumi's state with the cloud. Labels alone cannot show that the two differ."""

from collections.abc import Iterator

from sovereign.errors import Edit, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Balancer, Server
from sovereign.observed.stack import Deployment, labelled
from sovereign.plan import Plan, labels


def dropped_services(state: Deployment, deployed: ObservedProject, plan: Plan) -> dict[str, dict[int, str]]:
    """For each load balancer, by name, the ids of the services that it has and the state lacks, by port.

    The provider drops them when a refresh gets an error, and could never create them again.
    """
    kept, stored = {each.get("id") for each in state.get("resources") or ()}, labelled(state)
    dropped = {}
    for planned in (balancer for region in plan.built for balancer in region.balancers):
        if (found := deployed.named(Balancer, planned.name)) and (found.kind, found.id) in stored:
            ids = {s.port: f"{found.id}__{s.port}" for s in planned.services if s.port in found.ports}
            dropped[planned.name] = {port: id for port, id in ids.items() if id not in kept}
    return dropped


def refusals(state: Deployment, deployed: ObservedProject) -> Iterator[Problem]:
    stored = labelled(state)
    found = [resource for resource in deployed.resources if (resource.kind, resource.id) in stored]
    if stored and not found:
        fix = "Set a token of the right project. If they were all deleted, run `pulumi refresh`"
        yield Problem((), "hcloud:token: its Hetzner project holds none of this stack's resources.", fix)
    addresses = {resource.name for resource in found if resource.kind == "PrimaryIp"}
    for server in (resource for resource in found if isinstance(resource, Server)):
        if (owner := stored["Server", server.id]["labels"][labels.OWNER]) != deployed.owner:
            cause = f"this stack's servers are labelled for {owner}, so no change to them could be reviewed."
            yield Problem(("owner",), cause, "Claim them", (Edit(("owner",), owner),))
        if server.is_control_plane and not server.public_ip and server.node in addresses:
            fix = f"In the Hetzner console, switch it off, assign the primary IP {server.node}, and start it"
            yield Problem((), f"The server {server.name} has lost its public address.", fix)

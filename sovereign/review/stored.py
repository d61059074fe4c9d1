"""Compares Pulumi's state with the cloud. Labels alone cannot show that the two differ."""

from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from sovereign.errors import Edit, Problem
from sovereign.plan import RegionPlan, labels
from sovereign.review.deployed import Deployed, RecordSet
from sovereign.review.interrupted import Deployment
from sovereign.review.observed import Server


def _labelled(state: Deployment) -> dict[tuple[str, str], dict[str, Any]]:
    """The inputs of the resources that a listing of the project shows, by kind and id."""
    return {
        (each["type"].rpartition(":")[2], each["id"]): each["inputs"]
        for each in state.get("resources") or ()
        if each["type"].startswith("hcloud:")
        and labels.OWNER in each.get("inputs", {}).get("labels", {})
        and not each.get("pendingReplacement")
    }


def server_ids(state: Deployment) -> set[str]:
    return {id for kind, id in _labelled(state) if kind == "Server"}


def records(state: Deployment) -> dict[str, Mapping[str, str]]:
    """As `Deployed.records`, for the commands that read the state and not the cloud."""
    found = [inputs["labels"] for inputs in _labelled(state).values()]
    servers = [own for own in found if own.get(labels.ROLE) == "control-plane" and labels.SERVER in own]
    return {own[labels.REGION]: own for own in (*servers, *(own for own in found if labels.CLUSTER in own))}


def dropped_services(
    state: Deployment, deployed: Deployed, region: RegionPlan, ports_of: Callable[[str], Container[int]]
) -> dict[str, dict[int, str]]:
    """For each load balancer, by name, the ids of the services that it has and the state lacks, by port.

    The provider drops them when a refresh gets an error, and could never create them again.
    `ports_of` asks Hetzner about a balancer's id, since the provider's own listing leaves services out.
    """
    kept, stored = {each.get("id") for each in state.get("resources") or ()}, _labelled(state)
    dropped = {}
    for planned in region.balancers:
        if (found := deployed.own("LoadBalancer", planned.name)) and (found.kind, found.id) in stored:
            ids = {service.port: f"{found.id}__{service.port}" for service in planned.services}
            if lacking := {port: id for port, id in ids.items() if id not in kept}:
                ports = ports_of(found.id)
                dropped[planned.name] = {port: id for port, id in lacking.items() if port in ports}
    return dropped


def refusals(state: Deployment, deployed: Deployed) -> Iterator[Problem]:
    stored = _labelled(state)
    found = [resource for resource in deployed.resources if (resource.kind, resource.id) in stored]
    if stored and not found:
        fix = "Set a token of the right project. If they were all deleted, run `pulumi refresh`"
        yield Problem((), "hcloud:token: its Hetzner project holds none of this stack's resources.", fix)
    servers = [resource for resource in found if isinstance(resource, Server)]
    for server in servers:
        if not (owner := server.labels.get(labels.OWNER)):
            inputs = stored["Server", server.id]
            cause = (
                f"The server {server.name} has lost its labels, so it would count as lost and be replaced."
            )
            wanted = ", ".join(f"{key}={value}" for key, value in inputs["labels"].items())
            yield Problem((), cause, f"Put them back in the Hetzner console: {wanted}")
        elif owner != deployed.owner:
            cause = f"this stack's servers are labelled for {owner}, so no change to them could be reviewed."
            yield Problem(("owner",), cause, "Claim them", (Edit(("owner",), owner),))


def advisories(state: Deployment, deployed: Deployed) -> Iterator[Problem]:
    """Warn about resources that were deleted outside Pulumi.

    This is not an error, because a program cannot tell whether its own update runs with --refresh.
    """
    cloud = {(resource.kind, resource.id) for resource in deployed.resources}
    # Record sets are listed only for the zone that the stack file names now.
    zones = {None, *(each.zone for each in deployed.resources if isinstance(each, RecordSet))}
    listed = {key: inputs for key, inputs in _labelled(state).items() if inputs.get("zone") in zones}
    if gone := [
        key[1] if "zone" in inputs else inputs["name"] for key, inputs in listed.items() if key not in cloud
    ]:
        cause = f"Deleted outside Pulumi: {', '.join(gone)}. An update without --refresh can fail on that."
        yield Problem((), cause, "Use `pulumi up --refresh`")

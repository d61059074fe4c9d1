"""Corrects the state where only Pulumi's command line can: after a killed update, or a deletion by hand."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from sovereign.errors import InputError
from sovereign.observed.project import ObservedProject
from sovereign.observed.stack import Deployment, key_of
from sovereign.plan import labels

# In place of an id, this says that Pulumi must read a resource of its state again.
STALE = "stale"
_COMPOUND_IDS = {
    "NetworkSubnet": "{networkId}-{ipRange}",
    "NetworkRoute": "{networkId}-{destination}",
    "ZoneRrset": "{name}/{type}",
    "LoadBalancerNetwork": "{loadBalancerId}-{networkId}",
    "LoadBalancerService": "{loadBalancerId}__{listenPort}",
    "LoadBalancerTarget": "{loadBalancerId}__label_selector__{labelSelector}",
}


def pending(deployment: Deployment) -> dict[str, dict[str, Any]]:
    """Return the Hetzner resources whose creation Pulumi started but never saw finish, by `Kind/name`."""
    begun = (op["resource"] for op in deployment.get("pending_operations") or () if op["type"] == "creating")
    return {key_of(each): each for each in begun if each["type"].startswith("hcloud:")}


def command(deployment: Deployment, deployed: ObservedProject, stack: str, stale: Iterable[str] = ()) -> str:
    # The program may hold several Sovereigns, and the command settles the operations of them all.
    listed = {(r.kind, r.name, r.labels.get(labels.OWNER)): r.id for r in deployed.resources}
    lines = [shlex.join(["sovereign", "recover", "--stack", stack])]
    for key, resource in pending(deployment).items():
        kind, inputs = key.partition("/")[0], resource.get("inputs", {})
        network = str(inputs.get("subnetId", "")).partition("-")[0]
        # A resource with a compound id is assumed to exist. The refresh finds out whether it does.
        compound = _COMPOUND_IDS.get(kind, "").format_map({"networkId": network} | inputs)
        owner = (inputs.get("labels") or {}).get(labels.OWNER, deployed.owner)
        if found := compound or listed.get((kind, inputs.get("name", ""), owner)):
            lines.append(shlex.quote(f"{key}={found}"))
    lines += [shlex.quote(f"{key}={STALE}") for key in stale]
    return " \\\n    ".join(lines)


def settle(deployment: Deployment, ids: Mapping[str, str]) -> tuple[Deployment, list[str]]:
    """Return the state with the creations in `ids` finished, and the URNs that Pulumi must read.

    All other pending operations are dropped. Each resource keeps the inputs that it was created with,
    because an import would fail on the inputs that Hetzner does not return.
    """
    begun = pending(deployment)
    stored = {key_of(each): each["urn"] for each in deployment.get("resources") or () if each.get("custom")}
    # One that is no longer in the state has been read already.
    stale = [stored[key] for key, id in ids.items() if id == STALE and key in stored]
    ids = {key: id for key, id in ids.items() if id != STALE}
    if unknown := sorted(ids.keys() - begun.keys()):
        fix = "Run `pulumi preview`, and use the command that it prints."
        raise InputError(f"No creation of {', '.join(unknown)} is pending.\n  {fix}")
    made = {
        begun[key]["urn"]: begun[key] | {"id": id, "outputs": begun[key].get("inputs", {}) | {"id": id}}
        for key, id in ids.items()
    }
    urns = [*made, *stale]
    # A resource that was being replaced is still listed. It keeps its place, ahead of its dependents.
    resources = [made.pop(resource["urn"], resource) for resource in deployment.get("resources") or ()]
    return deployment | {"resources": [*resources, *made.values()], "pending_operations": []}, urns

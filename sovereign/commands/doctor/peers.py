"""Whether Cilium is connected to each mesh peer."""

from collections.abc import Iterator

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.commands.doctor.scaling import starting
from sovereign.errors import some
from sovereign.live.kube.mesh import AGENT, CACHE
from sovereign.observed import queries
from sovereign.render.kube import Object

NAMED = 3


def connected(seen: Evidence) -> Iterator[Verdict]:
    if not seen[queries.CILIUM_PODS] or not seen.mesh:
        yield Verdict("not run", "The cluster has no Cilium pod to ask.")
        return
    faults: dict[tuple[str, str, str], list[str]] = {}
    silent: dict[tuple[str, str], list[str]] = {}
    new = starting(seen)
    for container, node, clusters in seen.mesh:
        if container == AGENT and node in new:
            continue
        if isinstance(clusters, str):
            silent.setdefault((container, clusters), []).append(node)
            continue
        for peer in seen.region.peers:
            if fault := _fault(container, clusters.get(peer.mesh_name)):
                faults.setdefault((peer.mesh_name, container, fault), []).append(node)
    for (peer_name, container, fault), nodes in faults.items():
        yield Verdict(
            "failure", f"{container} on {some(nodes, NAMED)} is not connected to {peer_name}: {fault}"
        )
    for (container, reason), nodes in silent.items():
        yield Verdict("unknown", f"{container} on {some(nodes, NAMED)} could not be asked: {reason}")
    if not (faults or silent):
        names = ", ".join(peer.mesh_name for peer in seen.region.peers)
        yield Verdict("ok", f"Cilium is connected to {names}.")


def _fault(container: str, status: Object | None) -> str | None:
    """Cilium leaves out each field that is false."""
    if status is None:
        return "it does not know this peer."
    config = status.get("config") or {}
    if container == CACHE and config.get("kvstoremesh"):
        return "it reached a cache of the peer, such as this cluster's own mesh API, in place of the peer."
    if status.get("ready"):
        return None
    if not status.get("connected"):
        return str(status.get("status") or "it has no connection.")
    if config.get("retrieved"):
        return "it has not yet read all of the peer's state."
    return "a mesh API answers, but has no cluster of that name."

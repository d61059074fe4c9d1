"""Asks Cilium whether it is connected to each mesh peer, with the commands that Cilium's pods have for it.

With KVStoreMesh, an agent reads a peer's state from a local cache, and only the cache connects to the peer.
So the cache and the agents must all be asked.
"""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence

from sovereign.commands.doctor.report import Verdict
from sovereign.commands.doctor.scaling import starting
from sovereign.commands.doctor.seen import CILIUM_PODS, Evidence, MeshStatus
from sovereign.live.kube.client import ApiError, KubeClient
from sovereign.render.kube import Object

AGENT, CACHE = "cilium-agent", "kvstoremesh"
COMMANDS = {
    CACHE: ("/usr/bin/clustermesh-apiserver", "kvstoremesh-dbg", "status", "-o", "json"),
    AGENT: ("cilium-dbg", "status", "-o", "json"),
}
# For all of a region's pods together.
SECONDS = 30.0
AT_ONCE = 20
NAMED = 3


async def ask(cluster: KubeClient, pods: Sequence[Object]) -> list[MeshStatus]:
    deadline, turns = asyncio.get_running_loop().time() + SECONDS, asyncio.Semaphore(AT_ONCE)

    async def status(pod: Object, container: str) -> MeshStatus:
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        answer: Mapping[str, Object] | str
        try:
            async with asyncio.timeout_at(deadline), turns:
                output = await cluster.execute(namespace, name, container, COMMANDS[container])
            answer = _clusters(container, output)
        except ApiError as error:
            answer = str(error)
        except TimeoutError:
            answer = f"no answer within {SECONDS:g} s"
        return MeshStatus(container, pod["spec"].get("nodeName", name), answer)

    return await asyncio.gather(
        *(
            status(pod, container)
            for container in COMMANDS
            for pod in filter(_is_current, pods)
            if any(each["name"] == container for each in pod["spec"]["containers"])
        )
    )


def _is_current(pod: Object) -> bool:
    ended = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not ended and "deletionTimestamp" not in pod["metadata"]


def _clusters(container: str, output: str) -> Mapping[str, Object] | str:
    try:
        printed = json.loads(output)
        listed = printed if container == CACHE else (printed.get("cluster-mesh") or {}).get("clusters")
        return {each["name"]: each for each in listed or ()}
    except (ValueError, TypeError, KeyError, AttributeError):
        return "its output is not a status that this release can read"


def connected(seen: Evidence) -> Iterator[Verdict]:
    if not seen[CILIUM_PODS] or not seen.mesh:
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
        yield Verdict("failure", f"{container} on {_few(nodes)} is not connected to {peer_name}: {fault}")
    for (container, reason), nodes in silent.items():
        yield Verdict("unknown", f"{container} on {_few(nodes)} could not be asked: {reason}")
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


def _few(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED} more" if names[NAMED:] else ""
    return ", ".join(names[:NAMED]) + more

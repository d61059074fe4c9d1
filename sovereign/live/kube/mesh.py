"""Asks Cilium whether it is connected to each mesh peer, with the commands that Cilium's pods have for it.

With KVStoreMesh, an agent reads a peer's state from a local cache, and only the cache connects to the peer.
So the cache and the agents must all be asked.
"""

import asyncio
import json
from collections.abc import Mapping, Sequence

from sovereign.live.kube.client import ApiError, KubeClient
from sovereign.observed.cluster import MeshStatus
from sovereign.observed.objects import has_ended
from sovereign.render.kube import Object

AGENT, CACHE = "cilium-agent", "kvstoremesh"
COMMANDS = {
    CACHE: ("/usr/bin/clustermesh-apiserver", "kvstoremesh-dbg", "status", "-o", "json"),
    AGENT: ("cilium-dbg", "status", "-o", "json"),
}
# For all of a region's pods together.
SECONDS = 30.0
AT_ONCE = 20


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
    return not has_ended(pod) and "deletionTimestamp" not in pod["metadata"]


def _clusters(container: str, output: str) -> Mapping[str, Object] | str:
    try:
        printed = json.loads(output)
        listed = printed if container == CACHE else (printed.get("cluster-mesh") or {}).get("clusters")
        return {each["name"]: each for each in listed or ()}
    except (ValueError, TypeError, KeyError, AttributeError):
        return "its output is not a status that this release can read"

"""What an update needs in order to work beside the autoscaler."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from sovereign.live.kube import probe
from sovereign.live.kube.client import ApiError, KubeClient, path, path_of
from sovereign.live.kube.nodes import NODES
from sovereign.live.waiting import NotYet
from sovereign.observed import queries
from sovereign.observed.objects import has_ended
from sovereign.plan import labels
from sovereign.render.addons.autoscaler import CHART, DEPLOYMENT
from sovereign.render.kube import make

# On its Deployment, while an update has scaled it to nothing.
STOPPED = f"{labels.OURS}stopped"
# The first keeps the autoscaler from deleting a Node. The second says that we have set it.
NO_SCALE_DOWN, HOLDS_VOLUMES = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    f"{labels.OURS}holds-volumes",
)
WATCH_SECONDS = 5
_DEPLOYMENT = path_of(make(*DEPLOYMENT))


async def stop(cluster: KubeClient) -> None:
    """Raises NotYet while it has a pod that may still run."""
    if (found := await cluster.get(_DEPLOYMENT)) and found["spec"].get("replicas") != 0:
        await cluster.patch(
            _DEPLOYMENT, {"metadata": {"annotations": {STOPPED: "true"}}, "spec": {"replicas": 0}}
        )
    pods = await cluster.items(
        path("v1", "pods", DEPLOYMENT.namespace), labelSelector=f"app.kubernetes.io/instance={CHART}"
    )
    if running := [pod for pod in pods if not has_ended(pod)]:
        raise NotYet(f"its pod on {running[0]['spec'].get('nodeName')} has not ended")


async def resume(cluster: KubeClient) -> None:
    """One that an operator has stopped stays so."""
    if (found := await cluster.get(_DEPLOYMENT)) and STOPPED in found["metadata"].get("annotations", {}):
        await cluster.patch(
            _DEPLOYMENT,
            {"metadata": {"annotations": {STOPPED: None}}, "spec": {"replicas": 1}},
            "start the autoscaler again",
        )


async def protect_volumes(cluster: KubeClient) -> None:
    """Keeps each autoscaled node that has the only copy of a volume, until the volume is gone."""
    found = probe.volumes(await cluster.ask(queries.VOLUMES), await cluster.ask(queries.REPLICAS))
    holders = {name for volume in found if len(volume.nodes) == 1 for name in volume.nodes}
    for body in await cluster.items(NODES):
        name, annotations = body["metadata"]["name"], body["metadata"].get("annotations", {})
        needed = name in holders and labels.NODE_GROUP in body["metadata"].get("labels", {})
        if annotations.get(NO_SCALE_DOWN) != "true" if needed else HOLDS_VOLUMES in annotations:
            marks = dict.fromkeys((NO_SCALE_DOWN, HOLDS_VOLUMES), "true" if needed else None)
            purpose = (
                f"keep the autoscaler from deleting {name}" if needed else f"let the autoscaler delete {name}"
            )
            await cluster.patch(f"{NODES}/{name}", {"metadata": {"annotations": marks}}, purpose)


async def unless_gone(cluster: KubeClient, name: str, work: Awaitable[None]) -> None:
    """Does the work on an autoscaled node, and drops it if the autoscaler takes that node away meanwhile."""

    async def gone() -> bool:
        with suppress(ApiError):
            return not await cluster.get(f"{NODES}/{name}")
        return False

    task = asyncio.ensure_future(work)
    # The work has its own deadline.
    while not task.done() or task.exception():
        if await gone():
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            return
        if task.done():
            break
        await asyncio.wait([task], timeout=WATCH_SECONDS)
    await task

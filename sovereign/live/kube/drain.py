"""Empties a cordoned node, honouring disruption budgets."""

from sovereign.config.models import StackSettings
from sovereign.errors import Edit, Source, SovereignError, some
from sovereign.live.kube.client import ApiError, KubeClient, path
from sovereign.live.waiting import NotYet, until
from sovereign.render.kube import Object, make
from sovereign.review.drains import is_evicted, lost_pods


async def drain(cluster: KubeClient, name: str, config: StackSettings, source: Source) -> None:
    async def attempt() -> None:
        pods = await cluster.items(path("v1", "pods"), fieldSelector=f"spec.nodeName={name}")
        going = [pod for pod in pods if is_evicted(pod, name in config.discard_volumes_on)]
        # Such a pod may have come since the review.
        if problem := lost_pods(config, name, going):
            raise SovereignError(problem.format(source))
        if left := [await _evict(cluster, pod) for pod in going]:
            raise NotYet(some(left, 5, "; "))

    force = Edit(("forceRemove", len(config.force_remove)), name).command(source)
    fix = f"Let its pods move and run `pulumi up` again. To go on without a drain: {force}"
    await until(f"{name} to drain, so its server stays, cordoned", config.timeouts.drain, attempt, fix)


async def _evict(cluster: KubeClient, pod: Object) -> str:
    """Why the pod is still there."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    if "deletionTimestamp" not in pod["metadata"]:
        eviction = make("policy/v1", "Eviction", namespace, name)
        try:
            await cluster.request("POST", f"{path('v1', 'pods', namespace, name)}/eviction", eviction)
        except ApiError as error:
            if error.status != 404:
                return (
                    f"{namespace}/{name} is held by its disruption budget"
                    if error.status == 429
                    else str(error)
                )
    return f"{namespace}/{name} has not ended"

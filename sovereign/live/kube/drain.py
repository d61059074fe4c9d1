"""Empties a cordoned node, honouring disruption budgets."""

from sovereign.errors import some
from sovereign.live.kube.client import ApiError, KubeClient, path
from sovereign.live.waiting import NotYet, until
from sovereign.observed.objects import has_ended
from sovereign.render.kube import Object, make


async def drain(
    cluster: KubeClient, name: str, seconds: int, fix: str, *, discard_volumes: bool = False
) -> None:
    async def attempt() -> None:
        pods = await cluster.items(path("v1", "pods"), fieldSelector=f"spec.nodeName={name}")
        left = [await _evict(cluster, pod) for pod in pods if _must_go(pod, discard_volumes)]
        if left:
            raise NotYet(some(left, 5, "; "))

    await until(f"{name} to drain, so its server stays, cordoned", seconds, attempt, fix)


def _must_go(pod: Object, discard_volumes: bool) -> bool:
    metadata = pod["metadata"]
    # Longhorn's budget holds this pod for as long as it has a volume's last replica.
    holds_replicas = metadata.get("labels", {}).get("longhorn.io/component") == "instance-manager"
    return not (
        any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", ()))
        or has_ended(pod)
        or (holds_replicas and discard_volumes)
    )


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

"""What Longhorn needs when nodes are rebuilt or leave. On a cluster without it, these do nothing."""

from sovereign.live.kube import nodes
from sovereign.live.kube.client import ApiError, KubeClient, path
from sovereign.live.waiting import NotYet
from sovereign.plan import labels
from sovereign.render.addons.storage import LONGHORN_NAMESPACE

NODES, REPLICAS, VOLUMES = (
    path("longhorn.io/v1beta2", plural, LONGHORN_NAMESPACE) for plural in ("nodes", "replicas", "volumes")
)


async def whole(cluster: KubeClient) -> None:
    """A volume that wants more replicas than there are nodes is degraded for good, and holds nothing up."""
    fixed = sum(labels.NODE_GROUP not in node.labels for node in (await nodes.read(cluster)).values())
    degraded = [
        volume["metadata"]["name"]
        for volume in await cluster.items(VOLUMES)
        if volume.get("status", {}).get("robustness") == "degraded"
        and volume["spec"].get("numberOfReplicas", 0) <= fixed
    ]
    if degraded:
        raise NotYet(f"still degraded: {', '.join(degraded)}")


async def forget(cluster: KubeClient, name: str) -> None:
    """Longhorn would count the replicas of a server that is gone, and refuse the disk of its successor."""
    try:
        if known := await cluster.get(f"{NODES}/{name}"):
            await cluster.patch(f"{NODES}/{name}", {"spec": {"allowScheduling": False}})
        for replica in await cluster.items(REPLICAS):
            if replica["spec"].get("nodeID") == name:
                await cluster.delete(f"{REPLICAS}/{replica['metadata']['name']}")
        if known:
            await cluster.delete(f"{NODES}/{name}")
    except ApiError as error:
        # Longhorn's webhook refuses these until it has noticed that the node is gone.
        raise NotYet(str(error)) from None

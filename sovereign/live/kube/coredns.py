"""Keeps cluster DNS up when one node is lost."""

from sovereign.live.kube.client import KubeClient, path
from sovereign.live.waiting import until
from sovereign.plan import RegionPlan
from sovereign.plan.model import repels
from sovereign.plan.secrets import SYSTEM

COREDNS = path("apps/v1", "deployments", SYSTEM, "coredns")
REPLICAS = 2
_K3S = "objectset.rio.cattle.io/hash"


async def scale(cluster: KubeClient, region: RegionPlan) -> None:
    """Gives CoreDNS a second pod. k3s's manifest sets no replicas, so k3s leaves the number alone.

    Call it once the nodes have joined: the manifest spreads the pods only over the nodes that exist.
    """
    workers = [server for server in region.workers if not any(map(repels, server.pool.taints))]
    if len(region.control_plane) + len(workers) < REPLICAS:
        return

    async def attempt() -> None:
        live = await cluster.get(COREDNS)
        # Only k3s's own, and only from the default: any other number is somebody's choice.
        if live and _K3S in live["metadata"].get("labels", {}) and live["spec"]["replicas"] == 1:
            await cluster.patch(COREDNS, {"spec": {"replicas": REPLICAS}}, "give CoreDNS a second pod")

    await until("the API to scale CoreDNS", region.sovereign.timeouts.nodes, attempt)

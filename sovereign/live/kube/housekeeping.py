"""Finds the changes that the routine steps of every update would make, by running them with no writes."""

from collections.abc import Sequence
from typing import Any

from sovereign.live.kube import addons, autoscaler, charts, coredns, gates, nodes
from sovereign.live.kube.client import ApiError, KubeClient
from sovereign.live.waiting import NotYet
from sovereign.plan import RegionPlan
from sovereign.render.kube import Object, StagedManifest


class _Rehearsal(KubeClient):
    def __init__(self, real: KubeClient) -> None:
        self._real, self.purposes = real, list[str]()

    async def request(self, method: str, path: str, body: object = None, kind: str = "", **query: str) -> Any:
        assert method == "GET"
        return await self._real.request(method, path, None, "application/json", **query)

    async def patch(self, path: str, change: Object, purpose: str = "") -> None:
        self.purposes.append(purpose)


async def pending(client: KubeClient, region: RegionPlan, manifests: Sequence[StagedManifest]) -> list[str]:
    """In words. The notes that we keep on objects for ourselves do not count."""
    rehearsal = _Rehearsal(client)
    rehearsal.purposes += [f"install {name}" for name in await addons.installed_for_flux(client, manifests)]
    await charts.reclaim(rehearsal, manifests)
    try:
        await gates.default_class(rehearsal, region)
    except ApiError:
        raise
    except NotYet:
        pass  # The class comes with a chart that this run installs.
    await gates.confine_local_path(rehearsal, region)
    if region.groups:
        await autoscaler.resume(rehearsal)
        await autoscaler.protect_volumes(rehearsal)
    await nodes.sync(rehearsal, region)
    await coredns.scale(rehearsal, region)
    return list(dict.fromkeys(filter(None, rehearsal.purposes)))

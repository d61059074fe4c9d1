"""How a simulated controller reads and writes its cluster's objects."""

from sovereign.live.kube.client import KubeClient, path_of
from sovereign.merging import merge
from sovereign.render.kube import make
from sovereign.sandbox.charts import APPLY, MERGE
from sovereign.sandbox.cluster import SandboxCluster
from sovereign.sandbox.state import Json, matches


class Objects:
    def __init__(self, cluster: SandboxCluster, api: KubeClient) -> None:
        self.cluster, self.api, self.world = cluster, api, cluster.world
        self._applied: dict[str, Json] = {}

    def faulted(self, patterns: list[str], name: str) -> bool:
        return matches(patterns, name, *(f"{name}@{machine['name']}" for machine in self.cluster.machines()))

    async def items(self, version: str, kind: str, namespace: str | None = None, **query: str) -> list[Json]:
        items = await self.api.items(path_of(make(version, kind, namespace, "")), **query)
        return [{"apiVersion": version, "kind": kind, **item} for item in items]

    async def patch(self, item: Json, changes: Json, part: str = "") -> None:
        await self.api.request("PATCH", path_of(item) + part, changes, MERGE, fieldManager="k3s")

    async def apply(self, item: Json) -> None:
        """Only when it differs from last time: like k3s and Helm, this does not undo other people's edits."""
        url, withheld = path_of(item), self.world.faults.withhold_classes
        if item["kind"] == "StorageClass" and self.faulted(withheld, item["metadata"]["name"]):
            self._applied.pop(url, None)
        elif self._applied.get(url) != item:
            body = {key: value for key, value in item.items() if key != "status"}
            live = await self.api.request("PATCH", url, body, APPLY, fieldManager="k3s", force="true")
            if "status" in item:
                await self.report(live, item["status"])
            self._applied[url] = item

    async def remove(self, item: Json) -> None:
        self._applied.pop(path_of(item), None)
        await self.api.delete(path_of(item), gracePeriodSeconds="0")

    async def hold(self, item: Json, finalizer: str, held: bool) -> None:
        """Adds the finalizer, or removes it."""
        present = item["metadata"].get("finalizers", [])
        wanted = [each for each in present if each != finalizer] + [finalizer] * held
        if held != (finalizer in present):
            await self.patch(item, {"metadata": {"finalizers": wanted}})

    async def report(self, live: Json, status: Json) -> None:
        if live["kind"] in ("DaemonSet", "Deployment"):
            status = status | {"observedGeneration": live["metadata"]["generation"]}
        conditions = live.get("status", {}).get("conditions", [])
        filled = [{key: value for key, value in each.items() if value} for each in conditions]
        now = live.get("status", {}) | {"conditions": filled}
        if merge(now, status) != now:
            await self.patch(live, {"status": status}, "/status")

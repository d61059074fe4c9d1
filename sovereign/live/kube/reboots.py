"""Holds kured's lock, so that no node reboots while an update disturbs the cluster."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sovereign import sentinel
from sovereign.errors import SovereignError
from sovereign.live.kube.client import KubeClient, path
from sovereign.live.kube.nodes import NODES
from sovereign.live.waiting import NotYet, until
from sovereign.plan import RegionPlan
from sovereign.render.addons.kured import SETTLE_SECONDS
from sovereign.render.kube import Object

# The lock of a run that was killed expires after this time.
LOCK_SECONDS = 30 * 60
RENEW_SECONDS = 15
# A node that has been down for this long is not rebooting, and the update may be what repairs it.
REBOOT = timedelta(minutes=10)
RUNBOOK = "See 'A node does not reboot' in the runbook"


class RebootLock:
    def __init__(self, client: KubeClient, region: RegionPlan) -> None:
        self._client, self._timeouts = client, region.sovereign.timeouts
        self._renewing: asyncio.Task[None] | None = None

    async def hold(self) -> None:
        """Waits for a reboot that has begun. Call it before each step, since this run may install kured."""
        seconds = self._timeouts.drain + self._timeouts.nodes + SETTLE_SECONDS
        await until("kured's lock", seconds, self._take, RUNBOOK)
        self._renewing = self._renewing or asyncio.ensure_future(self._renew())

    async def release(self) -> None:
        if not self._renewing:
            return
        self._renewing.cancel()
        await asyncio.gather(self._renewing, return_exceptions=True)
        self._renewing = None
        # If the API does not answer, the lock expires.
        with suppress(SovereignError):
            await until("the API to release kured's lock", self._timeouts.probe, self._free)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            with suppress(NotYet):
                await self._take()

    async def _take(self) -> None:
        now = datetime.now(UTC)
        for where, daemonset in await self._daemonsets():
            holder, lock = sentinel.holder(daemonset, now), sentinel.annotation(daemonset, sentinel.LOCK)
            if holder == sentinel.UPDATE and now - sentinel.moment(lock["created"]) < timedelta(minutes=1):
                continue
            if holder not in ("", sentinel.UPDATE) and (node := await self._client.get(f"{NODES}/{holder}")):
                if not _is_down(node, now):
                    raise NotYet(f"{holder} holds it for a reboot")
                # Its lock stops other reboots as ours would, and it needs the lock to lift its own cordon.
                continue
            ours = {"nodeID": sentinel.UPDATE, "created": sentinel.stamp(now), "TTL": LOCK_SECONDS * 10**9}
            await self._client.patch(where, sentinel.lock_change(daemonset, ours))

    async def _free(self) -> None:
        for where, daemonset in await self._daemonsets():
            if sentinel.annotation(daemonset, sentinel.LOCK).get("nodeID") == sentinel.UPDATE:
                await self._client.patch(where, sentinel.lock_change(daemonset, None))

    async def _daemonsets(self) -> list[tuple[str, Object]]:
        """Ours, and any other kured's that has the usual lock."""
        return [
            (path("apps/v1", "daemonsets", each["metadata"]["namespace"], each["metadata"]["name"]), each)
            for each in await self._client.items(sentinel.DAEMONSETS)
            if sentinel.is_kured(each) and not _reboots_several(each)
        ]


def _reboots_several(daemonset: Object) -> bool:
    """Such a kured has a lock of another format, which it could not read after we wrote ours."""
    containers = daemonset["spec"]["template"]["spec"]["containers"]
    words = (word for each in containers for word in (*each.get("command", ()), *each.get("args", ())))
    return any(word.startswith("--concurrency") and word != "--concurrency=1" for word in words)


def _is_down(node: Object, now: datetime) -> bool:
    ready = sentinel.condition(node, "Ready")
    since = ready.get("lastTransitionTime") or node["metadata"]["creationTimestamp"]
    return ready.get("status") != "True" and now - sentinel.moment(since) > REBOOT

"""Takes the steps of an update that wait for a cluster or change it.

Every one of them can be repeated, and does nothing for a Node that is not there. So each is tried again
after a failure that may pass, until its deadline.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, assert_never

from sovereign.errors import Problem, Source, SovereignError
from sovereign.live.hetzner import project
from sovereign.live.hetzner.client import SHUTDOWN_SECONDS, HetznerClient
from sovereign.live.kube import (
    addons,
    autoscaler,
    coredns,
    drain,
    encryption,
    gates,
    longhorn,
    nodes,
    settings,
    upgrade,
)
from sovereign.live.kube.client import KubeClient
from sovereign.live.waiting import NotYet, together, until
from sovereign.observed.cluster import Node
from sovereign.observed.resources import Resource
from sovereign.plan import RegionPlan, labels
from sovereign.render.kube import StagedManifest
from sovereign.render.node_job import EncryptionStage, SettingsJob
from sovereign.update import steps as do

T = TypeVar("T")
Names = Sequence[str]
LONGHORN_SECONDS = 120


@dataclass
class LiveActions:
    region: RegionPlan
    source: Source
    owner: str
    """The stack's owner label."""
    founding: bool
    """Whether this run made the server that boots the cluster."""
    client: KubeClient
    hetzner: HetznerClient
    server_ids: Callable[[], Awaitable[Mapping[str, str]]]
    manifests: Callable[[], Sequence[StagedManifest]]
    settings_job: Callable[[str], tuple[SettingsJob, Node]]
    """Gives a node's Job, and the Node as the run found it."""
    report: Callable[[str], None]
    warn: Callable[[Problem], None]

    def __post_init__(self) -> None:
        self._timeouts = self.region.sovereign.timeouts

    async def take(self, step: do.LiveStep) -> None:
        client, timeouts = self.client, self._timeouts
        match step:
            case do.WaitBoot():
                await gates.boot(client, self.manifests(), timeouts.boot, self.report, mend=not self.founding)
            case do.WaitAddons(stages):
                applied = [manifest for manifest in self.manifests() if manifest.stage in stages]
                for problem in await addons.wait(client, self.region, applied):
                    self.warn(problem)
            case do.WaitReady(names):
                self.report("waiting for nodes")
                await nodes.wait(client, "the nodes", timeouts.nodes, ready=names)
            case do.WaitHealthy(names, before):
                what = f"a healthy cluster before touching {', '.join(before)}"
                await nodes.wait(client, what, min(timeouts.nodes, 6 * timeouts.probe), ready=names)
            case do.WaitReplicas(names):
                what = f"Longhorn to have all its replicas before changing {', '.join(names)}"
                fix = "Run it again once they are rebuilt"
                await until(what, timeouts.drain, lambda: longhorn.whole(client), fix)
            case do.Cordon(names):
                await self._each("the API to cordon", nodes.cordon, names, timeouts.drain)
            case do.Drain(names):
                self.report(f"draining {', '.join(names)}")
                await together(
                    drain.drain(client, name, self.region.sovereign, self.source) for name in names
                )
            case do.Uncordon(names):
                await self._each("the API to uncordon", nodes.uncordon, names)
            case do.PowerOff(names):
                self.report(f"switching off {', '.join(names)}")
                client.avoid(names)
                ids, patience = await self.server_ids(), min(SHUTDOWN_SECONDS, timeouts.drain)
                await together(self.hetzner.power_off(name, ids[name], patience) for name in names)
            case do.PowerOn(names):
                self.report(f"switching on {', '.join(names)}")
                ids = await self.server_ids()
                await together(self.hetzner.power_on(name, ids[name]) for name in names)
            case do.Rejoin(names):
                await together(map(self._rejoin, names))
            case do.Forget(names):
                await self._forget(names)
            case do.Adopt(names):
                await self._each("the API to accept the id of", self._adopt, names)
            case do.Sync(skipped):
                if self.region.groups:
                    await self._retry(
                        "the API to mark the nodes that hold volumes", autoscaler.protect_volumes
                    )
                await nodes.sync(client, self.region, skipped)
                await coredns.scale(client, self.region)
            case do.Configure(names):
                self.report(f"giving {', '.join(names)} new settings")
                await together(map(self._configure, names))
            case do.Encrypt():
                await self._encrypt(step)
            case do.Upgrade(names):
                for name in names:
                    self.report(f"upgrading {name} to {self.region.k3s_version}")
                    await self._on_node(name, upgrade.run(client, self.region, name))
            case do.CancelUpgrade(names):
                await self._each("the API to cancel the upgrade of", upgrade.cancel, names)
            case do.StopAutoscaler():
                await self._retry("the autoscaler to stop", autoscaler.stop)
            case do.ResumeAutoscaler():
                await self._retry("the API to start the autoscaler", autoscaler.resume)
            case do.DeleteAutoscaled(names):
                ids = await self.server_ids()
                await self._delete([Resource("Server", ids[name], name, {}) for name in names])
            case do.DeleteLatecomers():
                await self._delete_latecomers()
            case _:
                assert_never(step)

    async def read_nodes(self) -> dict[str, Node]:
        return await self._retry("the list of nodes", nodes.read)

    async def _retry(self, what: str, work: Callable[[KubeClient], Awaitable[T]]) -> T:
        return await until(what, self._timeouts.nodes, lambda: work(self.client))

    async def _each(
        self, what: str, work: Callable[[KubeClient, str], Awaitable[None]], names: Names, seconds: int = 0
    ) -> None:
        for name in names:
            await until(f"{what} {name}", seconds or self._timeouts.nodes, partial(work, self.client, name))

    async def _on_node(self, name: str, work: Awaitable[None]) -> None:
        """The autoscaler may take one of its own nodes away meanwhile."""
        planned = any(server.name == name for server in self.region.servers)
        await (work if planned else autoscaler.unless_gone(self.client, name, work))

    async def _rejoin(self, name: str) -> None:
        """A kubelet registers only when it starts. A young server may still be in its first boot."""
        id, grace = (await self.server_ids())[name], self._timeouts.nodes / 3
        age = await self._retry(f"Hetzner to describe {name}", lambda _: self.hetzner.age(id))
        now = asyncio.get_running_loop().time
        old_at = now() + min(grace, grace - age)

        async def joined(client: KubeClient) -> bool:
            if (found := name in await nodes.read(client)) or now() >= old_at:
                return found
            raise NotYet("it has not joined")

        if not await self._retry(f"{name} to join", joined):
            self.report(f"restarting {name}, which has no Node")
            await self.hetzner.power_off(name, id)
            await self.hetzner.power_on(name, id)

    async def _forget(self, names: Names) -> None:
        for name in names:
            await nodes.remove(self.client, name, self._timeouts.nodes)
            try:
                await self._each("Longhorn to forget", longhorn.forget, [name], LONGHORN_SECONDS)
            except SovereignError as error:
                self.warn(Problem((), str(error), "See 'Longhorn keeps a node that is gone' in the runbook"))

    async def _adopt(self, client: KubeClient, name: str) -> None:
        await nodes.assign(client, name, (await self.server_ids())[name])

    async def _configure(self, name: str) -> None:
        await self._on_node(
            name, settings.deliver(self.client, *self.settings_job(name), self._timeouts.nodes)
        )

    async def _encrypt(self, step: do.Encrypt) -> None:
        self.report(f"encrypting Secrets: {step.stage} on {', '.join(step.names)}")
        if step.stage is EncryptionStage.PURGE:
            for problem in await encryption.purge(self.client, self.region, step.leader):
                self.warn(problem)
        else:
            [server] = (each for each in self.region.control_plane if each.name in step.names)
            await encryption.run(self.client, self.region, server, step.stage, step.leader)

    async def _delete_latecomers(self) -> None:
        found = await project.listed(self.hetzner, "Server", labels.selector(self.owner, self.region.name))
        kept = self.region.pool_of_group
        made = (server for server in found if labels.is_autoscaled(server.labels))
        if not (late := [server for server in made if server.labels[labels.NODE_GROUP] not in kept]):
            return
        # They may hold the pods that were drained from the other nodes of their pool.
        await self.take(do.Cordon([server.name for server in late]))
        joined, forced = await self.read_nodes(), self.region.sovereign.force_remove
        for server in late:
            if server.name in joined and joined[server.name].ready and server.name not in forced:
                await self.take(do.Drain([server.name]))
            await self._delete([server])

    async def _delete(self, servers: Sequence[Resource]) -> None:
        await together(map(self.hetzner.delete, servers))
        await self._forget([server.name for server in servers])

"""Takes the steps of an update that wait for a cluster or change it. Each method is named after an action.

Every one of them can be repeated, and does nothing for a Node that is not there.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sovereign.errors import Edit, Problem, Source, SovereignError
from sovereign.live.hetzner.client import SHUTDOWN_SECONDS, HetznerClient
from sovereign.live.kube import addons, autoscaler, coredns, drain, gates, longhorn, nodes, upgrade
from sovereign.live.kube.client import KubeClient
from sovereign.live.waiting import NotYet, together, until
from sovereign.plan import RegionPlan, labels
from sovereign.render.kube import StagedManifest

Names = Sequence[str]
LONGHORN_SECONDS = 120


@dataclass
class LiveActions:
    region: RegionPlan
    source: Source
    client: KubeClient
    cloud: Callable[[], Awaitable[HetznerClient | None]]
    server_ids: Callable[[], Awaitable[Mapping[str, str]]]
    manifests: Callable[[], Sequence[StagedManifest]]
    founding: bool
    """Whether this run made the server that boots the cluster."""
    report: Callable[[str], None]
    warn: Callable[[Problem], None]
    owner: str = ""
    """The stack's owner label."""

    def __post_init__(self) -> None:
        self._timeouts = self.region.sovereign.timeouts

    async def wait_boot(self, _: Names) -> None:
        await gates.boot(
            self.client, self.manifests(), self._timeouts.boot, self.report, mend=not self.founding
        )

    async def wait_addons(self, stages: Names) -> None:
        for problem in await addons.wait(
            self.client, self.region, [m for m in self.manifests() if m.stage in stages]
        ):
            self.warn(problem)

    async def wait_ready(self, names: Names) -> None:
        self.report("waiting for nodes")
        await nodes.wait(self.client, "the nodes", self._timeouts.nodes, ready=names)

    async def wait_replicas(self, names: Names) -> None:
        async def whole() -> None:
            found = (await nodes.read(self.client)).values()
            await longhorn.whole(self.client, sum(labels.NODE_GROUP not in node.labels for node in found))

        what = f"Longhorn to have all its replicas before changing {', '.join(names)}"
        await until(what, self._timeouts.drain, whole, "Run it again once they are rebuilt")

    async def cordon(self, names: Names) -> None:
        for name in names:
            await until(
                f"the API to cordon {name}", self._timeouts.drain, partial(nodes.cordon, self.client, name)
            )

    async def uncordon(self, names: Names) -> None:
        for name in names:
            lift = partial(nodes.uncordon, self.client, name)
            await until(f"the API to uncordon {name}", self._timeouts.nodes, lift)

    async def drain(self, names: Names) -> None:
        config = self.region.sovereign

        async def one(name: str) -> None:
            force = Edit(("forceRemove", len(config.force_remove)), name).command(self.source)
            fix = f"Let its pods move and run `pulumi up` again. To go on without a drain: {force}"
            discard = name in config.discard_volumes_on
            await drain.drain(self.client, name, config.timeouts.drain, fix, discard_volumes=discard)

        self.report(f"draining {', '.join(names)}")
        await together(map(one, names))

    async def power_off(self, names: Names) -> None:
        cloud, ids = await self.cloud(), await self.server_ids()
        self.client.avoid(names)
        if not cloud:
            cause = (
                f"There is no Hetzner token with which to switch off {', '.join(names)} before deleting it."
            )
            found = await until("the list of nodes", self._timeouts.nodes, partial(nodes.read, self.client))
            if any(found[name].control_plane for name in names if name in found):
                raise SovereignError(
                    f"{cause} A running server would join etcd again.\n"
                    "  Pass hcloud_token=, or switch it off in the console. Then run this again."
                )
            fix = (
                "If this run is interrupted, switch it off in the console. To avoid that, pass hcloud_token="
            )
            return self.warn(Problem((), cause, fix))
        self.report(f"switching off {', '.join(names)}")
        patience = min(SHUTDOWN_SECONDS, self._timeouts.drain)
        return await together(cloud.power_off(name, ids[name], patience) for name in names)

    async def power_on(self, names: Names) -> None:
        cloud, ids = await self.cloud(), await self.server_ids()
        if not cloud:
            raise SovereignError(
                f"{', '.join(names)} is off, and there is no Hetzner token with which to switch it on.\n"
                "  Switch it on in the Hetzner console and run `pulumi up` again, or pass hcloud_token=."
            )
        self.report(f"switching on {', '.join(names)}")
        await together(cloud.power_on(name, ids[name]) for name in names)

    async def rejoin(self, names: Names) -> None:
        """A kubelet registers only when it starts. A young server may still be in its first boot."""
        cloud, ids, grace = await self.cloud(), await self.server_ids(), self._timeouts.nodes / 3
        if not cloud:
            cause = f"{', '.join(names)} has a server and no Node."
            return self.warn(Problem((), cause, "If its Node was deleted, reboot it in the Hetzner console"))

        async def one(name: str) -> None:
            age = await until(
                f"Hetzner to describe {name}", self._timeouts.nodes, partial(cloud.age, ids[name])
            )
            old_at = asyncio.get_running_loop().time() + min(grace, grace - age)

            async def joined() -> bool:
                if (
                    found := name in await nodes.read(self.client)
                ) or asyncio.get_running_loop().time() >= old_at:
                    return found
                raise NotYet("it has not joined")

            if not await until(f"{name} to join", self._timeouts.nodes, joined):
                self.report(f"restarting {name}, which has no Node")
                await cloud.power_off(name, ids[name])
                await cloud.power_on(name, ids[name])

        return await together(map(one, names))

    async def forget(self, names: Names) -> None:
        for name in names:
            await nodes.remove(self.client, name, self._timeouts.nodes)
            try:
                await until(
                    f"Longhorn to forget {name}",
                    LONGHORN_SECONDS,
                    partial(longhorn.forget, self.client, name),
                )
            except SovereignError as error:
                self.warn(Problem((), str(error), "See 'Longhorn keeps a node that is gone' in the runbook"))

    async def adopt(self, names: Names) -> None:
        ids = await self.server_ids()
        for name in names:
            mark = partial(nodes.assign, self.client, name, ids[name])
            await until(f"the API to accept the id of {name}", self._timeouts.nodes, mark)

    async def sync(self, skipped: Names) -> None:
        if self.region.groups:
            protect = partial(autoscaler.protect_volumes, self.client)
            await until("the API to mark the nodes that hold volumes", self._timeouts.nodes, protect)
        await nodes.sync(self.client, self.region, skipped)
        await coredns.scale(self.client, self.region)

    async def cancel_upgrade(self, names: Names) -> None:
        for name in names:
            cancel = partial(upgrade.cancel, self.client, name)
            await until(f"the API to cancel the upgrade of {name}", self._timeouts.nodes, cancel)

    async def stop_autoscaler(self, _: Names) -> None:
        await until("the autoscaler to stop", self._timeouts.nodes, partial(autoscaler.stop, self.client))

    async def resume_autoscaler(self, _: Names) -> None:
        resume = partial(autoscaler.resume, self.client)
        await until("the API to start the autoscaler", self._timeouts.nodes, resume)

    async def delete_autoscaled(self, names: Names) -> None:
        ids = await self.server_ids()
        await self._delete({name: ids[name] for name in names})

    async def delete_latecomers(self, _: Names) -> None:
        selector = f"{labels.OWNER}={self.owner},{labels.REGION}={self.region.name}"
        ask, kept = partial((await self._cloud()).servers, selector, ()), {g.name for g in self.region.groups}
        found = await until("Hetzner to list its servers", self._timeouts.nodes, ask)
        made = (server for server in found if server.manager == "autoscaler")
        if not (late := {each.node: each.id for each in made if each.labels[labels.NODE_GROUP] not in kept}):
            return
        # They may hold the pods that were drained from the other nodes of their pool.
        await self.cordon(list(late))
        joined = await until("the list of nodes", self._timeouts.nodes, partial(nodes.read, self.client))
        forced = self.region.sovereign.force_remove
        for name, id in late.items():
            if name in joined and joined[name].ready and name not in forced:
                await self.drain([name])
            await self._delete({name: id})

    async def _delete(self, ids: Mapping[str, str]) -> None:
        cloud = await self._cloud()
        await together(cloud.delete("servers", name, id) for name, id in ids.items())
        await self.forget(list(ids))

    async def _cloud(self) -> HetznerClient:
        if not (cloud := await self.cloud()):
            fix = "Set hcloud:token, or pass hcloud_token=."
            raise SovereignError(
                f"There is no Hetzner token with which to delete autoscaled servers.\n  {fix}"
            )
        return cloud

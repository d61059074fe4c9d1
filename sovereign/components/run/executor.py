"""Takes one region's steps, for a preview and for an update alike.

The steps that declare resources are taken here, in a preview too. The others are in `live.actions`.
A step that fails leaves the later steps' resources undeclared. That is safe only because the program then
fails too, and Pulumi deletes nothing in a failed update.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pulumi

from sovereign.components import keys
from sovereign.components.region import Region
from sovereign.components.rendering import Rendering
from sovereign.components.run.delivery import Delivery
from sovereign.components.runtime import child, describe, known, settled, unknown, warn
from sovereign.errors import Problem, Source, SovereignError
from sovereign.live.actions import LiveActions
from sovereign.live.kube import addons, gates, housekeeping, nodes
from sovereign.live.kube.client import KubeClient
from sovereign.live.kube.reboots import RebootLock
from sovereign.live.waiting import together, until
from sovereign.observed.cluster import Node
from sovereign.render import node_job
from sovereign.render.inputs import ClusterHistory, ResolvedInputs
from sovereign.review import Rollout
from sovereign.review import cluster as rules
from sovereign.update import contact, planner
from sovereign.update import steps as do


class Executor:
    def __init__(self, region: Region, rollout: Rollout, client: KubeClient | None, source: Source) -> None:
        """`client` is the one that the cluster answered, if it did."""
        self.region, self.rollout, self.plan = region, rollout, rollout.region
        self.admitted = asyncio.Event()
        """Set once this run builds no more workers here."""
        self.changes = False
        """Whether the run changes something here that Pulumi would not count as a change."""
        self._client, self._source, self._preview = client, source, pulumi.runtime.is_dry_run()
        self._steps: deque[do.Step] = deque()
        self._taken: list[do.Step] = []
        self._inputs: list[ResolvedInputs] = []
        self._renderings: dict[ClusterHistory, Rendering] = {}
        self._delivery: Delivery | None = None
        self._live: LiveActions | None = None
        self._reboots: RebootLock | None = None

    @property
    def is_done(self) -> bool:
        return not self._steps

    @property
    def last_objects(self) -> list[pulumi.CustomResource]:
        return self._delivery.last if self._delivery else []

    async def advance(self) -> None:
        """Takes the steps up to the next barrier."""
        try:
            if not self._inputs:
                await self._begin()
            while self._steps:
                self._taken.append(step := self._steps.popleft())
                await self._take(step)
                if isinstance(step, do.Barrier):
                    return
        finally:
            self.admitted.set()

    async def close(self) -> None:
        if self._reboots:
            await self._reboots.release()
        if self._client:
            await self._client.close()

    async def _begin(self) -> None:
        region = self.region
        self._inputs = await region.pending_inputs.resolve(self.plan)
        # No server exists before the state holds its kubeconfig.
        kubeconfig = await known(region.kubeconfig)
        if not self._preview:
            if len(self._inputs) > 1 or not kubeconfig:
                raise SovereignError("Pulumi skipped some resources. Run `pulumi up` with no --target.")
            await self.close()
            self._client = KubeClient(kubeconfig)
            self._reboots = RebootLock(self._client, self.plan)
            self._live = LiveActions(
                region=self.plan,
                source=self._source,
                client=self._client,
                hetzner=region.hetzner,
                settings_job=self._settings_job,
                server_ids=region.servers.ids,
                manifests=lambda: self._rendering().entries,
                founding=self.rollout.founds,
                report=self._report,
                warn=self._say,
                owner=self._inputs[0].owner,
            )
        await self._replan(self.rollout)

    async def _replan(self, rollout: Rollout) -> None:
        self.rollout = self.region.servers.rollout = rollout
        self._steps = deque(planner.steps(rollout))
        story = [step.story for step in self._steps if step.story]
        if self._client and rollout.record and any(isinstance(step, do.Sync) for step in self._steps):
            rehearse = partial(housekeeping.pending, self._client, self.plan, self._rendering().entries)
            story += await until(f"the API of {self.plan.name}", self._seconds, rehearse)
        if story:
            self.changes = True
            lines = (f"  {number}. {line}" for number, line in enumerate(story, 1))
            self._say(Problem((), "\n".join([f"In {self.plan.name}, this update will:", *lines])))

    async def _take(self, step: do.Step) -> None:
        if self._reboots and isinstance(step, do.Disruptive) and self.rollout.observed.cluster:
            await self._reboots.hold()
        match step:
            case do.Keep():
                await self._declare(step)
            case do.Build():
                await self._build(step)
            case do.Resize():
                await self._resize(step)
            case do.Admit():
                self.admitted.set()
                await settled(self.region.parts, self._seconds)
            case do.Record(unchanged):
                await (self.region.servers.keep_record() if unchanged else self._record())
            case do.Apply(stages):
                await self._apply(stages)
            case do.SendKubeconfig():
                await self._postback()
            case do.Warn(problem):
                self._say(problem)
            case do.Halt(problem):
                await self._halt(problem)
            case do.Contact():
                await self._contact()
            case do.Announce() | do.Barrier():
                pass
            case _:
                if self._live:
                    await self._live.take(step)

    async def _declare(self, step: do.ServerStep) -> None:
        await self.region.servers.declare(step, self._rendering().user_data())

    async def _build(self, step: do.Build) -> None:
        self._report(f"creating {len(step.names)} servers" if step.names[1:] else f"creating {step.names[0]}")
        await self._declare(step)
        if self._client:
            self._client.avoid(())

    async def _resize(self, step: do.Resize) -> None:
        self._report(f"resizing {', '.join(step.names)}")
        live = self._live if self.rollout.observed.cluster else None
        before = await live.read_nodes() if live else {}
        await self._declare(step)
        if self._live:
            # The provider does nothing for a server whose size is the wanted one in the state.
            ids, planned = await self.region.servers.ids(), self.rollout.planned
            await together(
                self._live.hetzner.resize(name, ids[name], planned[name].size) for name in step.names
            )
        if live:
            old = [before[name] for name in step.names if name in before]
            await nodes.wait(
                live.client, "the resized servers", self._seconds, ready=step.names, rebooted=old
            )

    async def _contact(self) -> None:
        cluster = None
        if self._live:
            self._report("waiting for the API")
            cluster = await gates.api(self._live.client, self.plan.sovereign.timeouts.api)
        switched_on = do.servers_in(self._taken, do.PowerOn)
        rollout = contact.resumed(self.rollout, await self.region.servers.declared(), switched_on, cluster)
        if cluster and (refusals := list(rules.refusals(rollout))):
            raise SovereignError("\n".join(describe(problem, self._source) for problem in refusals))
        await self._replan(rollout)

    async def _record(self) -> None:
        cluster = self.rollout.observed.cluster
        version = self._rendering().history.k3s_version or self.plan.k3s_version
        await self.region.servers.record(
            cluster.uid if cluster and cluster.uid else unknown(), version, changes=self.changes
        )

    async def _apply(self, stages: Sequence[str]) -> None:
        if not self._delivery:
            self._delivery = await Delivery.open(self.region, self._client, self._source)
        rendering = self._rendering()
        for stage in stages:
            if any(manifest.stage == stage for manifest in rendering.entries):
                self._report("applying objects")
                if self._live:
                    await addons.prepare(self._live.client, self.plan, rendering.entries, stage)
                await self._delivery.apply(rendering, stage)
                self.changes |= self._delivery.has_repaired

    def _settings_job(self, name: str) -> tuple[node_job.SettingsJob, Node]:
        server, node = self.rollout.serving[name], self.rollout.observed.nodes[name]
        due = self.rollout.settings_due(name)
        return node_job.for_settings(self.plan, self._rendering().inputs, server, due, node.labels), node

    async def _halt(self, problem: Problem) -> None:
        if not self._preview:
            raise SovereignError(describe(problem, self._source))
        self._say(problem)
        if rules.obstacle(self.rollout):
            await self.close()
            self._client = None
            cause = (
                f"Whatever this preview lists, the update touches no object in {self.plan.name}'s cluster."
            )
            self._say(Problem((), cause))

    async def _postback(self) -> None:
        if not (postback := self.plan.sovereign.kubeconfig_postback):
            return
        from sovereign.components import dynamic  # Its S3 client is slow to import.

        sent = dynamic.Postback(
            self.plan.prefix,
            url=postback.url,
            token=keys.opened(postback.token),
            kubeconfig=self.region.operator_kubeconfig,
            region=self.plan.name if self.plan.slot else None,
            opts=child(self.region),
        )
        if refusal := await known(sent.refusal):
            self._say(Problem(("kubeconfigPostback",), refusal))

    def _rendering(self) -> Rendering:
        """For the cluster as the steps so far have left it."""
        rollout, cluster, pin = self.rollout, self.rollout.observed.cluster, self.plan.release
        found, upgraded = rollout.observed.nodes.items(), do.servers_in(self._taken, do.Upgrade)
        now = {name: replace(node, version=pin) if name in upgraded else node for name, node in found}
        history = ClusterHistory(
            founded=bool(rollout.record or cluster),
            restoring=rollout.restoring,
            first_storage=rollout.first_storage,
            k3s_version=rules.joinable_version(self.plan, now),
            addons=cluster.addons if cluster else frozenset(),
            upgrading=bool(upgraded or do.servers_in(self._steps, do.Upgrade)),
            other_kured=bool(cluster and cluster.other_kured),
        )
        if history not in self._renderings:
            self._renderings[history] = Rendering(self.plan, self._inputs, history)
        return self._renderings[history]

    @property
    def _seconds(self) -> int:
        return self.plan.sovereign.timeouts.nodes

    def _report(self, text: str) -> None:
        if not self._preview:
            pulumi.log.info(text, self.region, ephemeral=True)

    def _say(self, problem: Problem) -> None:
        warn([problem], self._source, self.region)

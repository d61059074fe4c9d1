"""Takes one region's steps, for a preview and for an update alike.

The methods here declare resources, so a preview runs them too. The other steps are in `live.actions`.
A step that fails leaves the later steps' resources undeclared. That is safe only because the program then
fails too, and Pulumi deletes nothing in a failed update.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable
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
from sovereign.live.kube import addons, autoscaler, encryption, gates, nodes, settings, upgrade
from sovereign.live.kube.client import KubeClient
from sovereign.live.kube.reboots import RebootLock
from sovereign.live.waiting import together, until
from sovereign.plan.model import Version
from sovereign.render import settings_job
from sovereign.render.encryption_job import Stage
from sovereign.render.inputs import ClusterHistory, ResolvedInputs
from sovereign.review import Rollout
from sovereign.review import cluster as rules
from sovereign.update import contact, planner
from sovereign.update.steps import DISRUPTIVE, Action, Step


class Executor:
    def __init__(self, region: Region, rollout: Rollout, client: KubeClient | None, source: Source) -> None:
        """`client` is the one that the cluster answered, if it did."""
        self.region, self.rollout, self.plan = region, rollout, rollout.region
        self.admitted = asyncio.Event()
        """Set once this run builds no more workers here."""
        self._client, self._source, self._preview = client, source, pulumi.runtime.is_dry_run()
        self._steps: deque[Step] = deque()
        self._taken: list[Step] = []
        self._inputs: list[ResolvedInputs] = []
        self._renderings: dict[ClusterHistory, Rendering] = {}
        self._upgraded: set[str] = set()
        self._delivery: Delivery | None = None
        self._live: LiveActions | None = None
        self._reboots: RebootLock | None = None

    async def advance(self) -> None:
        """Takes the steps up to the next barrier."""
        try:
            if not self._inputs:
                await self._begin()
            while self._steps and (step := self._steps.popleft()).action is not Action.BARRIER:
                self._taken.append(step)
                if self._reboots and step.action in DISRUPTIVE and self.rollout.observed.cluster:
                    await self._reboots.hold()
                if declare := getattr(self, f"_{step.action}", None):
                    await declare(step)
                elif self._live:
                    await getattr(self._live, step.action)(step.names)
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
                cloud=region.cloud,
                server_ids=region.servers.ids,
                manifests=lambda: self._rendering().entries,
                founding=self.rollout.founds,
                report=self._report,
                warn=self._say,
                owner=self._inputs[0].owner,
            )
        self._replan(self.rollout)

    def _replan(self, rollout: Rollout) -> None:
        self.rollout = self.region.servers.rollout = rollout
        self._steps = deque(planner.steps(rollout))
        if story := [step.story for step in self._steps if step.story]:
            lines = (f"  {number}. {line}" for number, line in enumerate(story, 1))
            self._say(Problem((), "\n".join([f"In {self.plan.name}, this update will:", *lines])))

    async def _keep(self, step: Step) -> None:
        await self.region.servers.declare(step, self._rendering().user_data())

    async def _build(self, step: Step) -> None:
        self._report(f"creating {len(step.names)} servers" if step.names[1:] else f"creating {step.names[0]}")
        await self._keep(step)
        if self._client:
            self._client.avoid(())

    async def _resize(self, step: Step) -> None:
        self._report(f"resizing {', '.join(step.names)}")
        client, seconds = self._live and self.rollout.observed.cluster and self._client, self._seconds
        before = await until("the list of nodes", seconds, partial(nodes.read, client)) if client else {}
        await self._keep(step)
        if client:
            old = [before[name] for name in step.names if name in before]
            await nodes.wait(client, "the resized servers", seconds, ready=step.names, rebooted=old)

    async def _wait_healthy(self, step: Step) -> None:
        if self._live:
            what = f"a healthy cluster before touching {', '.join(self._steps[0].names)}"
            seconds = min(self._seconds, 6 * self.plan.sovereign.timeouts.probe)
            await nodes.wait(self._live.client, what, seconds, ready=step.names)

    async def _admit(self, _: Step) -> None:
        self.admitted.set()
        await settled(self.region.parts, self._seconds)

    async def _contact(self, _: Step) -> None:
        cluster = None
        if self._live:
            self._report("waiting for the API")
            cluster = await gates.api(self._live.client, self.plan.sovereign.timeouts.api)
        switched_on = {name for step in self._taken if step.action is Action.POWER_ON for name in step.names}
        rollout = contact.resumed(self.rollout, await self.region.servers.declared(), switched_on, cluster)
        if cluster and (refusals := list(rules.refusals(rollout))):
            raise SovereignError("\n".join(describe(problem, self._source) for problem in refusals))
        self._replan(rollout)

    async def _record(self, _: Step) -> None:
        cluster = self.rollout.observed.cluster
        version = self._rendering().history.k3s_version or self.plan.k3s_version
        await self.region.servers.record(cluster.uid if cluster and cluster.uid else unknown(), version)

    async def _keep_record(self, _: Step) -> None:
        await self.region.servers.keep_record()

    async def _apply(self, step: Step) -> None:
        if not self._delivery:
            self._delivery = await Delivery.open(self.region, self._client, self._source)
        rendering = self._rendering()
        for stage in step.names:
            if any(manifest.stage == stage for manifest in rendering.entries):
                self._report("applying objects")
                if self._live:
                    await addons.prepare(self._live.client, self.plan, rendering.entries, stage)
                await self._delivery.apply(rendering, stage)

    async def _settings(self, step: Step) -> None:
        if not self._live:
            return
        self._report(f"giving {', '.join(step.names)} new settings")
        rollout, client, work = self.rollout, self._live.client, []
        for name in step.names:
            node, due = rollout.observed.nodes[name], rollout.settings_due(name)
            job = settings_job.of(
                self.plan, self._rendering().inputs, rollout.serving[name], due, node.labels
            )
            work.append(self._on_node(name, settings.deliver(client, job, node, self._seconds)))
        await together(work)

    async def _encrypt(self, step: Step) -> None:
        assert step.encryption
        if not self._live:
            return
        (stage, leader), client = step.encryption, self._live.client
        self._report(f"encrypting Secrets: {stage} on {', '.join(step.names)}")
        if stage is Stage.PURGE:
            for problem in await encryption.purge(client, self.plan, leader):
                self._say(problem)
        else:
            await encryption.run(client, self.plan, self.rollout.planned[step.names[0]], stage, leader)

    async def _announce(self, _: Step) -> None:
        pass

    async def _warn(self, step: Step) -> None:
        assert step.problem
        self._say(step.problem)

    async def _upgrade(self, step: Step) -> None:
        for name in step.names:
            if self._live:
                self._report(f"upgrading {name} to {self.plan.k3s_version}")
                await self._on_node(name, upgrade.run(self._live.client, self.plan, name))
            self._upgraded.add(name)

    async def _halt(self, step: Step) -> None:
        assert step.problem
        if not self._preview:
            raise SovereignError(describe(step.problem, self._source))
        self._say(step.problem)
        if rules.obstacle(self.rollout):
            await self.close()
            self._client = None
            cause = (
                f"Whatever this preview lists, the update touches no object in {self.plan.name}'s cluster."
            )
            self._say(Problem((), cause))

    async def _postback(self, _: Step) -> None:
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

    def _on_node(self, name: str, work: Awaitable[None]) -> Awaitable[None]:
        assert self._live
        return (
            autoscaler.unless_gone(self._live.client, name, work) if name in self.rollout.autoscaled else work
        )

    def _rendering(self) -> Rendering:
        """For the cluster as the steps so far have left it."""
        rollout, cluster, pin = self.rollout, self.rollout.observed.cluster, Version.of(self.plan.k3s_version)
        found = rollout.observed.nodes.items()
        now = {name: replace(node, version=pin) if name in self._upgraded else node for name, node in found}
        history = ClusterHistory(
            founded=bool(rollout.record or cluster),
            restoring=rollout.restoring,
            first_storage=rollout.first_storage,
            k3s_version=rules.joinable_version(self.plan, now),
            addons=cluster.addons if cluster else frozenset(),
            upgrading=any(step.action is Action.UPGRADE for step in (*self._taken, *self._steps)),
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

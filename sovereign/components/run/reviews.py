"""The two reviews with which every preview and update begins. A refusal in either ends the run."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pulumi

from sovereign.components import hetzner, protection, sdk
from sovereign.components.handoff import Handoff
from sovereign.components.region import Region
from sovereign.components.run.observation import missing_snapshot, observe
from sovereign.components.runtime import describe, known, warn
from sovereign.errors import ConfigError, InputError, Problem, SovereignError, some
from sovereign.live import engine as engine_process
from sovereign.live import pulumi_cli, state
from sovereign.live.hetzner import project
from sovereign.live.hetzner.client import TokenError
from sovereign.live.kube import probe
from sovereign.live.kube.client import KubeClient, connect
from sovereign.live.waiting import until
from sovereign.observed import queries
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Balancer, HetznerVolume, Server
from sovereign.observed.stack import Deployment, of_sovereign, server_ids
from sovereign.plan import Plan, labels, loading
from sovereign.render import size
from sovereign.render.inputs import stand_in
from sovereign.render.objects import objects
from sovereign.review import Rollout, drains, drift, engine, generated, interrupted, review, stored, volumes
from sovereign.update import planner
from sovereign.update import steps as do


@dataclass(frozen=True)
class Stock:
    """What the stock program has read before it makes its Sovereign."""

    state: Deployment | None = None
    """None if it could not be read."""
    handoff: Handoff | None = None
    """Set in a region's own stack."""


def own_state() -> Deployment | None:
    """Pulumi does not tell a program its own state, so this asks the command line."""
    if sdk.installed_mocks():
        return None
    try:
        return pulumi_cli.export(f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}")
    except SovereignError as error:
        pulumi.log.warn(
            f"The stack's state could not be read: {error}\n  This run skips the checks for a token of the "
            "wrong project, for a killed update, for servers that were deleted or relabelled by hand, and "
            "for generated values that would be replaced."
        )
        return None


class Reviews:
    """Making one reads the Hetzner project and does the first review, before any resource is declared."""

    def __init__(
        self,
        component: pulumi.Resource,
        plan: Plan,
        access: hetzner.Access,
        replace: Sequence[str],
        stock: Stock | None,
    ) -> None:
        self.component, self._name, self._stock = component, sdk.name_of(component), stock
        self._hetzner, whole = access.client, stock.state if stock else own_state()
        self._state = of_sovereign(whole or {}, self._name)
        found = self._read_project(plan, access, None if whole is None else server_ids(self._state))
        self.repairs = _compare_with_state(plan, found, self._state)
        """The differences from Pulumi's state that this run undoes."""
        self.deployed = deployed = drift.repaired(self._state, found)
        self.plan = plan = loading.following(plan, deployed.records)
        _check_rendering(plan, has_token=access.for_clusters is not None)
        # The program may hold several Sovereigns, and each takes its own nodes.
        asked = os.environ.get(state.REPLACE_VARIABLE, "").split()
        own = {server.name for region in plan.built for server in region.servers}
        names = (*replace, *(name for name in asked if name in own))
        self._review = partial(review, plan, deployed, names, outdated=state.REPLACE_OUTDATED in asked)
        verdict = self._review()
        warn(plan.warnings, plan.source, component)
        replaced = generated.refusals(plan, self._name, self._state) if plan.config.secrets else ()
        self._refuse([*verdict.refusals, *(loading.placed(plan, problem) for problem in replaced)])
        self.rollouts = verdict.rollouts
        self.dropped_services = stored.dropped_services(self._state, deployed, plan)
        # The firewall may be what keeps this machine from the clusters. Pulumi must not write it meanwhile.
        sdk.wait(self._repair(each for each in self.repairs if each.key.startswith("Firewall/")))

    @property
    def has_protection(self) -> bool:
        """Whether the state may hold the marker. Only a declared resource loses its protection."""
        stored = any(each["type"] == protection.TYPE for each in self._state["resources"])
        ours = (each for each in self.deployed.resources if self.deployed.owns(each))
        return stored or any(each.protected for each in ours)

    async def with_clusters(
        self, regions: Sequence[Region], *, uses_providers: Callable[[], object]
    ) -> list[tuple[Rollout, KubeClient | None]]:
        """The second review. Returns each region's rollout, and the client that its cluster answered."""
        plan = self.plan
        for name in plan.config.retire:
            if name in self.deployed.clusters and not plan.part:
                staying = volumes.staying(self.deployed, name, await self._claimed_volumes(name))
                warn(staying, plan.source, self.component)
        observations = await asyncio.gather(*map(observe, regions))
        observed = {r.plan.name: found for r, (found, _) in zip(regions, observations, strict=True)}
        digests = {r.plan.name: await self._digests(r) for r in regions if observed[r.plan.name].cluster}
        verdict = self._review(observed=observed, digests=digests)
        refusals = list(verdict.refusals)
        # By now the program has asked for `providers`, if it uses them.
        if uses_providers():
            version = pulumi_cli.engine_version
            refusals += engine.refusals(plan, self.deployed, verdict.rollouts, self._state, version)
        for region in regions:
            refusals += await missing_snapshot(region)
        reviewed = list(zip(verdict.rollouts, (client for _, client in observations), strict=True))
        self._refuse(refusals)
        refusals, advisories = drains.review(plan.config, await self._drained(reviewed))
        self._refuse(refusals)
        warn([*verdict.advisories, *advisories], plan.source, self.component)
        await self._repair(each for each in self.repairs if not each.key.startswith("Firewall/"))
        return reviewed

    async def _drained(
        self, reviewed: Iterable[tuple[Rollout, KubeClient | None]]
    ) -> dict[str, drains.Workload]:
        """Only a run that drains a node lists the pods."""
        found: dict[str, drains.Workload] = {}
        for rollout, client in reviewed:
            if client and (names := do.servers_in(planner.steps(rollout), do.Drain)):
                seconds, wanted = self.plan.config.timeouts.api, (queries.PODS, queries.BUDGETS)
                lists = [
                    await until(f"the list of each {q.kind}", seconds, partial(client.ask, q)) for q in wanted
                ]
                found |= dict.fromkeys(sorted(names), drains.Workload(*lists))
        return found

    async def _repair(self, differences: Iterable[drift.Difference]) -> None:
        for each in differences if not pulumi.runtime.is_dry_run() else ():
            try:
                for request in each.repair:
                    await self._hetzner.change(f"Hetzner to put {each.key} back", *request)
            except SovereignError as error:
                command = interrupted.command({}, self.deployed, pulumi.get_stack(), [each.key])
                fix = "Have Pulumi read it as it is, then run `pulumi up` again"
                raise SovereignError(
                    f"{each.key} was not put back. {error}\n  {fix}:\n    {command}"
                ) from None

    async def cover(self, firewall: pulumi.Input[str], servers: Iterable[Server]) -> None:
        """The provider applies a firewall only to a new server, and this one may replace a deleted one."""
        if id := await known(firewall):
            found = drift.uncovered(id, servers, self.repairs)
            warn((Problem((), f"{each}. This update applies it.") for each in found), self.plan.source)
            self.repairs += found
            await self._repair(found)

    def _read_project(self, plan: Plan, access: hetzner.Access, ids: set[str] | None) -> ObservedProject:
        stock, zone = self._stock or Stock(), plan.config.dns.zone if plan.config.dns else None
        owner = plan.config.owner or labels.owner(pulumi.get_project(), pulumi.get_stack(), self._name)
        part_of = stock.handoff.owner if stock.handoff else owner
        deployed = sdk.wait(project.read(access.client, owner, part_of, ids, zone))
        for error in deployed.unread.values():
            if isinstance(error, TokenError):
                fix = f"Set a valid one: {hetzner.set_token()}"
                raise InputError(f"hcloud:token: Hetzner does not accept it. {error}\n  {fix}")
            raise SovereignError(f"Could not list the Hetzner project. {error}")
        access.require_same_project(deployed)
        return deployed

    async def _digests(self, region: Region) -> dict[str, dict[str, str]]:
        found = (planned := region.plan.api_balancer) and self.deployed.named(Balancer, planned.name)
        return await region.pending_inputs.digests(region.plan, found.addresses["A"] if found else None)

    async def _claimed_volumes(self, region: str) -> Iterable[HetznerVolume]:
        """The keys of a retired region are only in the state. It is often dead, so nothing depends on it."""
        if self._stock and self._state["resources"]:
            with suppress(SovereignError, TimeoutError, KeyError):
                kubeconfig = state.read(pulumi.get_stack()).regions[region].kubeconfig
                async with asyncio.timeout(self.plan.config.timeouts.probe), connect(kubeconfig) as client:
                    return (await probe.survey(client, [queries.VOLUMES])).hetzner_volumes
        return ()

    def _refuse(self, refusals: Sequence[Problem]) -> None:
        if refusals:
            raise ConfigError(refusals, self.plan.source)


def _compare_with_state(
    plan: Plan, deployed: ObservedProject, deployment: Deployment
) -> list[drift.Difference]:
    """Returns what this run repairs. It stops the run for what only `sovereign recover` can."""
    if parted := dict.fromkeys(stored.refusals(deployment, deployed)):
        raise SovereignError("\n".join(describe(problem, plan.source) for problem in parted))
    found = drift.differences(deployment, deployed)
    refreshes = engine_process.refreshes() if found else False
    stale = [each for each in found if refreshes is False and not each.repair]
    causes = [f"Outside Pulumi, {some(map(str, stale), 10)}."] if stale else []
    # Making again what a killed update had made would fail on its name, or leave an orphan.
    if pending := interrupted.pending(deployment):
        causes.append(f"An earlier update was cut off while it was creating {len(pending)} of the resources.")
    if causes:
        keys = dict.fromkeys(each.key for each in stale)
        command = interrupted.command(deployment, deployed, pulumi.get_stack(), keys)
        fix = "Nothing has been changed. Correct Pulumi's state, then run `pulumi up` again"
        raise SovereignError("\n".join([*causes, f"  {fix}:\n    {command}"]))
    sequel = (
        "Only an update with --refresh repairs that." if refreshes is None else "This update puts it back."
    )
    warn((Problem((), f"Outside Pulumi, {each}. {sequel}") for each in found), plan.source)
    return found if refreshes is False else []


def _check_rendering(plan: Plan, *, has_token: bool) -> None:
    """What needs rendering to be found, and must be found before any resource is created."""
    if not has_token:
        for region in plan.built:
            spare = stand_in(region)
            if any(
                spare.hcloud_token in e.body.get("stringData", {}).values() for e in objects(region, spare)
            ):
                fix = "Set hcloud:token or hcloud_token=."
                raise InputError(f"{region.name} needs the Hetzner token in a Secret.\n  {fix}")
    if problems := size.measure(plan)[1]:
        raise ConfigError(problems, plan.source)

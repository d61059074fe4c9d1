"""The plan against what is deployed: refusals, advisories, and the order of a rollout. All pure."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sovereign.errors import Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.region import ObservedRegion
from sovereign.plan import Plan
from sovereign.plan.loading import placed
from sovereign.review import (
    cluster,
    controller,
    dns,
    gateway,
    history,
    identity,
    placement,
    preflight,
    servers,
)
from sovereign.review.rollout import Rollout

__all__ = ["ObservedProject", "Review", "Rollout", "review"]


@dataclass(frozen=True)
class Review:
    refusals: tuple[Problem, ...]
    advisories: tuple[Problem, ...]
    rollouts: tuple[Rollout, ...]
    """One for each region that this stack builds."""


def review(
    plan: Plan,
    deployed: ObservedProject,
    replace: tuple[str, ...] = (),
    *,
    outdated: bool = False,
    observed: Mapping[str, ObservedRegion] | None = None,
    digests: Mapping[str, Mapping[str, Mapping[str, str]]] | None = None,
) -> Review:
    """A run calls this twice: with what Hetzner says, and then with what the clusters say too.

    `replace` lists the nodes to rebuild, and `outdated` adds all that only a rebuild brings up to date.
    `observed` and `digests` are by region.
    """
    states = {**deployed.clusters, **(observed or {})}
    rollouts = tuple(
        Rollout(
            region, states.get(region.name, ObservedRegion()), replace, (digests or {}).get(region.name, {})
        )
        for region in plan.built
    )
    if outdated:
        rollouts = tuple(_with_outdated(placement.sized(each, deployed), deployed) for each in rollouts)
    rollouts = tuple(placement.sized(each, deployed) for each in rollouts)
    # With the wrong identity every server looks new or lost, so nothing else would be worth saying.
    refusals = list(identity.refusals(plan, deployed)) or list(preflight.collisions(plan, deployed))
    refusals = refusals or list(placement.moves(plan, deployed))
    if not refusals:
        refusals += servers.refusals(plan, deployed, rollouts, replace)
        refusals += history.refusals(rollouts)
        refusals += [problem for each in rollouts for problem in placement.sold_out(each, deployed)]
        refusals += [*gateway.refusals(plan, deployed), *dns.refusals(plan, deployed)]
        refusals += [problem for each in rollouts for problem in cluster.refusals(each)]
        refusals += [problem for each in rollouts for problem in controller.refusals(each, deployed)]
    # They say what this run does, and a refused one does nothing.
    advisories = () if refusals else _advisories(plan, deployed, rollouts)
    return Review(
        tuple(dict.fromkeys(placed(plan, problem) for problem in refusals)),
        tuple(dict.fromkeys(placed(plan, problem) for problem in advisories)),
        rollouts,
    )


def _with_outdated(rollout: Rollout, deployed: ObservedProject) -> Rollout:
    """A lone control-plane server cannot be rebuilt, so it is left out."""
    unfit = [s.name for s in rollout.resized if deployed.misfit(rollout.existing[s.name], s.size)]
    due = {*unfit, *rollout.with_old_image(rollout.planned)}
    names = (s.name for s in rollout.region.servers if s.role == "worker" or rollout.members > 1)
    return dataclasses.replace(
        rollout, requested=(*rollout.requested, *(name for name in names if name in due))
    )


def _advisories(plan: Plan, deployed: ObservedProject, rollouts: tuple[Rollout, ...]) -> Iterator[Problem]:
    yield from identity.advisories(plan, deployed)
    yield from gateway.advisories(plan, deployed)
    yield from servers.unused_acknowledgements(plan, rollouts)
    for each in (each for each in rollouts if not each.halted):
        yield from servers.advisories(each, deployed)
        yield from placement.advisories(each)
        yield from history.advisories(each)
        yield from cluster.advisories(each)

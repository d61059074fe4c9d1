"""Reviews the running clusters, then updates all regions side by side.

A region that fails does not stop the others. The run fails once, when they have finished.
"""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import pulumi

from sovereign.components.foundation import Foundation
from sovereign.components.region import Region
from sovereign.components.run.executor import Executor
from sovereign.components.run.observation import missing_snapshot, observe
from sovereign.components.runtime import Gate, UnansweredError, failing, settled, warn
from sovereign.errors import ConfigError, SovereignError
from sovereign.plan import Plan
from sovereign.review import ObservedProject, Review

BARRIERS = 2


async def converge(
    plan: Plan,
    foundation: Foundation | None,
    regions: Sequence[Region],
    deployed: ObservedProject,
    review: Callable[..., Review],
    gate: Gate,
) -> None:
    """`review` takes the clusters that were observed, and the digests of their pools."""
    with gate.opening():
        executors = await _review(plan, regions, deployed, review)
    with failing():
        try:
            # A wrong S3 key must stop the run before a node is made, and a private node needs its gateway.
            await settled(foundation.services if foundation else (), plan.config.timeouts.nodes)
            await _update(foundation if plan.node_address == "public" else None, executors)
        finally:
            for executor in executors:
                await executor.close()


async def _review(
    plan: Plan, regions: Sequence[Region], deployed: ObservedProject, review: Callable[..., Review]
) -> list[Executor]:
    observations = await asyncio.gather(*map(observe, regions))
    observed = {r.plan.name: found for r, (found, _) in zip(regions, observations, strict=True)}
    answered = (region for region in regions if observed[region.plan.name].cluster)
    digests = {}
    for region in answered:
        found = (planned := region.plan.api_balancer) and deployed.own("LoadBalancer", planned.name)
        digests[region.plan.name] = await region.pending_inputs.digests(
            region.plan, found.address if found else None
        )
    verdict = review(observed=observed, digests=digests)
    if refusals := [*verdict.refusals, *[p for region in regions for p in await missing_snapshot(region)]]:
        raise ConfigError(refusals, plan.source)
    warn(verdict.advisories, plan.source, regions[0].owner if regions else None)
    parts = zip(regions, verdict.rollouts, observations, strict=True)
    return [Executor(region, rollout, client, plan.source) for region, rollout, (_, client) in parts]


async def _update(admitting: Foundation | None, executors: Sequence[Executor]) -> None:
    """New nodes need the firewall between nodes in order to work, and leaving ones until they are gone."""
    rollouts = [executor.rollout for executor in executors]
    waiting = any(r.created or any(map(r.observed.fault, r.existing)) for r in rollouts)
    early = waiting or not any(rollout.leaving for rollout in rollouts)
    await _advance(executors, _admit(admitting if early else None, executors, leaving=True))
    for _ in range(BARRIERS):
        await _advance(executors)
    await _admit(None if early else admitting, executors, leaving=False)


async def _advance(executors: Sequence[Executor], *beside: Awaitable[None]) -> None:
    failures: dict[str, SovereignError] = {}

    async def collect(executor: Executor) -> None:
        try:
            await executor.advance()
        except SovereignError as error:
            failures[executor.plan.name] = error
        except Exception as error:  # noqa: BLE001 - a fault of ours must not abort the other regions either
            place = traceback.extract_tb(error.__traceback__)[-1]
            failures[executor.plan.name] = SovereignError(
                f"{error!r}, at {Path(place.filename).name}:{place.lineno}."
            )

    await asyncio.gather(*map(collect, executors), *beside)
    if failures:
        lines = [f"Region {name} failed: {error}" for name, error in sorted(failures.items())]
        others = (
            "The other regions are up to date, and nothing" if len(failures) < len(executors) else "Nothing"
        )
        stuck = any(isinstance(error, UnansweredError) for error in failures.values())
        raise (UnansweredError if stuck else SovereignError)(
            "\n".join([*lines, f"{others} that left the stack file has been deleted."])
        )


async def _admit(foundation: Foundation | None, executors: Sequence[Executor], *, leaving: bool) -> None:
    if not foundation:
        return
    addresses: list[pulumi.Input[str]] = []
    for executor in executors:
        await executor.admitted.wait()
        addresses += await executor.region.servers.public_ips()
        addresses += [server.public_ip for server in executor.rollout.leaving if leaving]
    await foundation.admit(addresses)
    if leaving and any(executor.rollout.leaving for executor in executors):
        pulumi.log.warn(
            "The firewall admits the leaving nodes' addresses until the next `pulumi up`.", foundation
        )

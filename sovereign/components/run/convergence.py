"""Reviews the running clusters, then updates all regions side by side.

A region that fails does not stop the others. The run fails once, when they have finished.
"""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import pulumi

from sovereign.components import protection
from sovereign.components.foundation import Foundation
from sovereign.components.region import Region
from sovereign.components.run.executor import Executor
from sovereign.components.run.reviews import Reviews
from sovereign.components.runtime import Gate, UnansweredError, failing, settled
from sovereign.errors import SovereignError


async def converge(
    reviews: Reviews,
    gate: Gate,
    foundation: Foundation | None,
    regions: Sequence[Region],
    uses_providers: Callable[[], object],
) -> None:
    plan = reviews.plan
    with gate.opening():
        reviewed = await reviews.with_clusters(regions, uses_providers=uses_providers)
    executors = [Executor(region, *each, plan.source) for region, each in zip(regions, reviewed, strict=True)]
    with failing():
        try:
            if reviews.has_protection and not plan.config.is_protected:
                # It comes off first, since a run that fails on a dead region must still allow `destroy`.
                await protection.declare(reviews.component, (), protected=False)
            # A wrong S3 key must stop the run before a node is made, and a private node needs its gateway.
            await settled(foundation.services if foundation else (), plan.config.timeouts.nodes)
            await _cover(reviews, foundation, executors)
            await _update(foundation if plan.node_address == "public" else None, executors)
            if plan.config.is_protected:
                last = [resource for executor in executors for resource in executor.last_objects]
                await protection.declare(reviews.component, last, protected=True)
        finally:
            for executor in executors:
                await executor.close()


async def _cover(reviews: Reviews, foundation: Foundation | None, executors: Sequence[Executor]) -> None:
    for executor in executors:
        await reviews.cover(executor.region.shared.firewall_id, executor.rollout.observed.servers)
    for firewall, gateway in foundation.running_gateways if foundation else ():
        await reviews.cover(firewall, [gateway])
    # Any one record makes Pulumi count the repairs at Hetzner as a change.
    for executor in executors[:1]:
        executor.changes = bool(reviews.repairs)


async def _update(admitting: Foundation | None, executors: Sequence[Executor]) -> None:
    """New nodes need the firewall between nodes in order to work, and leaving ones until they are gone."""
    rollouts = [executor.rollout for executor in executors]
    waiting = any(r.created or any(map(r.observed.fault, r.existing)) for r in rollouts)
    early = waiting or not any(rollout.leaving for rollout in rollouts)
    await _advance(executors, _admit(admitting if early else None, executors, leaving=True))
    while not all(executor.is_done for executor in executors):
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

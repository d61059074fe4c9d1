"""Reads gateways and DNS records from the Hetzner project. What cannot be read is noted, not raised."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import TypeVar

from sovereign.commands.doctor import gateway, records
from sovereign.commands.doctor.seen import Evidence
from sovereign.errors import SovereignError
from sovereign.live.hetzner import client
from sovereign.plan import Plan

T = TypeVar("T")


async def add_to(plan: Plan, regions: Sequence[Evidence]) -> Sequence[Evidence]:
    access = next((seen.state.cloud for seen in regions if seen.state and seen.state.cloud), None)
    # With the token of another project, the gateway and the zone would seem to be gone.
    if reason := next((seen.servers for seen in regions if isinstance(seen.servers, str)), None):
        return [replace(seen, egress=reason, records=reason) for seen in regions]
    if not (access and (api := client.HetznerClient.open(access.token, access.endpoint))):
        return regions
    held = await _or_reason(api.record_sets(plan.config.dns.zone)) if plan.config.dns else None
    return await asyncio.gather(*(_add(api, plan, seen, held) for seen in regions))


async def _add(
    api: client.HetznerClient, plan: Plan, seen: Evidence, held: records.RecordSets | str | None
) -> Evidence:
    if not (state := seen.state):
        return seen
    if gateway.is_needed(seen.region):
        seen = replace(seen, egress=await _or_reason(gateway.read(api, plan, seen.region)))
    if isinstance(held, str):
        return replace(seen, records=held)
    if held is not None:
        return replace(seen, records=await _or_reason(records.compare(api, plan, seen.region, state, held)))
    return seen


async def _or_reason(work: Awaitable[T]) -> T | str:
    try:
        return await asyncio.wait_for(work, client.REQUEST_SECONDS)
    except SovereignError as error:
        return str(error)
    except TimeoutError:
        return f"Hetzner's API did not answer within {client.REQUEST_SECONDS} s."

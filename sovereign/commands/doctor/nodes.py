"""The check of a region's nodes, from what Hetzner says of its servers and the cluster of its Nodes."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from sovereign.commands.doctor.report import Verdict
from sovereign.commands.doctor.scaling import group_of
from sovereign.commands.doctor.seen import NODES, Evidence, UnreadError, name
from sovereign.errors import SovereignError
from sovereign.live.hetzner import client
from sovereign.live.kube.nodes import node
from sovereign.observed.region import Node, ObservedCluster, ObservedRegion, Server
from sovereign.observed.stack import CloudAccess
from sovereign.plan import labels

PASSED = "All have joined and are Ready."
_HEADINGS = {"has not joined": "Not joined", "is not Ready": "Not Ready"}


async def read_servers(access: CloudAccess) -> Sequence[Server] | str:
    """The servers with the stack's label, or the reason why they could not be read."""
    try:
        if not (api := client.HetznerClient.open(access.token, access.endpoint)):
            return "There is no Hetzner token in the stack's state, or in HCLOUD_TOKEN."
        async with asyncio.timeout(client.REQUEST_SECONDS):
            found = await api.servers(f"{labels.OWNER}={access.owner}", access.server_ids)
    except SovereignError as error:
        return str(error)
    except TimeoutError:
        return f"Hetzner's API did not answer within {client.REQUEST_SECONDS} s."
    return (
        found
        or "Hetzner lists none of this stack's servers. They are gone, or the token is another project's."
    )


def nodes(seen: Evidence) -> Iterator[Verdict]:
    try:
        live = {name(item): node(item) for item in seen[NODES]}
    except UnreadError:
        # A server that is off is the likeliest reason why the API does not answer.
        yield from _amiss(seen, None)
        yield from _unread(seen)
        raise
    yield from list(_amiss(seen, live)) or [Verdict("ok", PASSED)]
    yield from _fallbacks(seen)
    yield from _unread(seen)


def _fallbacks(seen: Evidence) -> Iterator[Verdict]:
    listed = () if isinstance(seen.servers, str) else seen.servers or ()
    found = ObservedRegion(tuple(listed)).by_node
    for pool in seen.region.pools:
        own = [found[s.name] for s in seen.region.servers if s.pool is pool and s.name in found]
        for size in pool.sizes[1:]:
            if names := [server.node for server in own if server.size == size]:
                yield Verdict(
                    "ok", f"On the fallback size {size}, in place of {pool.size}: {', '.join(names)}."
                )


def _unread(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(seen.servers, str):
        yield Verdict("not run", f"The servers were not checked. {seen.servers}")


def _amiss(seen: Evidence, live: Mapping[str, Node] | None) -> Iterator[Verdict]:
    planned = [server.name for server in seen.region.servers]
    own = seen.own_servers or ()
    if seen.own_servers is not None:
        observed = ObservedRegion(own, cluster=None if live is None else ObservedCluster("", live))
        faults = {each: observed.fault(each) for each in planned}
    else:
        faults = {} if live is None else {each: _fault_of_node(live.get(each)) for each in planned}
    for each, fault in faults.items():
        if fault and fault not in _HEADINGS:
            yield Verdict("failure", f"{each} {fault}.")
    for fault, heading in _HEADINGS.items():
        if names := [each for each in faults if faults[each] == fault]:
            yield Verdict("failure", f"{heading}: {', '.join(names)}.")
    for server in (server for server in own if server.manager == "other"):
        yield Verdict("warning", f"{server.name} has this region's labels, but is not in the stack's state.")
    autoscaled = {s.node: s.labels[labels.NODE_GROUP] for s in own if s.manager == "autoscaler"}
    if live:
        autoscaled |= {name(item): group for item in seen[NODES] if (group := group_of(item))}
    groups = {group.name for group in seen.region.groups}
    if dropped := sorted(each for each, group in autoscaled.items() if group not in groups):
        cause = "The stack file no longer has the pool, size or location of the autoscaled"
        yield Verdict("warning", f"{cause} {', '.join(dropped)}. `pulumi up` drains and deletes them.")
    live = live or {}
    if cordoned := [each for each in planned if each in live and live[each].cordoned]:
        yield Verdict("warning", f"Cordoned: {', '.join(cordoned)}.")
    if extra := sorted(live.keys() - planned - autoscaled.keys()):
        yield Verdict("warning", f"Not in the plan: {', '.join(extra)}.")


def _fault_of_node(found: Node | None) -> str | None:
    return "has not joined" if not found else None if found.ready else "is not Ready"

"""The check of a region's nodes, from what Hetzner says of its servers and the cluster of its Nodes."""

from collections.abc import Iterator
from dataclasses import replace

from sovereign.commands.doctor.evidence import Evidence, UnreadError
from sovereign.commands.doctor.report import Verdict
from sovereign.observed import queries
from sovereign.observed.cluster import Node, ObservedCluster
from sovereign.observed.region import ObservedRegion
from sovereign.plan import labels

PASSED = "All have joined and are Ready."
_HEADINGS = {"has not joined": "Not joined", "is not Ready": "Not Ready"}


def nodes(seen: Evidence) -> Iterator[Verdict]:
    try:
        cluster = seen.cluster_with(queries.NODES)
    except UnreadError:
        # A server that is off is the likeliest reason why the API does not answer.
        yield from _amiss(seen, None)
        yield from _unread(seen)
        raise
    yield from list(_amiss(seen, cluster)) or [Verdict("ok", PASSED)]
    yield from _fallbacks(seen)
    yield from _unread(seen)


def _fallbacks(seen: Evidence) -> Iterator[Verdict]:
    found = (seen.at_hetzner or ObservedRegion()).by_node
    for pool in seen.region.pools:
        own = [found[s.name] for s in seen.region.servers if s.pool is pool and s.name in found]
        for size in pool.sizes[1:]:
            if names := [server.node for server in own if server.size == size]:
                yield Verdict(
                    "ok", f"On the fallback size {size}, in place of {pool.size}: {', '.join(names)}."
                )


def _unread(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(seen.project, str):
        yield Verdict("not run", f"The servers were not checked. {seen.project}")


def _amiss(seen: Evidence, cluster: ObservedCluster | None) -> Iterator[Verdict]:
    planned = [server.name for server in seen.region.servers]
    observed = replace(seen.at_hetzner or ObservedRegion(), cluster=cluster)
    own, live = observed.servers, observed.nodes
    if seen.at_hetzner:
        faults = {each: observed.fault(each) for each in planned}
    else:
        faults = {each: _fault_of_node(live.get(each)) for each in planned if cluster}
    for each, fault in faults.items():
        if fault and fault not in _HEADINGS:
            yield Verdict("failure", f"{each} {fault}.")
    for fault, heading in _HEADINGS.items():
        if names := [each for each in faults if faults[each] == fault]:
            yield Verdict("failure", f"{heading}: {', '.join(names)}.")
    for server in (server for server in own if server.manager == "other"):
        yield Verdict("warning", f"{server.name} has this region's labels, but is not in the stack's state.")
    autoscaled = {s.node: s.labels[labels.NODE_GROUP] for s in own if s.manager == "autoscaler"}
    autoscaled |= {each: node.group for each, node in live.items() if node.group}
    if dropped := sorted(
        each for each, group in autoscaled.items() if group not in seen.region.pool_of_group
    ):
        cause = "The stack file no longer has the pool, size or location of the autoscaled"
        yield Verdict("warning", f"{cause} {', '.join(dropped)}. `pulumi up` drains and deletes them.")
    if cordoned := [each for each in planned if each in live and live[each].cordoned]:
        yield Verdict("warning", f"Cordoned: {', '.join(cordoned)}.")
    if extra := sorted(live.keys() - planned - autoscaled.keys()):
        yield Verdict("warning", f"Not in the plan: {', '.join(extra)}.")


def _fault_of_node(found: Node | None) -> str | None:
    return "has not joined" if not found else None if found.ready else "is not Ready"

"""The size of each autoscaled pool, and the scale-ups that fail."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

import yaml

from sovereign.commands.doctor.ageing import span
from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.observed import queries
from sovereign.observed.objects import created, last_seen, name
from sovereign.plan import PoolPlan, labels
from sovereign.plan.model import NodeGroup

# The autoscaler gives a new node this long to become Ready.
STARTING = timedelta(minutes=15)
_FAILURES = ("FailedToScaleUpGroup", "ScaleUpTimedOut", "ScaleUpFailed")


def starting(seen: Evidence) -> set[str]:
    """The autoscaled Nodes that are too new to be judged."""
    return {
        name(n) for n in seen[queries.NODES] if seen.nodes[name(n)].group and seen.now - created(n) < STARTING
    }


def pools(seen: Evidence) -> Iterator[Verdict]:
    for pool in seen.region.autoscaled:
        yield from _size(seen, pool)
    try:
        paused = _paused(seen)
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        paused = {}
        yield Verdict("unknown", "The autoscaler's status is not in a form that this release can read.")
    for group in seen.region.groups:
        yield from _failure(seen, group, paused)


def _size(seen: Evidence, pool: PoolPlan) -> Iterator[Verdict]:
    assert pool.autoscale
    groups = {group.name for group in seen.region.groups if group.pool.name == pool.name}
    live = {each: node for each, node in seen.nodes.items() if node.group in groups}
    # Hetzner's list also has the servers that have not joined, and lacks those that have just been deleted.
    members = sorted(live)
    if listed := seen.at_hetzner:
        members = sorted(each.node for each in listed.servers if each.labels.get(labels.NODE_GROUP) in groups)
    unready, new = [each for each in members if each not in live or not live[each].ready], starting(seen)
    down = [each for each in unready if each in live and each not in new]
    count, least, most = len(members), pool.autoscale.min, pool.autoscale.max
    text = f"{pool.name} has {count} server{'' if count == 1 else 's'} (min {least}, max {most})"
    if coming := len(unready) - len(down):
        text += f", {coming} still starting"
    if least <= count <= most:
        yield Verdict("ok", f"{text}.")
    else:
        yield Verdict("warning", f"{text}. That is {'below its min' if count < least else 'above its max'}.")
    if down:
        yield Verdict("warning", f"Not Ready in {pool.name}: {', '.join(down)}.")


def _paused(seen: Evidence) -> dict[str, str]:
    """The node groups that the autoscaler leaves alone for a while after a failure, each with the error."""
    found = {}
    for item in seen[queries.SCALING_STATUS]:
        for group in yaml.safe_load(item["data"]["status"]).get("nodeGroups") or ():
            if (state := group.get("scaleUp") or {}).get("status") == "Backoff":
                error = state.get("backoffInfo") or {}
                found[group["name"]] = (
                    error.get("errorMessage") or error.get("errorCode") or "no reason given"
                )
    return found


def _failure(seen: Evidence, group: NodeGroup, paused: Mapping[str, str]) -> Iterator[Verdict]:
    pool = group.pool
    order = f"{pool.size} in {pool.locations[0]}"
    if group.name in paused:
        # Another location has only its own share of the pool, so only another size can stand in.
        others = [
            each.pool.size
            for each in seen.region.groups
            if (each.pool.name, each.pool.locations) == (pool.name, pool.locations)
            and each.name not in paused
        ]
        text = f"{pool.name} cannot get a {order}: {paused[group.name].strip()}"
        if others:
            yield Verdict("warning", f"{text}\nThe autoscaler can still order {', '.join(others)}.")
        else:
            yield Verdict("failure", text)
        return
    events = seen[queries.SCALING_EVENTS]
    if failed := [e for e in events if e.get("reason") in _FAILURES and group.name in e.get("message", "")]:
        last = max(failed, key=last_seen)
        ago = span(seen.now - last_seen(last))
        yield Verdict("warning", f"{pool.name} failed to get a {order}, {ago} ago: {last['message'].strip()}")

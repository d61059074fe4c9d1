"""The labels and taints that an update changes on running nodes."""

from collections.abc import Iterator

from sovereign.errors import Problem
from sovereign.observed.cluster import Node
from sovereign.plan import PoolPlan, labels
from sovereign.plan.build import CONTROL_PLANE_TAINT
from sovereign.plan.servers import nowhere_to_run
from sovereign.review.rollout import Rollout


def _running(rollout: Rollout) -> Iterator[tuple[Node, PoolPlan]]:
    """A node that this run builds starts with what its pool has."""
    new = rollout.created_names | rollout.built
    for name, server in rollout.serving.items():
        if name not in new and (node := rollout.observed.node_of(name)) and node.taints is not None:
            yield node, server.pool


def _gained(node: Node, pool: PoolPlan) -> list[str]:
    return [taint for taint in pool.taints if taint.replace("=:", ":") not in (node.taints or ())]


def _lost(node: Node, pool: PoolPlan) -> list[str]:
    kept = {taint.replace("=:", ":") for taint in pool.taints}
    return [taint for taint in node.our_taints if taint not in kept]


def described(rollout: Rollout) -> dict[str, list[str]]:
    """Each set of changes in words, with the nodes that get it."""
    found: dict[str, list[str]] = {}
    for node, pool in _running(rollout):
        # A server's location and size are labels too, and a resize has a step of its own.
        dropped = node.our_labels - pool.labels.keys() - labels.topology("", "").keys()
        words = [
            *(f"set the label {k}={v}" for k, v in pool.labels.items() if node.labels.get(k) != v),
            *(f"remove the label {key}" for key in sorted(dropped & node.labels.keys())),
            *(f"add the taint {taint}" for taint in _gained(node, pool)),
            *(f"remove the taint {taint}" for taint in _lost(node, pool)),
        ]
        if words:
            found.setdefault(", ".join(words), []).append(node.name)
    return found


def evicting(rollout: Rollout) -> list[str]:
    """The nodes that gain a NoExecute taint, which would evict their pods against any disruption budget."""
    gains = ((node.name, _gained(node, pool)) for node, pool in _running(rollout))
    return [name for name, taints in gains if any(taint.endswith(":NoExecute") for taint in taints)]


def refusals(rollout: Rollout) -> Iterator[Problem]:
    """A record of format 1 or 2 does not say whether the control plane is tainted, so this asks its Nodes."""
    region = rollout.region
    untainted = any(CONTROL_PLANE_TAINT in _lost(node, pool) for node, pool in _running(rollout))
    if (
        untainted
        and region.config.control_plane.schedulable is None
        and labels.SCHEDULABLE not in rollout.record
    ):
        yield nowhere_to_run(region)

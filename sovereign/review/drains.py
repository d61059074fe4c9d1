"""What would block a drain, or be lost in it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sovereign.config.models import StackSettings
from sovereign.errors import Edit, Problem, some
from sovereign.observed.objects import has_ended, name
from sovereign.render.addons.storage import LONGHORN_NAMESPACE
from sovereign.render.kube import Object

LISTED = 5


class Workload(NamedTuple):
    """What one cluster runs."""

    pods: list[Object]
    budgets: list[Object]


def is_evicted(pod: Object, discard_volumes: bool) -> bool:
    metadata = pod["metadata"]
    # Longhorn's budget holds this pod for as long as it has a volume's last replica.
    holds_replicas = metadata.get("labels", {}).get("longhorn.io/component") == "instance-manager"
    return not (
        any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", ()))
        or has_ended(pod)
        or (holds_replicas and discard_volumes)
    )


def has_no_controller(pod: Object) -> bool:
    """Whether nothing would make the pod again. One that is being deleted is lost already."""
    metadata = pod["metadata"]
    return "deletionTimestamp" not in metadata and not any(
        owner.get("controller") for owner in metadata.get("ownerReferences", ())
    )


def lost_pods(config: StackSettings, node: str, pods: Iterable[Object], earlier: int = 0) -> Problem | None:
    """`pods` are those that the drain evicts. `earlier` counts the nodes that are refused before this one."""
    if node in config.discard_pods_on or not (lost := [name(pod) for pod in pods if has_no_controller(pod)]):
        return None
    cause = f"a drain of {node} would delete {some(lost, LISTED)}, which no controller would make again."
    edit = Edit(("discardPodsOn", len(config.discard_pods_on) + earlier), node)
    return Problem(("discardPodsOn",), cause, "Move or delete those pods first. To lose them", (edit,))


def review(config: StackSettings, drained: Mapping[str, Workload]) -> tuple[list[Problem], list[Problem]]:
    """The refusals and the advisories. `drained` gives each node to be drained its cluster's pods."""
    refusals: list[Problem] = []
    advisories: list[Problem] = []
    for node, (pods, budgets) in drained.items():
        here = (pod for pod in pods if pod["spec"].get("nodeName") == node)
        evicted = [pod for pod in here if is_evicted(pod, node in config.discard_volumes_on)]
        refusals += filter(None, [lost_pods(config, node, evicted, len(refusals))])
        advisories += _advisories(config, node, evicted, budgets)
    if config.discard_pods_on and drained.keys().isdisjoint(config.discard_pods_on):
        cause = (
            f"this run does not drain {', '.join(config.discard_pods_on)}, and a later one would lose pods."
        )
        advisories.append(Problem(("discardPodsOn",), cause, "Take it out", (Edit(("discardPodsOn",)),)))
    return refusals, advisories


def _advisories(
    config: StackSettings, node: str, pods: list[Object], budgets: list[Object]
) -> Iterator[Problem]:
    # Longhorn lifts its own budgets once a node is cordoned.
    strict = [b for b in budgets if b["metadata"]["namespace"] != LONGHORN_NAMESPACE and _allows_none(b)]
    for budget in strict:
        if held := [name(pod) for pod in pods if _covers(budget, pod)]:
            cause = (
                f"The disruption budget {name(budget)} allows no eviction now. It holds "
                f"{some(held, LISTED)}, so the drain of {node} may fail after {config.timeouts.drain} s."
            )
            yield Problem((), cause, "Add a replica, or loosen the budget")
    if lost := [name(pod) for pod in pods if has_no_controller(pod)]:
        yield Problem((), f"The drain of {node} deletes {some(lost, LISTED)} for good.")
    if scratch := [name(pod) for pod in pods if any("emptyDir" in v for v in pod["spec"].get("volumes", ()))]:
        yield Problem((), f"The drain of {node} deletes the emptyDir volumes of {some(scratch, LISTED)}.")


def _allows_none(budget: Object) -> bool:
    return not budget.get("status", {}).get("disruptionsAllowed")


def _covers(budget: Object, pod: Object) -> bool:
    """A budget with no selector covers no pod, and one with an empty selector all of its namespace."""
    selector, own = budget["spec"].get("selector"), pod["metadata"].get("labels", {})
    if selector is None or budget["metadata"]["namespace"] != pod["metadata"]["namespace"]:
        return False

    def holds(term: Object) -> bool:
        found = own.get(term["key"]) in term["values"] if term.get("values") else term["key"] in own
        return found == (term["operator"] in ("In", "Exists"))

    labelled = selector.get("matchLabels", {}).items() <= own.items()
    return labelled and all(map(holds, selector.get("matchExpressions", ())))

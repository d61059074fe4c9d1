"""Refuses a rebuild with which an old Pulumi could corrupt its state."""

from collections.abc import Callable, Iterator, Sequence

from sovereign.errors import Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.stack import Deployment
from sovereign.plan import Plan
from sovereign.plan.defaults import numbers
from sovereign.review import gateway
from sovereign.review.rollout import Rollout

# An earlier one rejects its own state after it has resumed the failed rebuild of a resource with dependents.
FIRST_SAFE = (3, 132)


def refusals(
    plan: Plan,
    deployed: ObservedProject,
    rollouts: Sequence[Rollout],
    state: Deployment,
    engine: Callable[[], str],
) -> Iterator[Problem]:
    """For a program that uses `providers`, which depend on every server. `engine` gives Pulumi's version."""
    names = {s.name for rollout in rollouts for s in rollout.created if s.name in rollout.existing}
    names |= {each.plan.name for each in gateway.rollouts(plan, deployed) if each.builds and each.server}
    halfway = (each for each in state.get("resources") or () if each.get("pendingReplacement"))
    names |= {each["urn"].rpartition("::")[2] for each in halfway if each["type"].endswith(":Server")}
    if names and numbers(version := engine())[:2] < FIRST_SAFE:
        cause = (
            f"This run rebuilds {', '.join(sorted(names))}, and the program uses `providers`. "
            f"If that rebuild failed, Pulumi {version} would corrupt its state."
        )
        yield Problem((), cause, f"Install Pulumi {'.'.join(map(str, FIRST_SAFE))} or later")

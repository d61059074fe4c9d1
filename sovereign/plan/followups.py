"""Leaves out the errors that may only follow from a value that was already refused.

A refused value is replaced by a default, so that the rest of the file can be checked in the same run.
A check that reads this default can find a problem that the operator's file does not have.
"""

from collections.abc import Iterable, Sequence

from sovereign.config.fields import matches
from sovereign.config.tree import key_path
from sovereign.data import table
from sovereign.errors import KeyPath, Problem


class DependentProblem(Problem):
    """A problem that depends on other settings than the one at its path.

    It is not reported while a shared setting is refused, or a setting under the same top-level key.
    """


def without_followups(problems: Iterable[Problem], refused: Sequence[KeyPath]) -> list[Problem]:
    def may_follow(problem: Problem, path: KeyPath) -> bool:
        if problem.path[: len(path)] == path:
            return True
        places = map(key_path, table("plan/followups")["shared"])
        shared = any(matches(place[: len(path)], path[: len(place)]) for place in places)
        # `regions` holds most of a file, so only its shared settings count.
        nearby = problem.path[:1] == path[:1] != ("regions",)
        return isinstance(problem, DependentProblem) and (shared or nearby)

    # A problem that has a source is about another file.
    return [p for p in problems if p.source or not any(may_follow(p, path) for path in refused)]


def outside_regions(problems: Iterable[Problem], regions: Sequence[KeyPath]) -> list[Problem]:
    """Leave out the dependent problems of these regions, whose name or slot has to change first."""
    return [p for p in problems if not (isinstance(p, DependentProblem) and p.path[:2] in regions)]

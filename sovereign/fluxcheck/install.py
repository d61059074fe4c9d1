"""Plays the first install: which steps can happen on an empty cluster, and which wait for ever.

Flux retries each step until it works. So the order of steps matters only where one cannot happen without
another.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from sovereign.fluxcheck.contents import ClusterContents, Doc, reachable
from sovereign.fluxcheck.manifests import Field, items, text

# A Kustomization or a HelmRelease is first applied and then ready. None is the time before Flux starts.
InstallStep = tuple[Literal["applied", "ready"], Doc] | None


@dataclass(frozen=True)
class Creator:
    """Something that creates a needed object, or may do so."""

    doc: Doc | None
    step: InstallStep
    """The step after which the object exists."""
    certainty: Literal["sure", "likely", "possible"] = "sure"


@dataclass(eq=False)
class Need:
    """An object that must exist before a Kustomization or a HelmRelease can be applied."""

    waiter: Doc
    kind: str
    namespace: str
    name: str
    doc: Doc
    field: Field
    """These two give the place that names the object."""
    creators: list[Creator]


class Install:
    def __init__(self, cluster: ClusterContents, needs: Iterable[Need]) -> None:
        self._after = dict(_order(cluster))
        self._needs: dict[InstallStep, list[Need]] = {}
        for need in needs:
            if need.creators:
                self._needs.setdefault(("applied", need.waiter), []).append(need)
        self._done: set[InstallStep] = {None}

    def deadlocks(self) -> Iterator[Need]:
        """Yield each need whose creators all wait for it, but not the needs that only queue behind one."""
        while True:
            self._advance()
            unmet = (need for step in self._after if self._is_due(step) for need in self._unmet(step))
            if not (stuck := next(filter(self._is_circular, unmet), None)):
                return
            yield stuck
            self._needs["applied", stuck.waiter].remove(stuck)

    def follows(self, step: InstallStep, waiter: Doc) -> bool:
        """Whether parents and `dependsOn` alone put a step after the waiter."""
        return self._reaches(step, waiter, by_needs=False)

    def _advance(self) -> None:
        count = 0
        while count != len(self._done):
            count = len(self._done)
            for step in self._after:
                if self._is_due(step) and not self._unmet(step):
                    self._done.add(step)

    def _is_due(self, step: InstallStep) -> bool:
        return step not in self._done and self._done.issuperset(self._after[step])

    def _unmet(self, step: InstallStep) -> list[Need]:
        needs = self._needs.get(step, [])
        return [need for need in needs if self._done.isdisjoint(each.step for each in need.creators)]

    def _is_circular(self, need: Need) -> bool:
        return all(self._reaches(each.step, need.waiter, by_needs=True) for each in need.creators)

    def _reaches(self, start: InstallStep, waiter: Doc, by_needs: bool) -> bool:
        def earlier(step: InstallStep) -> Iterator[InstallStep]:
            yield from self._after.get(step, ())
            if by_needs:
                yield from (each.step for need in self._unmet(step) for each in need.creators)

        return ("applied", waiter) in reachable(start, earlier)


def applying(doc: Doc) -> InstallStep:
    """The step that puts an object into the cluster."""
    return ("applied", doc.unit.doc) if doc.unit else None


def _order(cluster: ClusterContents) -> Iterator[tuple[InstallStep, list[InstallStep]]]:
    """Yield each step with the steps that Flux takes before it."""
    docs = dict.fromkeys(cluster.reconciled())
    units = {unit.doc: unit for unit in cluster.units}
    for doc in docs:
        before: list[InstallStep] = [("ready", each) for each in cluster.dependencies(doc)]
        yield ("applied", doc), [applying(doc), *before]
        if doc.spec.get("wait") and doc in units:
            watched = [each for each in units[doc].docs if each in docs]
        else:
            named = {(text(each, "kind"), *doc.target(each)) for each in items(doc.spec, "healthChecks")}
            watched = (
                [each for each in docs if (each.kind, each.namespace, each.name) in named] if named else []
            )
        before = [("ready", each) for each in watched if each is not doc]
        yield ("ready", doc), [("applied", doc), *before]

"""Judges each add-on by the conditions that it declares."""

from collections.abc import Iterator
from dataclasses import replace

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.observed import queries
from sovereign.observed.objects import has_ready_pod
from sovereign.render import addons
from sovereign.render.addons.model import Condition, Released
from sovereign.render.inputs import ClusterHistory, stand_in
from sovereign.render.kube import Object


def readiness(seen: Evidence) -> Iterator[Verdict]:
    cluster = seen.cluster_with(queries.DAEMONSETS, *map(queries.for_object, addons.markers().values()))
    # Only the names of the objects matter here, so stand-ins serve for the secrets and addresses.
    history = ClusterHistory(founded=True, addons=cluster.addons, other_kured=cluster.other_kured)
    inputs = replace(stand_in(seen.region), history=history)
    for addon, condition, _ in addons.conditions(addons.render(seen.region, inputs)):
        if fault := _fault(condition, seen[queries.for_condition(condition)]):
            yield Verdict("failure", f"{addon.name}: {fault}. See '{condition.runbook}' in the runbook.")


def _fault(condition: Condition, found: list[Object]) -> str | None:
    if isinstance(condition, Released):
        return None if found else f"Helm has no deployed release of {condition.chart}"
    if not found:
        return f"{condition.workload} does not exist"
    return None if has_ready_pod(found[0]) else f"{condition.workload} has no ready pod"

"""Refuses a change of a chart's version that its maker does not support.

The rules read what Helm has deployed. The record may name a version that never installed, or lack one that
an interrupted run has installed.
"""

from collections.abc import Iterator

from sovereign import pins
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.observed.cluster import ObservedCluster
from sovereign.plan import RegionPlan
from sovereign.plan.defaults import named, numbers


def refusals(region: RegionPlan, observed: ObservedCluster) -> Iterator[Problem]:
    if observed.charts is None:
        return
    config, choices = region.sovereign, region.choices
    charts: dict[str, tuple[KeyPath, str, str | None, str]] = {}
    if not config.cilium.helm_release:
        charts["cilium"] = ("cilium", "version"), choices.cilium, named(config.cilium, "version"), pins.CILIUM
    if config.gitops and not config.flux.helm_release:
        charts["flux"] = ("flux", "version"), choices.flux, named(config.flux, "version"), pins.FLUX_CHART
    if "longhorn" in (region.storage, *observed.addons):
        given = named(config.versions, "longhorn")
        charts["longhorn"] = ("versions", "longhorn"), choices.longhorn, given, pins.LONGHORN
    for chart, (path, now, given, pin) in charts.items():
        if not (was := observed.charts.get(chart)):
            if not given and now != pin:
                cause = f"is left out, so {region.name} would keep {now}, which is not installed there."
                yield Problem(path, cause, "Name the version that you want", (Edit(path, pin),))
            continue
        step, older, stay = _minors_between(was, now), numbers(now) < numbers(was), (Edit(path, was),)
        change = f"would take {region.name} from {was} to {now}"
        if chart == "longhorn" and older:
            yield Problem(path, f"{change}, and Longhorn cannot be downgraded.", "Keep it", stay)
        elif not given and (step or older):
            yield Problem(path, f"is left out, which {change}.", "Name the version that you want", stay)
        elif chart != "flux" and abs(step) > 1:
            cause = f"{change}, and {chart.title()} cannot skip a minor release."
            yield Problem(path, cause, "Run `pulumi up` with each minor release in between, or stay", stay)


def _minors_between(was: str, now: str) -> int:
    """A new major release counts as the next minor one, if it is the first of its series."""
    (old_major, old_minor), (major, minor) = (numbers(each)[:2] for each in (was, now))
    return minor - old_minor if major == old_major else (major - old_major) * (minor + 1)

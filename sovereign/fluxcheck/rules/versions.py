"""The rule pin-mismatch: the repository pins another version than the Sovereign does."""

import posixpath
import re
from collections.abc import Iterator

from sovereign import pins
from sovereign.fluxcheck.contents import SOURCE, VERSION_LABEL, ClusterContents, Doc, Hit, Release
from sovereign.fluxcheck.manifests import Field, items, mappings, text
from sovereign.fluxcheck.model import Pins, Severity
from sovereign.fluxcheck.placeholders import is_unknown

_EXACT = re.compile(r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?")


def pin_mismatch(cluster: ClusterContents) -> Iterator[Hit]:
    if not (pinned := cluster.inputs.pins):
        return
    charts = {"cilium": ("Cilium", pinned.cilium), "flux2": ("the flux2 chart", pinned.flux_chart)}
    for release in cluster.releases:
        if release.chart in charts:
            yield from _compare(*release.version_at, *charts[release.chart], release.version)
        elif "cilium" in release.chart or "flux" in release.chart:
            yield from _umbrella(cluster, release, charts)
    yield from _flux(cluster, pinned)
    for plan in cluster.every("upgrade.cattle.io", "Plan"):
        if plan.unit and "k3s" in text(plan.spec, "upgrade", "image"):
            version = text(plan.spec, "version").replace("-k3s", "+k3s")
            yield from _compare(
                plan, ("spec", "version" if version else "channel"), "k3s", pinned.k3s, version
            )


def _flux(cluster: ClusterContents, pinned: Pins) -> Iterator[Hit]:
    places: list[tuple[Doc, Field]] = [
        (doc, ("spec", "distribution", "version"))
        for doc in cluster.every("fluxcd.controlplane.io", "FluxInstance")
    ]
    for doc in cluster.every(SOURCE, "OCIRepository"):
        if text(doc.spec, "url").endswith("/flux-manifests"):
            places.append((doc, ("spec", "ref", "semver" if text(doc.spec, "ref", "semver") else "tag")))
    for doc in cluster.every("apps", "Deployment"):
        if doc.name == "kustomize-controller" and text(doc.body, *VERSION_LABEL):
            places.append((doc, VERSION_LABEL))
    flux = pins.FLUX_OF_CHART.get(pinned.flux_chart)
    for doc, at in places:
        if flux:
            yield from _compare(doc, at, "Flux", flux, text(doc.body, *at))
        else:
            message = (
                f"it installs Flux, and which Flux the flux2 chart {pinned.flux_chart} holds is not known"
            )
            yield Hit("pin-mismatch", "unknown", doc, message, "Compare it with the chart's appVersion.", at)


def _umbrella(
    cluster: ClusterContents, release: Release, charts: dict[str, tuple[str, str]]
) -> Iterator[Hit]:
    """Check the dependencies of an umbrella chart.

    This is possible only if its source is in the repository.
    """
    found = False
    for path in (path for path in cluster.tree.files if posixpath.basename(path) == "Chart.yaml"):
        chart = next(iter(mappings(cluster.tree.read(path))), {})
        published = (text(chart, "name"), text(chart, "version")) == (release.chart, release.version)
        if published or (release.local_chart and release.local_chart == posixpath.dirname(path)):
            found = True
            for each in items(chart, "dependencies"):
                if text(each, "name") in charts:
                    what, pin = charts[text(each, "name")]
                    yield from _compare(
                        *release.version_at, what, pin, text(each, "version"), f" (see {path})"
                    )
    if not found and re.search(r"(cilium|flux2?)$", release.chart):
        message = (
            f"the chart {release.chart} {release.version} may wrap Cilium or Flux, at an unknown version"
        )
        fix = "Compare its dependencies with the Sovereign's pins."
        yield Hit("pin-mismatch", "unknown", release.version_at[0], message, fix, release.version_at[1])


def _compare(doc: Doc, at: Field, what: str, pin: str, version: str, note: str = "") -> Iterator[Hit]:
    wanted = pin.removeprefix("v")
    if version.removeprefix("v") == wanted:
        return
    severity: Severity = "error"
    if is_unknown(version):
        severity = "unknown"
    elif not _EXACT.fullmatch(version) and what != "k3s" and _may_hold(version, wanted):
        severity = "warning"
    installs = f"{what} {version}" if version else f"whichever {what} is newest"
    message = f"it installs {installs}{note}, but the Sovereign pins {pin}"
    yield Hit("pin-mismatch", severity, doc, message, f"Pin {pin} here, or change the stack file's pin.", at)


def _may_hold(versions: str, pin: str) -> bool:
    """False for a range such as `1.15.x` or `~1.15.2` that plainly excludes the pin."""
    stem = re.fullmatch(r"v?((?:\d+\.)+)[x*X].*|~v?(\d+\.\d+\.)\d+|\^v?(\d+\.).*", versions)
    return not stem or pin.startswith(stem[1] or stem[2] or stem[3])

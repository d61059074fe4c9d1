"""The rule second-controller: the repository runs a cloud controller or an autoscaler, and so do we."""

import posixpath
import re
from collections.abc import Iterator

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import ClusterContents, Doc, Hit, Release
from sovereign.fluxcheck.manifests import Field, items, mappings, select, text


def second_controller(cluster: ClusterContents) -> Iterator[Hit]:
    inputs = cluster.inputs
    if inputs.cloud_controller:
        message = "runs a second Hetzner cloud controller, and both would manage each load balancer"
        other = "give each autoscaled pool a count and " if inputs.autoscaler else ""
        fix = f"Take it out of the repository, or {other}turn sovereign:cloudController off."
        for doc, at in _runners(cluster, "hcloud-cloud-controller-manager"):
            yield Hit("second-controller", "error", doc, message, fix, at)
    if inputs.autoscaler:
        message = "runs a second cluster autoscaler, and both would compete for one lease and the same pods"
        fix = "Take it out of the repository, or give each autoscaled pool of the stack file a count."
        for doc, at in _runners(cluster, "cluster-autoscaler"):
            yield Hit("second-controller", "error", doc, message, fix, at)


def _runners(cluster: ClusterContents, program: str) -> Iterator[tuple[Doc, Field]]:
    """Each of the two programs has one name for its chart and its image."""
    for release in cluster.releases:
        if program == release.chart or program in _subcharts(cluster, release):
            yield release.doc, ("spec",)
    image = re.compile(rf"(.*/)?{program}(-amd64|-arm64)?([:@][^/]*)?")
    for doc in (doc for kind in tables.names("controller_kinds") for doc in cluster.every("apps", kind)):
        if doc.unit and text(doc.spec, "replicas") != "0":
            found = select(doc.body, "spec.template.spec.containers.*.image")
            yield from ((doc, at) for at, value in found if image.fullmatch(str(value)))


def _subcharts(cluster: ClusterContents, release: Release) -> list[str]:
    """Those of an umbrella chart in this repository. One with a condition may be off, so it is left out."""
    file = posixpath.join(release.local_chart, "Chart.yaml")
    if not release.local_chart or file not in cluster.tree.files:
        return []
    listed = items(mappings(cluster.tree.read(file)), 0, "dependencies")
    return [text(each, "name") for each in listed if not text(each, "condition") and not items(each, "tags")]

"""The Helm releases that k3s keeps for us."""

import base64
import gzip
import json
from collections.abc import Sequence

import yaml

from sovereign.config.tree import leaves
from sovereign.live.kube.client import KubeClient, path, path_of
from sovereign.live.waiting import NotYet
from sovereign.merging import merge
from sovereign.observed.queries import VERSIONED, Answers, for_condition
from sovereign.plan.secrets import SYSTEM
from sovereign.render.addons.model import Released
from sovereign.render.kube import UNMANAGED, Object, StagedManifest

CHARTS = path("helm.cattle.io/v1", "helmcharts", SYSTEM)


async def reclaim(cluster: KubeClient, manifests: Sequence[StagedManifest]) -> None:
    """Gives k3s back each chart that is no longer handed over to Flux.

    The boot script wrote the annotation that makes k3s ignore the chart, so Pulumi would not remove it.
    """
    charts = (manifest for manifest in manifests if manifest.body["kind"] == "HelmChart")
    ours = {chart.body["metadata"]["name"] for chart in charts if not chart.handed_to_flux}
    for chart in await cluster.items(CHARTS):
        if chart["metadata"]["name"] in ours and UNMANAGED in chart["metadata"].get("annotations", {}):
            await cluster.patch(
                path_of(chart),
                {"metadata": {"annotations": {UNMANAGED: None}}},
                f"give the chart {chart['metadata']['name']} back to k3s",
            )


def versions(answers: Answers) -> dict[str, str] | None:
    """Of the charts in `VERSIONED` that are deployed, unless Flux has put another chart in their place."""
    found = {}
    for source, condition in VERSIONED.items():
        if isinstance(records := answers.get(for_condition(condition), ""), str):
            return None
        if (release := _newest(records)) and release["chart"]["metadata"].get("name", source) == source:
            found[condition.chart] = _version(release)
    return found


def _newest(records: list[Object]) -> Object | None:
    # Helm encodes its record, and Kubernetes encodes the Secret.
    packed = (base64.b64decode(base64.b64decode(record["data"]["release"])) for record in records)
    releases: list[Object] = [json.loads(gzip.decompress(each)) for each in packed]
    return max(releases, key=lambda each: each["version"], default=None)


def _version(release: Object) -> str:
    return str(release["chart"]["metadata"]["version"]).removeprefix("v")


async def released(cluster: KubeClient, condition: Released, chart: Object) -> None:
    """Raises NotYet until the release has the chart's version and values.

    It reads Helm's own record, because k3s's job can succeed although the release failed.
    """
    name, spec = condition.chart, chart["spec"]
    if not (release := _newest(await cluster.ask(for_condition(condition)))):
        raise NotYet("it has no deployed revision")
    if (version := _version(release)) != spec["version"]:
        raise NotYet(f"it is still at {version}")
    config = await cluster.get(path("helm.cattle.io/v1", "helmchartconfigs", SYSTEM, name)) or {}
    layers = (yaml.safe_load(each.get("valuesContent", "")) or {} for each in (spec, config.get("spec", {})))
    has = dict(leaves(release.get("config") or {}))
    for place, value in leaves(merge(*layers)):
        if value is not None and has.get(place) != value:
            raise NotYet(f"it still lacks the value of {'.'.join(map(str, place))}")

"""What the add-ons need from a running cluster before their objects are applied, and after."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sovereign.errors import Problem
from sovereign.live.kube import charts, gates
from sovereign.live.kube.client import KubeClient, path_of
from sovereign.live.waiting import until
from sovereign.observed.queries import for_condition
from sovereign.plan import RegionPlan
from sovereign.render import addons
from sovereign.render.addons.model import Released
from sovereign.render.kube import StagedManifest


async def prepare(
    client: KubeClient, region: RegionPlan, every: Sequence[StagedManifest], stage: str
) -> None:
    """`every` holds all of the region's manifests, in order, and `stage` is applied next."""
    seconds, declared = region.sovereign.timeouts.stage, next(s for s in addons.stages() if s.name == stage)
    manifests = [manifest for manifest in every if manifest.stage == stage]
    if any(manifest.body["kind"] == "HelmChart" for manifest in manifests):
        await until("the API to list its charts", seconds, partial(charts.reclaim, client, manifests))
    for manifest in manifests if declared.gated else ():
        if not await until("the API to list its charts", seconds, partial(_is_installed, client, manifest)):
            await wait(client, region, every[: every.index(manifest)])
            # k3s ignores a chart that is handed over to Flux, so it is installed before that is marked.
            await until(f"the API to take {manifest.name}", seconds, partial(client.apply, manifest.body))
            await wait(client, region, [replace(manifest, handed_to_flux=False)])
    for manifest in manifests if declared.wait_for_kinds else ():
        await gates.kind(client, manifest, seconds)


async def _is_installed(client: KubeClient, manifest: StagedManifest) -> bool:
    """A chart that Flux has taken over is never taken back, even if its object was deleted."""
    if (found := bool(await client.get(path_of(manifest.body)))) or not manifest.handed_to_flux:
        return found
    release = Released(manifest.body["metadata"]["name"], manifest.body["spec"]["targetNamespace"])
    return bool(await client.ask(for_condition(release)))


async def installed_for_flux(client: KubeClient, every: Sequence[StagedManifest]) -> list[str]:
    """The charts that `prepare` would install, and of which Pulumi takes no notice."""
    gated = {stage.name for stage in addons.stages() if stage.gated}
    handed = (each for each in every if each.handed_to_flux and each.stage in gated)
    return [each.body["metadata"]["name"] for each in handed if not await _is_installed(client, each)]


async def wait(client: KubeClient, region: RegionPlan, manifests: Sequence[StagedManifest]) -> list[Problem]:
    """Waits until what was applied is ready. Returns the warnings for the operator."""
    for _, condition, manifest in addons.conditions(manifests):
        if isinstance(condition, Released):
            what = f"Helm to release {condition.chart}"
            attempt = partial(charts.released, client, condition, manifest.body)
        else:
            what = str(condition.workload)
            attempt = partial(gates.rolled_out, client, condition.workload)
        fix = f"See '{condition.runbook}' in the runbook"
        await until(what, region.sovereign.timeouts.stage, attempt, fix)
    # This comes last, because k3s would undo it until the local-path add-on is ready.
    what, fix = f"the StorageClass {region.storage}", "See 'StorageClass missing' in the runbook"
    others = await until(
        what, region.sovereign.timeouts.stage, partial(gates.default_class, client, region), fix
    )
    confine = partial(gates.confine_local_path, client, region)
    await until("the API to accept the StorageClass local-path", region.sovereign.timeouts.stage, confine)
    if others:
        cause = f"{', '.join(others)} is also a default StorageClass in {region.name}."
        return [Problem(region.storage_path, cause, "Take its default annotation off, where it is declared")]
    return []

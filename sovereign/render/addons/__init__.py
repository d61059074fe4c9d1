"""The list of add-ons. The stages, the probe, the waits and `doctor` all follow from it."""

from collections.abc import Iterator, Sequence

from sovereign.plan import RegionPlan
from sovereign.render.addons import autoscaler, cilium, controller, flux, kured, storage, upgrade
from sovereign.render.addons.model import SECRETS, Addon, Condition, ObjectRef, Stage
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import StagedManifest

# Within a phase, the stages are applied in this order.
ADDONS: list[Addon] = [
    cilium.ADDON,
    storage.LONGHORN,
    storage.HCLOUD_VOLUMES,
    storage.LOCAL_PATH,
    flux.ADDON,
    controller.ADDON,
    autoscaler.ADDON,
    kured.ADDON,
    upgrade.ADDON,
]


def stages() -> list[Stage]:
    """Every stage, in the order of a first `pulumi up`."""
    declared = dict.fromkeys([SECRETS, *(stage for addon in ADDONS for stage in addon.stages)])
    return sorted(declared, key=lambda stage: stage.phase)


def render(region: RegionPlan, inputs: ResolvedInputs) -> list[StagedManifest]:
    return [manifest for addon in ADDONS for manifest in addon.render(region, inputs)]


def markers() -> dict[str, ObjectRef]:
    """For each optional add-on, by name, the object that shows that it is installed."""
    return {addon.name: addon.installed for addon in ADDONS if addon.installed}


def conditions(manifests: Sequence[StagedManifest]) -> Iterator[tuple[Addon, Condition, StagedManifest]]:
    """What must hold once these manifests are applied. A chart that Flux has taken over is left to Flux."""
    ours = {ObjectRef.of(manifest.body): manifest for manifest in manifests if not manifest.handed_to_flux}
    for addon in ADDONS:
        for condition in addon.ready:
            if manifest := ours.get(condition.source):
                yield addon, condition, manifest

"""Flux, the repository, and the Kustomizations that carry the region's variables."""

from collections.abc import Iterator

from sovereign.config import Secret
from sovereign.config.gitops import GitOpsConfig, KustomizationConfig
from sovereign.config.values import Address
from sovereign.merging import merge
from sovereign.plan import RegionPlan, k3s_flags, secrets, variables
from sovereign.plan.secrets import FLUX
from sovereign.render.addons import cilium
from sovereign.render.addons.model import Addon, Phase, Stage
from sovereign.render.addons.shapes import AddonChart
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import (
    TOLERATE_CONTROL_PLANE,
    Object,
    StagedManifest,
    helm_release,
    make,
    present,
    release_patch,
)
from sovereign.render.text import to_yaml

_HELM = AddonChart("flux", "https://fluxcd-community.github.io/helm-charts", "flux2", FLUX)


def manifests(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    config, git = region.sovereign.flux, region.sovereign.gitops
    assert git
    # The chart's pre-install check must not wait for a worker, or a late one fails the release.
    defaults: Object = {"cli": {"tolerations": [TOLERATE_CONTROL_PLANE]}}
    if (domain := k3s_flags.cluster_domain(region.sovereign)) != k3s_flags.DEFAULT_DOMAIN:
        defaults["clusterDomain"] = domain
    values, handed = merge(defaults, config.values), config.helm_release is not None
    chart = _HELM.body(region, inputs, region.choices.flux, values, handed_to_flux=handed)
    yield StagedManifest("flux", chart, boot=True, keep=True, handed_to_flux=handed)
    repository = make("source.toolkit.fluxcd.io/v1", "GitRepository", FLUX, git.name, spec=source(git))
    yield StagedManifest("source", repository, boot=True)
    for kustomization in variables.kustomizations(region.sovereign):
        yield StagedManifest("kustomizations", _kustomization(region, inputs, git, kustomization), boot=True)


def address(region: RegionPlan, inputs: ResolvedInputs, wanted: Address) -> str:
    first = region.control_plane[0]
    return {
        "loadBalancerIp": inputs.load_balancer_ip if region.load_balancer else inputs.public_ips[first.name],
        "controlPlaneIp": inputs.public_ips[first.name],
        "controlPlanePrivateIp": str(first.private_ip),
    }[wanted.source]


def substitute(
    region: RegionPlan, inputs: ResolvedInputs, kustomization: KustomizationConfig
) -> dict[str, str]:
    return {
        name: address(region, inputs, value) if isinstance(value, Address) else value
        for name, value in variables.of_kustomization(region, kustomization).items()
        if not isinstance(value, Secret)
    }


def source(git: GitOpsConfig) -> Object:
    """The spec of the GitRepository."""
    spec = {
        "url": git.url,
        "ref": present({"branch": git.branch, "tag": git.tag, "commit": git.commit}) or {"branch": "main"},
        "interval": "1m",
        "timeout": git.clone_timeout,
        "ignore": git.ignore,
        "secretRef": {"name": secrets.GIT} if git.token or git.ssh_key else None,
    }
    return present(spec)


def _adoption_patches(region: RegionPlan) -> Iterator[Object]:
    for release in filter(None, (region.sovereign.cilium.helm_release, region.sovereign.flux.helm_release)):
        # Helm would otherwise render the kit's chart with the values of ours, in place of its own.
        body = helm_release(release.name, {"upgrade": {"preserveValues": False}})
        yield release_patch(release.name, to_yaml(body))


def _kustomization(
    region: RegionPlan, inputs: ResolvedInputs, git: GitOpsConfig, given: KustomizationConfig
) -> Object:
    hidden = any(isinstance(value, Secret) for value in variables.of_kustomization(region, given).values())
    post_build = {
        "substitute": substitute(region, inputs, given),
        "substituteFrom": [{"kind": "Secret", "name": secrets.of_variables(given.name)}] if hidden else None,
    }
    spec = {
        "sourceRef": {"kind": "GitRepository", "name": git.name},
        "path": given.path,
        "interval": git.interval,
        "retryInterval": "1m",
        "timeout": git.timeout,
        "prune": given.prune,
        "wait": given.wait,
        "dependsOn": [{"name": name} for name in given.depends_on],
        "decryption": {"provider": "sops", "secretRef": {"name": secrets.SOPS}} if git.sops_age_key else None,
        "patches": [*_adoption_patches(region), *cilium.kit_patches(region, inputs)],
        "postBuild": present(post_build),
    }
    return make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", FLUX, given.name, spec=present(spec))


ADDON = Addon(
    name="flux",
    wanted=lambda region, history: region.sovereign.gitops is not None,
    stages=(
        # A kit's claims stay Pending for good without a default class, so Flux never starts without one.
        Stage("flux", Phase.BOOT, gated=True),
        Stage("source", Phase.BOOT, wait_for_kinds=True),
        Stage("kustomizations", Phase.BOOT, wait_for_kinds=True),
    ),
    installed=_HELM.ref,
    manifests=manifests,
    ready=(_HELM.released,),
)

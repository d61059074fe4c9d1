"""Derives from a plan what each of its regions gives to Flux."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from sovereign.errors import ConfigError, Problem
from sovereign.fluxcheck.engine import check
from sovereign.fluxcheck.given import GivenVariables
from sovereign.fluxcheck.model import ClusterInputs, Pins, Report

if TYPE_CHECKING:
    from sovereign.config.gitops import GitOpsConfig
    from sovereign.plan import Plan, RegionPlan

_GATEWAY_API = "/kubernetes-sigs/gateway-api/"


def check_plan(
    plan: "Plan", repo: Path, ignore: Iterable[str] = (), substitute_from: Iterable[str] = ()
) -> Report:
    """Checks the regions that this stack builds. `gitops.checkIgnore` is silenced as well as `ignore`."""
    git = repository(plan)
    clusters = [_inputs(region) for region in plan.built]
    given = GivenVariables((*git.check_substitute_from, *substitute_from), _real_secrets(plan))
    return check(clusters, repo, (*git.check_ignore, *ignore), given)


def repository(plan: "Plan") -> "GitOpsConfig":
    if not plan.config.gitops:
        cause = "is not set, so there is no repository to check."
        raise ConfigError(
            [Problem(("gitops",), cause, "Set its url, or check one with --repo and --path")], plan.source
        )
    return plan.config.gitops


def _real_secrets(plan: "Plan") -> dict[tuple[str, str, str, str], str]:
    """Only a plan in a Pulumi run has the real values. A stack file holds them encrypted."""
    from sovereign.config import Secret
    from sovereign.plan import secrets

    return {
        (region.name, secret.namespace, secret.name, key): value.open()
        for region in plan.built
        for secret in secrets.of_region(region)
        for key, value in secret.data.items()
        if isinstance(value, Secret) and isinstance(value.open(), str)
    }


def _inputs(region: "RegionPlan") -> ClusterInputs:
    # These are imported late. Importing them takes longer than checking a small repository without a stack
    # file.
    from sovereign.plan import variables
    from sovereign.render.inputs import stand_in
    from sovereign.render.objects import objects

    config = region.sovereign
    release = config.cilium.helm_release
    pools = (*(server.pool for server in region.workers), *region.autoscaled)
    bodies = tuple(entry.body for entry in objects(region, stand_in(region)))
    services = region.load_balancer.services if region.load_balancer else ()
    # The Sovereign installs the CRDs of each object that it applies.
    groups = {str(body["apiVersion"]).rpartition("/")[0] for body in bodies}
    unread = [each.url for each in config.boot_manifests if _GATEWAY_API not in each.url]
    if len(unread) < len(config.boot_manifests):
        groups |= {"gateway.networking.k8s.io", "gateway.networking.x-k8s.io"}
    return ClusterInputs(
        name=region.name,
        objects=bodies,
        built_in=variables.BUILT_IN,
        fqdn=config.fqdn,
        storage_class=region.storage,
        pins=Pins(region.k3s_version, region.choices.cilium, region.choices.flux),
        pool_taints=tuple(taint for pool in pools for taint in pool.taints),
        control_plane_taints=region.control_plane[0].pool.taints,
        meshed=region.meshed,
        cilium_release=(release.namespace, release.name) if release else None,
        cloud_controller=region.cloud_controller,
        autoscaler=bool(region.autoscaled),
        balancer_ports=tuple((service.port, service.node_port) for service in services),
        api_groups=tuple(sorted(groups)),
        boot_manifests=bool(unread) or any("/server/manifests/" in each.path for each in config.node_files),
    )

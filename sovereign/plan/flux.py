"""Checks on Flux's Helm values."""

from collections.abc import Iterator

from sovereign.config.tree import key_path, leaves
from sovereign.data import table
from sovereign.errors import Edit, Problem
from sovereign.plan import k3s_flags, spelling
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan

_TABLE = "plan/flux_values"
_VALUES = ("flux", "values")


def problems(plan: Plan) -> Iterator[Problem]:
    if not _may_come_from_elsewhere(plan):
        yield from _left_out(plan)


def advisories(plan: Plan) -> Iterator[Problem]:
    config = plan.config
    if not config.gitops:
        return
    if _may_come_from_elsewhere(plan):
        yield from _left_out(plan)
    yield from spelling.chart_values(config.flux.values, _TABLE, _VALUES)
    given = dict(leaves(config.flux.values))
    if given.get(("multitenancy", "enabled")):
        cause = "makes Flux apply our Kustomizations as an account that has no rights by default."
        yield Problem(
            (*_VALUES, "multitenancy", "enabled"), cause, "Give that account rights, or remove this"
        )
    if given.get(("rbac", "create")) is False:
        cause = "leaves Flux's controllers without rights."
        yield Problem((*_VALUES, "rbac", "create"), cause, "Give them rights yourself, or remove this")
    adopted = config.flux.helm_release or config.cilium.helm_release
    if adopted and given.get(("helmController", "create")) is False:
        cause = "leaves out the controller that takes over Flux's HelmRelease."
        yield Problem((*_VALUES, "helmController", "create"), cause, "Remove it")
    path, domain = (*_VALUES, "clusterDomain"), k3s_flags.cluster_domain(config)
    if given.get(("clusterDomain",), domain) != domain:
        cause = f"is not the cluster's domain, {domain}, so Flux's controllers would not find each other."
        yield Problem(path, cause, "Remove it", (Edit(path),))
    elif config.flux.helm_release and domain != k3s_flags.DEFAULT_DOMAIN and ("clusterDomain",) not in given:
        # The kit's chart may be an umbrella, so we do not know where to patch the value in.
        cause = f"must give Flux's chart the value clusterDomain: {domain}, or Flux stops when it takes over."
        yield Problem(
            ("flux", "helmRelease"),
            cause,
            "Set it in the Flux repository, and then here",
            (Edit(path, domain),),
        )


def _may_come_from_elsewhere(plan: Plan) -> bool:
    config = plan.config
    extra = config.boot_manifests or config.flux.values.get("extraObjects")
    return bool(config.flux.helm_release or extra or not config.gitops)


def _left_out(plan: Plan) -> Iterator[Problem]:
    for path, value in leaves(plan.config.flux.values):
        for needed, cause in table(_TABLE)["needed"].items():
            if path == key_path(needed) and value is False:
                yield DependentProblem((*_VALUES, *path), cause, "Remove it", (Edit((*_VALUES, *path)),))

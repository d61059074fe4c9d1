"""Checks on what Flux is given: the repository, Kustomizations, variables and Secrets."""

import graphlib
import json
from collections.abc import Iterator, Mapping

from sovereign.config import Secret
from sovereign.config.gitops import KIT, GitOpsConfig
from sovereign.config.types import camel
from sovereign.data import table
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.plan import secrets, variables
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan


def problems(plan: Plan) -> Iterator[Problem]:
    if git := plan.config.gitops:
        yield from _git(git)
        yield from _kustomizations(plan, git)
        yield from _variables(plan, git)
    else:
        yield from _without_flux(plan)
    yield from _secrets(plan)
    domains = plan.config.parent_domains
    if domains and [domain.role for domain in domains].count("primary") != 1:
        fix = "Give one the role primary, and the others another, such as sme-pool"
        yield DependentProblem(("parentDomains",), "needs exactly one primary.", fix)
    if len({domain.name for domain in domains}) < len(domains):
        yield Problem(("parentDomains",), "lists a domain twice.", "Keep one")


def _without_flux(plan: Plan) -> Iterator[Problem]:
    if plan.config.cilium.helm_release:
        path = ("cilium", "helmRelease")
        cause = "leaves Cilium to Flux, and there is no Flux without sovereign:gitops."
        yield DependentProblem(path, cause, "Set sovereign:gitops, or remove this", (Edit(path),))


def advisories(plan: Plan) -> Iterator[Problem]:
    config = plan.config
    unread: list[KeyPath] = [(*r.cluster_path, "substitute") for r in plan.built if r.config.substitute]
    for_flux = ("flux", "marketplace_enabled", "parent_domains")
    unread += [(camel(name),) for name in for_flux if name in config.model_fields_set]
    for path in unread if not config.gitops else ():
        cause = "is not used, because there is no Flux without sovereign:gitops."
        yield Problem(path, cause, "Set sovereign:gitops, or remove this", (Edit(path),))


def _git(git: GitOpsConfig) -> Iterator[Problem]:
    over_ssh = git.url.startswith("ssh://")
    if git.tag and (git.branch or git.commit):
        cause = "cannot go with a branch or a commit."
        yield Problem(("gitops", "tag"), cause, "Keep one", (Edit(("gitops", "tag")),))
    if over_ssh and not git.ssh_key:
        yield Problem(("gitops", "sshKey"), "is required for an ssh:// repository.", "Set it with --secret")
    if over_ssh and not git.known_hosts:
        cause = "is required for an ssh:// repository."
        yield Problem(("gitops", "knownHosts"), cause, "Give what `ssh-keyscan <host>` prints")
    if git.token if over_ssh else git.ssh_key:
        path = ("gitops", "token" if over_ssh else "sshKey")
        cause, fix = "does not suit the url's scheme.", "Change the url, or remove it"
        yield DependentProblem(path, cause, fix, (Edit(path),))
    for key, secret, mark in (
        ("sshKey", git.ssh_key, "PRIVATE KEY"),
        ("sopsAgeKey", git.sops_age_key, "AGE-"),
    ):
        if secret and secret.fails(lambda text, mark=mark: mark in text):  # type: ignore[misc]
            yield Problem(("gitops", key), "is not a private key.", "Give the key file's text, not its path")


def _kustomizations(plan: Plan, git: GitOpsConfig) -> Iterator[Problem]:
    declared = git.kustomizations
    names = [KIT, *(kustomization.name for kustomization in declared)]
    for index, kustomization in enumerate(declared):
        path = ("gitops", "kustomizations", index)
        if kustomization.name in names[: index + 1]:
            yield Problem((*path, "name"), f"{kustomization.name} is taken.", "Choose another")
        for missing in (name for name in kustomization.depends_on if name not in names):
            yield Problem((*path, "dependsOn"), f"{missing} is not declared.", f"Use {', '.join(names)}")
        for name in kustomization.variables or ():
            if not any(name in region.variables for region in plan.regions) and plan.built == plan.regions:
                cause = f"no region has the variable {name}."
                yield DependentProblem((*path, "variables"), cause, "Take it out")
    try:
        graphlib.TopologicalSorter({k.name: k.depends_on for k in declared}).prepare()
    except graphlib.CycleError as cycle:
        cause = f"{' -> '.join(cycle.args[1])} wait for each other."
        yield Problem(("gitops", "kustomizations"), cause, "Remove one dependsOn")


def _variables(plan: Plan, git: GitOpsConfig) -> Iterator[Problem]:
    maps: list[tuple[KeyPath, Mapping[str, object]]] = [(("gitops",), git.substitute)]
    maps += [(("gitops", "kustomizations", i), k.substitute) for i, k in enumerate(git.kustomizations)]
    maps += [(region.cluster_path, region.config.substitute) for region in plan.regions]
    for path, given in maps:
        for name in (name for name in given if name in variables.BUILT_IN):
            where = (*path, "substitute", name)
            yield Problem(
                where, "is a built-in variable.", "Choose another name, or remove it", (Edit(where),)
            )


def _secrets(plan: Plan) -> Iterator[Problem]:
    seen: set[tuple[str, str]] = set()
    for secret in secrets.of_region(plan.regions[0]):
        ours = secret.path[0] in ("gitops", "etcdSnapshots")
        if (secret.namespace, secret.name) in seen or (not ours and secret.name.startswith("sovereign-")):
            cause = f"the name {secret.name} is taken in {secret.namespace}."
            fix = "Choose another, that does not start with sovereign-"
            yield DependentProblem(secret.path, cause, fix)
        seen.add((secret.namespace, secret.name))
        yield from _contents(secret)
    token = plan.config.kubeconfig_postback.token if plan.config.kubeconfig_postback else None
    if token and token.fails(lambda text: text and text.isascii() and text.isprintable()):
        yield Problem(("kubeconfigPostback", "token"), "does not fit in a header.", "Give one line of ASCII")


def _contents(secret: secrets.SecretPlan) -> Iterator[Problem]:
    data, groups = (*secret.path, "data"), table("plan/secret_types").get(secret.type, [])
    if missing := [" or ".join(group) for group in groups if secret.data.keys().isdisjoint(group)]:
        yield DependentProblem(data, f"lacks {', '.join(missing)}.", "Add it")
    elif secret.type.startswith("kubernetes.io/docker"):
        value = secret.data[key := groups[0][0]]
        if not isinstance(value, str | Secret) or Secret.of(value).fails(_is_json_map):
            yield Problem((*data, key), "is not JSON.", 'Give the text of a Docker config: {"auths": {...}}')


def _is_json_map(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False

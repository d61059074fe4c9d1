"""The rule first-install: the repository builds, but an empty cluster cannot apply it."""

import base64
import difflib
from collections.abc import Iterator

from sovereign.fluxcheck.contents import ENTRY, HELM, ClusterContents, Doc, Hit
from sovereign.fluxcheck.creators import Creators
from sovereign.fluxcheck.install import Creator, Install, Need
from sovereign.fluxcheck.manifests import dig, select, table, text
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.needs import CUSTOM_KIND, Needs
from sovereign.fluxcheck.placeholders import is_unknown
from sovereign.fluxcheck.rules.dependency import secret_advice
from sovereign.fluxcheck.sources import BOOTSTRAP

RULE = "first-install"

# `flux build` takes the `sops` field out of a Secret, and puts this in the place of each encrypted value.
_MASKS = ("**SOPS**", base64.b64encode(b"**SOPS**").decode())


def unmet_needs(cluster: ClusterContents) -> Iterator[Hit]:
    creators = Creators(cluster)
    finder = Needs(cluster, creators)
    needs = list(finder)
    install = Install(cluster, needs)
    deadlocks = set(install.deadlocks())
    doubted = set()
    for need in needs:
        if cluster.stackless and need.name == BOOTSTRAP:
            continue
        timely = (each for each in need.creators if not install.follows(each.step, need.waiter))
        if need in deadlocks or not need.creators:
            yield _unmet(cluster, creators, need)
        elif any(
            each.certainty == "sure" and not install.follows(each.step, need.waiter) for each in need.creators
        ):
            continue
        elif (key := (need.kind, need.namespace, need.name)) not in doubted and (guess := next(timely, None)):
            doubted.add(key)
            yield _uncertain(cluster, creators, need, guess)
    yield from _without_namespace(cluster, finder)


def _unmet(cluster: ClusterContents, creators: Creators, need: Need) -> Hit:
    severity: Severity = "error"
    message, fix = f"nothing creates {_wanted(need)}", _advice(cluster, creators, need)
    # Charts are the usual source of CRDs. For other objects, a chart that comes too late is a poor guess.
    late = next(
        (each for each in need.creators if each.certainty == "sure" or need.kind == CUSTOM_KIND), None
    )
    if late and late.doc:
        source = late.doc.unit.doc if late.doc.kind == need.kind and late.doc.unit else late.doc
        message = f"{need.waiter} needs {_wanted(need)} first, but "
        if source is need.waiter:
            message += "it is one of that Kustomization's own objects"
        else:
            verb = "creates" if late.certainty == "sure" else "may create"
            message += f"{source}, which {verb} it, has to wait for that"
        moved = "the objects that use it into a later" if need.kind == CUSTOM_KIND else "it into an earlier"
        fix = f"Move {moved} Kustomization, and make the later one depend on the earlier one."
    if cluster.stackless:
        # People apply such objects by hand before Flux starts, and often keep them in the repository too.
        kept = (late and late.certainty == "sure") or cluster.tree.search(need.kind, need.name)
        severity = "unknown" if kept or "decryption" in need.field else "warning"
        message += ", unless it is made before Flux starts"
    return Hit(RULE, severity, need.doc, message, fix, need.field)


def _uncertain(cluster: ClusterContents, creators: Creators, need: Need, guess: Creator) -> Hit:
    fix = _advice(cluster, creators, need)
    if guess.certainty == "possible":
        message = f"nothing creates {_wanted(need)}, unless a chart has it among its templates"
        return Hit(RULE, "warning", need.doc, message, fix, need.field)
    maker = "a chart, an operator or an unread source" if need.kind == CUSTOM_KIND else guess.doc
    maker = maker or "a manifest that the servers apply at boot"
    message = f"nothing creates {_wanted(need)} in time, unless {maker} does"
    return Hit(RULE, "unknown", need.doc, message, fix, need.field)


def _wanted(need: Need) -> str:
    if need.kind == CUSTOM_KIND:
        return f"a CRD of {need.name}"
    return "/".join(filter(None, (need.kind, need.namespace, need.name)))


def _advice(cluster: ClusterContents, creators: Creators, need: Need) -> str:
    if need.kind == CUSTOM_KIND:
        return "Install its CRDs in an earlier Kustomization, or correct the apiVersion and the kind."
    others = [doc.name for doc in cluster.every("", need.kind) if doc.namespace == need.namespace]
    others = [name for name in others if name != need.name]
    if need.kind == "Namespace":
        fix = "Add the Namespace to the repository"
        fix += ", or set install.createNamespace." if need.field == ("spec", "targetNamespace") else "."
    elif twin := next(
        (d for d in creators.named(need.kind, need.name) if d.namespace != need.namespace), None
    ):
        return (
            f"There is {twin}, but Flux looks only in the namespace of the {need.waiter.kind}. "
            f"Add a {need.kind} of that name in {need.namespace}."
        )
    elif hashed := next((name for name in others if name[:-11] == need.name), None):
        return (
            f"Kustomize renamed it to {hashed}. Set disableNameSuffixHash: true in its generator's options."
        )
    elif need.kind == "ConfigMap":
        fix = f"Have an earlier Kustomization apply a ConfigMap of that name in {need.namespace}."
    else:
        fix = secret_advice(cluster, may_be_committed="decryption" not in need.field)
    near = difflib.get_close_matches(need.name, others, 1, 0.8)
    return f"Did you mean {near[0]}? {fix}" if near else fix


def _without_namespace(cluster: ClusterContents, needs: Needs) -> Iterator[Hit]:
    for doc in cluster.docs:
        # The real Kustomization of the entry is not known, and it may have a targetNamespace.
        known = doc.applied and doc.unit and doc.unit.doc.name != ENTRY
        if known and not doc.namespace and needs.is_namespaced(doc):
            message = "it has no namespace, and Flux does not fall back to `default`"
            fix = "Set metadata.namespace, or targetNamespace in the Kustomization that applies it."
            yield Hit(RULE, "error", doc, message, fix, ("metadata",))


def values_keys(cluster: ClusterContents) -> Iterator[Hit]:
    for doc in cluster.every(HELM, "HelmRelease"):
        for at, reference in select(doc.body, "spec.valuesFrom.*") if doc.applied else ():
            holder = cluster.get("", text(reference, "kind"), doc.namespace, text(reference, "name"))
            if not holder or dig(reference, "optional"):
                continue
            keys = [*table(holder.body, "data"), *table(holder.body, "stringData")]
            key = text(reference, "valuesKey") or "values.yaml"
            # Something else fills in a holder that is empty.
            if keys and key not in keys and not is_unknown(key, keys):
                fix = f"Set valuesKey to one that it has: {', '.join(map(str, keys))}."
                yield Hit(RULE, "error", doc, f"{holder} has no key {key}", fix, at)


def decryption(cluster: ClusterContents) -> Iterator[Hit]:
    for unit in cluster.units:
        if unit.doc.name == ENTRY or unit.doc.spec.get("decryption"):
            continue
        for doc in (doc for doc in unit.docs if doc.applied and _is_encrypted(doc)):
            message = f"it is encrypted with SOPS, and {unit.doc} has no decryption"
            fix = "Add spec.decryption with provider: sops and a secretRef. A child does not inherit it."
            if not cluster.stackless and not unit.doc.unit:
                fix = "Set sovereign:gitops.sopsAgeKey."
            elif key := cluster.get("", "Secret", unit.doc.namespace, "sovereign-sops"):
                fix += f" The Sovereign's key is in the Secret {key.name}."
            # With no stack file, the controller's flags and the cluster's webhooks cannot be seen.
            severity: Severity = "warning" if cluster.stackless else "error"
            if any("sops-age-secret" in value for each in cluster.docs for _, value in each.strings):
                severity = "unknown"
            yield Hit(RULE, severity, doc, message, fix)


def _is_encrypted(doc: Doc) -> bool:
    values = [*table(doc.body, "data").values(), *table(doc.body, "stringData").values()]
    return "mac" in table(doc.body, "sops") or (doc.kind == "Secret" and any(v in _MASKS for v in values))

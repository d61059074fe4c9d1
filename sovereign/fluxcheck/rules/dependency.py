"""The rules build, dependency and dead-overlay: what Flux needs but cannot find, and files it never reads."""

import graphlib
import posixpath
from collections.abc import Iterator

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import HELM, SOURCE, ClusterContents, Doc, Hit
from sovereign.fluxcheck.creators import is_copied, ordered_secret
from sovereign.fluxcheck.manifests import items, mappings, select, text
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import is_unknown
from sovereign.fluxcheck.sources import BOOTSTRAP
from sovereign.fluxcheck.tree import clamp, is_yaml


def builds(cluster: ClusterContents) -> Iterator[Hit]:
    for unit in cluster.units:
        if not unit.built:
            source = unit.doc.source_ref
            message = (
                f"not built: its files, from {text(source, 'kind')}/{text(source, 'name')}, are not known"
            )
            fix = "Check that source on its own, with --repo and --path."
            yield Hit("build", "unknown", unit.doc, message, fix, ("spec", "sourceRef"))
            continue
        for file, reference in unit.built.left_out:
            # A URL may carry a token.
            address = reference.rpartition("@")[2].partition("?")[0]
            message, fix = f"{address} is left out: nothing is fetched", "Vendor it to have it checked."
            yield Hit("build", "unknown", unit.doc, message, fix, needle=reference, file=file)
        if failure := unit.built.failure:
            # A patch may be aimed at something in the base that was left out.
            severity: Severity = "unknown" if unit.built.left_out and failure.rule == "build" else "error"
            fix = "Correct the path, or add what it names."
            if failure.rule == "build":
                fix = f"Mend the manifests under {text(unit.doc.spec, 'path') or './'}."
            at = ("spec", "path")
            place = failure.needle, failure.file, failure.line
            yield Hit(failure.rule, severity, unit.doc, str(failure), fix, at, *place)


def depends_on(cluster: ClusterContents) -> Iterator[Hit]:
    for doc in cluster.reconciled():
        for at, reference in select(doc.body, "spec.dependsOn.*"):
            namespace, name = doc.target(reference)
            if cluster.get(doc.group, doc.kind, namespace, name) or _is_bootstrap(cluster, doc.kind, name):
                continue
            twin = next((each for each in cluster.every(doc.group, doc.kind) if each.name == name), None)
            fix = f"Add namespace: {twin.namespace}." if twin else "Correct the name, or remove the entry."
            message = f"dependsOn names {doc.kind}/{namespace}/{name}, which nothing applies"
            unseen = not twin and (
                cluster.unseen(namespace, name) or cluster.generator or _is_above(cluster, name)
            )
            severity: Severity = "unknown" if unseen or is_unknown(name) else "error"
            yield Hit("dependency", severity, doc, message, fix, at)


def cycles(cluster: ClusterContents) -> Iterator[Hit]:
    graph = {doc: cluster.dependencies(doc) for doc in cluster.reconciled()}
    for doc in graph:
        # An object starts only after the Kustomization that applies it has started. A parent that waits is
        # ready only after its children are.
        parent = doc.unit.doc if doc.unit else None
        if parent and parent in graph and parent.spec.get("wait") and str(parent) != str(doc):
            graph[parent].append(doc)
    while cycle := _cycle(graph):
        first = next(doc for doc in cycle if items(doc.spec, "dependsOn"))
        message = "these wait for each other: " + " -> ".join(doc.name for doc in cycle)
        fix = "Remove one dependsOn, or `wait: true` from a Kustomization that its own objects depend on."
        yield Hit("dependency", "error", first, message, fix, ("spec", "dependsOn"))
        graph[cycle[0]] = [doc for doc in graph[cycle[0]] if doc is not cycle[1]]


def sources(cluster: ClusterContents) -> Iterator[Hit]:
    built = {unit.doc for unit in cluster.units if unit.built}
    patterns = tables.names("source_references")
    unknown = set()
    for doc in cluster.reconciled():
        for at, reference in (found for pattern in patterns for found in select(doc.body, pattern)):
            kind, (namespace, name) = text(reference, "kind"), doc.target(reference)
            if doc in built or cluster.source(doc, reference) or _is_bootstrap(cluster, kind, name):
                continue
            if (kind, namespace, name) in unknown:
                continue
            # An object that is defined outside the entry path may be applied by the entry's parent.
            outside = cluster.stackless and cluster.tree.search(kind, name)
            gap = any(
                doc.target(each.source_ref) != (namespace, name) or each in built
                for each in cluster.unseen(namespace, name)
            )
            unseen = outside or gap or cluster.generator or kind == "ExternalArtifact" or is_unknown(name)
            message = f"its source, {kind}/{namespace}/{name}, is applied by nothing"
            fix = "Add the source, or correct its kind, name and namespace."
            yield Hit("dependency", "unknown" if unseen else "error", doc, message, fix, at)
            if unseen:
                unknown.add((kind, namespace, name))


def source_secrets(cluster: ClusterContents) -> Iterator[Hit]:
    needed: dict[tuple[str, str, str], list[Doc]] = {}
    for doc in cluster.docs:
        for pattern in tables.names("source_secret_references") if doc.group == SOURCE else ():
            if name := text(doc.spec, *pattern.split("."), "name"):
                needed.setdefault(("Secret", doc.namespace, name), []).append(doc)
    for (kind, namespace, name), users in needed.items():
        if cluster.get("", kind, namespace, name) or _is_bootstrap(cluster, kind, name):
            continue
        if any(doc.namespace == namespace and ordered_secret(doc) == name for doc in cluster.docs):
            continue
        others = f" and {len(users) - 1} more need" if users[1:] else " needs"
        message = f"it{others} {kind}/{namespace}/{name}, which nothing provides"
        # Without a stack file, the check cannot see Secrets that are made by hand before Flux starts.
        severity: Severity = "warning" if cluster.stackless else "error"
        if maker := _secret_maker(cluster, namespace, name, users):
            severity, message = "unknown", f"{message}, unless {maker} does"
        yield Hit("dependency", severity, users[0], message, secret_advice(cluster), ("spec",), name)


def secret_advice(cluster: ClusterContents, may_be_committed: bool = True) -> str:
    fix = "Create it before Flux starts" if cluster.stackless else "Add it to sovereign:secrets"
    return f"{fix}, or commit it encrypted." if may_be_committed else f"{fix}."


def cilium_release(cluster: ClusterContents) -> Iterator[Hit]:
    if not cluster.inputs.meshed or not cluster.inputs.cilium_release:
        return
    namespace, name = cluster.inputs.cilium_release
    release = cluster.get(HELM, "HelmRelease", namespace, name)
    lost = "so the patch that gives Cilium its mesh reaches nothing"
    if not release or (release.unit and release.unit.doc.unit):
        unseen = not release and any(not doc.unit for doc in cluster.unseen(namespace, name))
        message = f"HelmRelease/{namespace}/{name} is in none of the Sovereign's own Kustomizations, {lost}"
        fix = "Correct sovereign:cilium.helmRelease, or move the release under sovereign:gitops.path."
        yield Hit("dependency", "unknown" if unseen else "error", release, message, fix)
        return
    given = (cluster.get("", "Secret", *release.target(each)) for each in items(release.spec, "valuesFrom"))
    if not any(secret and not secret.unit for secret in given):
        message = f"it gets its name only after patches are applied, {lost}"
        fix = f"Write name: {name} in its own metadata, with no prefix, suffix or variable."
        yield Hit("dependency", "error", release, message, fix, ("metadata",))


def dead_overlay(cluster: ClusterContents) -> Iterator[Hit]:
    if not cluster.inputs.fqdn:
        return
    overlay = f"clusters/{cluster.inputs.fqdn}"
    units = cluster.units + cluster.argo
    read = {path for unit in units if unit.built for path in unit.built.read}
    charts = tuple(release.local_chart + "/" for release in cluster.releases)
    # A build that failed halfway might have read these files later.
    broken = any(unit.built and unit.built.failure and unit.built.read for unit in cluster.units)
    for path in cluster.tree.under(cluster.tree.resolve(overlay)):
        if path in read or not is_yaml(path) or path.startswith(charts):
            continue
        bodies = [body for body in mappings(cluster.tree.read(path)) if "kind" in body]
        if bodies or posixpath.basename(path).startswith("kustomization."):
            yield Hit(
                "dead-overlay",
                "unknown" if broken else "error",
                Doc(bodies[0], path) if bodies else None,
                "no Kustomization reads this file, so changing it changes nothing",
                "Move what differs into variables and delete it, or have a Kustomization read it.",
                file="" if bodies else path,
            )


def _is_above(cluster: ClusterContents, name: str) -> bool:
    """Whether a Kustomization of that name applies a folder that holds the entry."""
    entry = f"{clamp(cluster.inputs.entry or '')}/"
    written = cluster.tree.search("Kustomization", name) if cluster.stackless else []
    return any(f"/{entry}".startswith(f"/{Doc(body).path}/") for _, body in written)


def _cycle(graph: dict[Doc, list[Doc]]) -> list[Doc]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _is_bootstrap(cluster: ClusterContents, kind: str, name: str) -> bool:
    return cluster.stackless and name == BOOTSTRAP and kind != "HelmRelease"


def _secret_maker(cluster: ClusterContents, namespace: str, name: str, users: list[Doc]) -> Doc | None:
    if is_unknown(name):
        return users[0]
    for doc in cluster.every("", "Secret") + cluster.every("", "ConfigMap"):
        if doc.name == name and is_copied(doc):
            return doc
    for doc in cluster.docs:
        operator = doc.unit and "." in doc.group and not doc.group.endswith((".fluxcd.io", ".k8s.io"))
        if operator and doc.namespace in ("", namespace) and any(value == name for _, value in doc.strings):
            return doc
    # A chart that needs the Secret to be fetched cannot be the one that creates it.
    for release in cluster.releases:
        if release.namespace == namespace and release.source not in users:
            return release.doc
    gaps = cluster.unseen(namespace, name)
    return next((doc for doc in gaps if {doc, cluster.source(doc, doc.source_ref)}.isdisjoint(users)), None)

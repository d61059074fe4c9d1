"""Follows Kustomizations as each cluster's Flux will.

Clusters advance together, so that they share builds.
"""

import json
import posixpath
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

from sovereign.errors import InputError
from sovereign.fluxcheck import flux, limits, tables
from sovereign.fluxcheck.contents import ARGO, ENTRY, KUSTOMIZE, ClusterContents, Doc, Unit
from sovereign.fluxcheck.given import GivenVariables
from sovereign.fluxcheck.manifests import dig, items, table, text
from sovereign.fluxcheck.model import ClusterInputs
from sovereign.fluxcheck.placeholders import Substitution, filled, is_unknown, results_of, shown, slots
from sovereign.fluxcheck.scopes import all_sources, scope
from sovereign.fluxcheck.sources import BOOTSTRAP, Sources
from sovereign.fluxcheck.staging import Unbuildable
from sovereign.fluxcheck.tree import Tree, clamp
from sovereign.merging import merge


@dataclass
class _Progress:
    cluster: ClusterContents
    unbuilt: list[Unit] = field(default_factory=list)
    unfilled: list[Unit] = field(default_factory=list)
    followed: set[tuple[str, str]] = field(default_factory=set)

    def add(self, doc: Doc) -> None:
        self.cluster.add(doc)
        if _is_kustomization(doc) and (doc.namespace, doc.name) not in self.followed:
            self.followed.add((doc.namespace, doc.name))
            _refuse_endless(doc, len(self.followed))
            self.unbuilt.append(Unit(doc))


class Walk:
    def __init__(self, repository: Tree, pool: Executor, given: GivenVariables) -> None:
        self._given = given
        self._sources = Sources(repository)
        self._pool = pool
        self._builds: dict[tuple[Tree, str], Future[flux.Built]] = {}

    def contents(self, clusters: Sequence[ClusterInputs]) -> list[ClusterContents]:
        every = [self._start(inputs) for inputs in clusters]
        while any(progress.unbuilt or progress.unfilled for progress in every):
            self._build([(progress, unit) for progress in every for unit in self._buildable(progress)])
            self._fill([(progress, unit) for progress in every for unit in self._fillable(progress)])
        for progress in every:
            self._follow_applications(progress.cluster)
        return [progress.cluster for progress in every]

    def _start(self, inputs: ClusterInputs) -> _Progress:
        progress = _Progress(ClusterContents(inputs, self._sources.repository))
        for body in inputs.objects if inputs.entry is None else [self._entry(inputs, inputs.entry)]:
            progress.add(Doc(dict(body)))
        return progress

    def _entry(self, inputs: ClusterInputs, path: str) -> dict[str, Any]:
        """Return the Kustomization that applies the entry path: the repository's own, or a default one."""
        tree = self._sources.artifact()
        if tree.resolve(clamp(path)) not in tree.folders or ".." in posixpath.normpath(path).split("/"):
            raise InputError(f"--path {path}: {tree.root} has no such folder. Give it relative to --repo.")
        source = {"kind": "GitRepository", "name": BOOTSTRAP, "namespace": BOOTSTRAP}
        entry: dict[str, Any] = {
            "apiVersion": f"{KUSTOMIZE}/v1",
            "kind": "Kustomization",
            "metadata": {"name": ENTRY, "namespace": BOOTSTRAP},
            "spec": {"path": path, "sourceRef": source},
        }
        for _, body in self._submit(tree, entry["spec"]).result().objects:
            if _is_kustomization(Doc(body)) and clamp(text(body, "spec", "path")) == clamp(path):
                same_source = dig(body, "spec", "sourceRef", "kind") == "GitRepository"
                entry = body if same_source and clamp(path) else entry
        if entry["metadata"]["name"] != ENTRY and not dig(entry, "spec", "postBuild"):
            return entry
        over = {"spec": {"postBuild": {"substitute": dict(inputs.variables)}}}
        return merge(entry, over)

    def _submit(self, tree: Tree, spec: dict[str, Any]) -> Future[flux.Built]:
        shaping = {key: spec[key] for key in tables.names("shaping_fields") if key in spec}
        key = tree, json.dumps(shaping | {"path": clamp(text(spec, "path"))}, sort_keys=True)
        if key not in self._builds:
            self._builds[key] = self._pool.submit(flux.build, tree, shaping)
        return self._builds[key]

    def _buildable(self, progress: _Progress) -> list[Unit]:
        ready = [unit for unit in progress.unbuilt if self._sources.settled(progress.cluster, unit.doc)]
        if not ready and not progress.unfilled:
            ready = progress.unbuilt
        progress.unbuilt = _without(progress.unbuilt, ready)
        return ready

    def _build(self, work: list[tuple[_Progress, Unit]]) -> None:
        running = []
        for progress, unit in work:
            tree = self._sources.tree(progress.cluster, unit.doc, unit.doc.source_ref)
            if tree and not is_unknown(unit.doc.spec.get("path"), unit.doc.spec.get("components")):
                running.append((unit, tree, self._submit(tree, unit.doc.spec)))
        for unit, tree, build in running:
            unit.built = build.result()
            unit.docs = [Doc(body, file, unit) for file, body in unit.built.objects]
            self._start_early(tree, unit)
        for progress, unit in work:
            progress.cluster.units.append(unit)
            progress.unfilled.append(unit)
            if not unit.complete:
                progress.cluster.gaps.append(unit)

    def _start_early(self, tree: Tree, parent: Unit) -> None:
        """Start the builds of child Kustomizations that use no variable in their build settings.

        They need not wait for the parent's substitution.
        """
        source = text(parent.doc.spec, "sourceRef", "name")
        for child in filter(_is_kustomization, parent.docs):
            shaped = any("$" in str(child.spec.get(key)) for key in tables.names("shaping_fields"))
            room = len(self._builds) < limits.KUSTOMIZATIONS
            if room and not shaped and text(child.spec, "sourceRef", "name") == source:
                self._submit(tree, child.spec)

    def _fillable(self, progress: _Progress) -> list[Unit]:
        """Return the Kustomizations to substitute next.

        These are the ones whose variable sources all exist. If there are none, they are the ones that may
        create the missing sources.
        """
        missing = {
            unit: {
                each
                for each in all_sources(progress.cluster, unit.doc, self._given)
                if not progress.cluster.get("", *each)
            }
            for unit in progress.unfilled
        }
        wanted = set().union(*missing.values())
        ready = (
            [unit for unit in missing if not missing[unit]]
            or [u for u in missing if any((doc.kind, doc.namespace, doc.name) in wanted for doc in u.docs)]
            or [unit for unit in missing if any(map(_is_kustomization, unit.docs))]
            or progress.unfilled
        )
        progress.unfilled = _without(progress.unfilled, ready)
        return ready

    def _fill(self, work: list[tuple[_Progress, Unit]]) -> None:
        for progress, unit in work:
            unit.scope = scope(progress.cluster, unit.doc, unit.docs, self._given)
            for doc in unit.docs:
                doc.slots = [(slot, slot.source) for slot in slots(doc.body)]
        results = results_of(
            unit.scope.substitution(slot)
            for _, unit in work
            if unit.scope.active
            for doc in unit.docs
            for slot, _ in doc.slots
        )
        _try_secrets([unit for _, unit in work if unit.scope.secrets])
        for progress, unit in work:
            if unit.scope.active:
                unit.docs = [_filled(unit, doc, results) if doc.slots else doc for doc in unit.docs]
            for doc in unit.docs:
                progress.add(doc)

    def _follow_applications(self, cluster: ClusterContents) -> None:
        """Argo CD's folders are built too, for the rules about how it applies them."""
        tree = self._sources.artifact()
        running = []
        for doc in cluster.every(ARGO, "Application"):
            for source in items(doc.spec, "sources") or [table(doc.spec, "source")]:
                folder = clamp(text(source, "path"))
                ours = cluster.stackless or self._sources.is_this_repository(cluster, text(source, "repoURL"))
                here = text(source, "path") and folder in tree.folders
                if ours and here and posixpath.join(folder, "Chart.yaml") not in tree.files:
                    running.append((doc, source, folder, self._submit(tree, {"path": folder})))
                elif not text(source, "ref"):
                    cluster.argo.append(Unit(doc))
        for doc, source, folder, build in running:
            unit = Unit(doc, build.result())
            deep = tree.kustomization(folder) or dig(source, "directory", "recurse")
            objects = build.result().objects
            unit.docs = [
                Doc(body, at, unit) for at, body in objects if deep or posixpath.dirname(at) == folder
            ]
            cluster.argo.append(unit)


def _refuse_endless(doc: Doc, count: int) -> None:
    above, parent = [], doc.unit
    while parent:
        above.append((parent.doc.file, parent.doc.spec.get("path")))
        parent = parent.doc.unit
    if above.count((doc.file, doc.spec.get("path"))) > limits.SELF_APPLICATIONS:
        cause = "it applies its own file again and again, each time under a new name"
        fix = "Point its path at another folder, or give it a name with no variable."
    elif len(above) > limits.KUSTOMIZATION_LEVELS:
        cause = f"Kustomizations are nested more than {limits.KUSTOMIZATION_LEVELS} levels deep"
        fix = "Apply it from a Kustomization nearer the top."
    elif count > limits.KUSTOMIZATIONS:
        cause, fix = limits.TOO_MANY, "Check one part at a time, with --repo and --path."
    else:
        return
    raise InputError(f"{doc.file}: {shown(str(doc))[:200]} is past a limit of the check: {cause}.\n  {fix}")


def _try_secrets(units: list[Unit]) -> None:
    """Substitute once more, with the real values of secret variables. The objects keep their stand-ins."""
    asked = [
        (unit.scope, slot, substitution)
        for unit in units
        for doc in unit.docs
        for slot, _ in doc.slots
        if (substitution := unit.scope.real_substitution(slot))
    ]
    results = results_of((substitution for _, _, substitution in asked), secret=True)
    for variables, slot, substitution in asked:
        variables.real_results[slot] = results[substitution]


def _filled(unit: Unit, doc: Doc, known: dict[Substitution, Any]) -> Doc:
    results = [(slot, known[unit.scope.substitution(slot)]) for slot, _ in doc.slots]
    body = doc.body
    for slot, result in results:
        if not isinstance(result, Unbuildable):
            body = filled(body, slot.field, slot.place, result)
    return Doc(body, doc.file, unit, results)


def _is_kustomization(doc: Doc) -> bool:
    return (doc.group, doc.kind) == (KUSTOMIZE, "Kustomization")


def _without(units: list[Unit], taken: Iterable[Unit]) -> list[Unit]:
    gone = set(taken)
    return [unit for unit in units if unit not in gone]

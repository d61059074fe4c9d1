"""The objects that one cluster will hold, and the charts and operators that may create more."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, TypeVar

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.flux import Built
from sovereign.fluxcheck.manifests import Field, dig, items, mappings, strings, table, text
from sovereign.fluxcheck.model import ClusterInputs, Severity
from sovereign.fluxcheck.placeholders import Scope, Slot, is_unknown
from sovereign.fluxcheck.tree import Tree, clamp, is_yaml
from sovereign.merging import merge

KUSTOMIZE = "kustomize.toolkit.fluxcd.io"
HELM = "helm.toolkit.fluxcd.io"
SOURCE = "source.toolkit.fluxcd.io"
ARGO = "argoproj.io"
GATEWAY = "gateway.networking.k8s.io"
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
VERSION_LABEL = ("metadata", "labels", "app.kubernetes.io/version")
# The name of the default entry Kustomization, which is used when the repository has none.
ENTRY = "(entry)"

_Node = TypeVar("_Node")


@dataclass(eq=False)
class Doc:
    """One Kubernetes object, after substitution."""

    body: dict[str, Any]
    file: str = ""
    unit: "Unit | None" = None
    """The unit that applies the object. It is None for an object that the Sovereign applies itself."""
    slots: list[tuple[Slot, Any]] = field(default_factory=list)
    """Each string that has a placeholder, with its value after substitution."""

    def __post_init__(self) -> None:
        self.group = text(self.body, "apiVersion").rpartition("/")[0]
        self.kind = text(self.body, "kind")
        self.namespace = text(self.body, "metadata", "namespace")
        self.name = text(self.body, "metadata", "name")
        self.spec = table(self.body, "spec")
        self.annotations = table(self.body, "metadata", "annotations")

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))

    @cached_property
    def strings(self) -> list[tuple[Field, str]]:
        return strings(self.body)

    @property
    def path(self) -> str:
        """The folder that a Flux Kustomization applies."""
        return clamp(text(self.spec, "path"))

    @property
    def source_ref(self) -> Any:
        return self.spec.get("sourceRef")

    @property
    def applied(self) -> bool:
        """Whether Flux sends this object of the repository to this cluster."""
        skipped = self._policy("ssa") == "ignore" or self._policy("reconcile") == "disabled"
        return self.unit is not None and self.unit.applies_here and not skipped

    @property
    def shared(self) -> bool:
        """Whether the object tells Flux that something else manages it too."""
        return self._policy("ssa") in ("merge", "ifnotpresent")

    def _policy(self, name: str) -> str:
        return text(self.annotations, f"{KUSTOMIZE}/{name}").lower()

    def as_written(self, at: Field) -> str:
        """The text of a field before substitution."""
        return next((slot.source for slot, _ in self.slots if slot.field == at), text(self.body, *at))

    def target(self, reference: Any) -> tuple[str, str]:
        """The namespace and name that a reference in this object points at."""
        return text(reference, "namespace") or self.namespace, text(reference, "name")


@dataclass(eq=False)
class Unit:
    """A Flux Kustomization, or an Argo CD Application's folder, and what it applies."""

    doc: Doc
    built: Built | None = None
    """None when its source is not this repository."""
    scope: Scope = field(default_factory=lambda: Scope({}))
    docs: list[Doc] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return self.built is not None and not self.built.failure and not self.built.left_out

    @cached_property
    def applies_here(self) -> bool:
        """False if it is suspended or aimed at another cluster, or if one of its parents is."""
        elsewhere = self.doc.spec.get("suspend") or self.doc.spec.get("kubeConfig")
        return not elsewhere and (self.doc.unit is None or self.doc.unit.applies_here)


@dataclass(frozen=True)
class Hit:
    """What a rule found. It becomes a `CheckFinding` once its line and its regions are known."""

    rule: str
    severity: Severity
    doc: Doc | None
    message: str
    fix: str
    field: Field = ()
    needle: str = ""
    """Text on the line to point at."""
    file: str = ""
    """Where to look, if not in the object's own file."""
    line: int = 0
    only_if_quoted: bool = False
    cause: str = ""
    """Set it to group hits that have one cause but different words."""


@dataclass(frozen=True)
class Release:
    """A Helm chart that something installs. The check does not render its templates."""

    doc: Doc
    chart: str
    version: str
    namespace: str
    values: dict[str, Any]
    values_known: bool
    version_at: tuple[Doc, Field]
    source: Doc | None = None

    @property
    def local_chart(self) -> str:
        """The chart's folder, if it comes from a Git repository."""
        chart = table(self.doc.spec, "chart", "spec")
        return clamp(text(chart, "chart")) if text(chart, "sourceRef", "kind") == "GitRepository" else ""

    @cached_property
    def strings(self) -> list[tuple[Field, str]]:
        return strings(self.values)

    def values_of(self, chart: str) -> dict[str, Any]:
        """The values that reach a chart, which may be wrapped in an umbrella chart."""
        return self.values if self.chart == chart else table(self.values, chart)


@dataclass(eq=False)
class ClusterContents:
    inputs: ClusterInputs
    tree: Tree
    units: list[Unit] = field(default_factory=list)
    docs: list[Doc] = field(default_factory=list)
    gaps: list[Unit] = field(default_factory=list)
    """The Kustomizations that could not be read in full."""
    argo: list[Unit] = field(default_factory=list)
    _kinds: dict[tuple[str, str], dict[tuple[str, str], Doc]] = field(default_factory=dict)

    @property
    def stackless(self) -> bool:
        return self.inputs.entry is not None

    def add(self, doc: Doc) -> None:
        self.docs.append(doc)
        self._kinds.setdefault((doc.group, doc.kind), {}).setdefault((doc.namespace, doc.name), doc)

    def every(self, group: str, kind: str) -> list[Doc]:
        return list(self._kinds.get((group, kind), {}).values())

    def get(self, group: str, kind: str, namespace: str, name: str) -> Doc | None:
        return self._kinds.get((group, kind), {}).get((namespace, name))

    def reconciled(self) -> list[Doc]:
        """The objects that Flux applies in the order of their `dependsOn`."""
        return self.every(KUSTOMIZE, "Kustomization") + self.every(HELM, "HelmRelease")

    def slots(self, substituted: bool = True) -> Iterator[tuple[Unit, Doc, Slot, Any]]:
        """Yield each slot with its result, from the Kustomizations with variables or from those without."""
        for unit in self.units:
            if unit.scope.active == substituted:
                yield from ((unit, doc, slot, result) for doc in unit.docs for slot, result in doc.slots)

    def source(self, doc: Doc, reference: Any) -> Doc | None:
        return self.get(SOURCE, text(reference, "kind"), *doc.target(reference))

    def unseen(self, namespace: str, name: str) -> list[Doc]:
        """The Kustomizations that could not be read in full, and may apply an object of that name."""
        return [
            unit.doc
            for unit in self.gaps
            if (not namespace or text(unit.doc.spec, "targetNamespace") in ("", namespace))
            and self._may_hold(unit, name)
        ]

    def _may_hold(self, unit: Unit, name: str) -> bool:
        if not unit.built:
            # A Kustomization whose source does not exist applies nothing.
            return self.stackless or self.source(unit.doc, unit.doc.source_ref) is not None
        if unit.built.left_out:
            return True
        # A Kustomization that fails to build counts only if its files could hold the object. Otherwise one
        # failure would weaken the rules for all the others.
        files = {*unit.built.read, *self.tree.under(unit.doc.path)}
        telling = (name.encode(), b"kind: HelmRelease", KUSTOMIZE.encode())
        return any(word in self.tree.read(path) for path in files if is_yaml(path) for word in telling)

    def maker(self, namespace: str, name: str) -> Doc | None:
        """Return the chart, custom resource or unread Kustomization that most likely creates the object."""
        makers = self._makers.get(namespace) or self._makers.get("") or self.unseen(namespace, name)
        return max(makers, key=lambda doc: SequenceMatcher(None, doc.name, name).ratio(), default=None)

    @cached_property
    def definitions(self) -> dict[tuple[str, str], list[Doc]]:
        """Map a group and a kind to its CustomResourceDefinitions."""
        found: dict[tuple[str, str], list[Doc]] = {}
        for doc in self.docs:
            if (doc.group, doc.kind) == CRD:
                found.setdefault((text(doc.spec, "group"), text(doc.spec, "names", "kind")), []).append(doc)
        return found

    @cached_property
    def generator(self) -> Doc | None:
        """Return something that may create Flux's own objects: a ResourceSet, or a chart kept in Git."""
        charts = (each.doc for each in self.releases if each.local_chart and self._may_generate(each))
        return next(iter(self.every("fluxcd.controlplane.io", "ResourceSet")), None) or next(charts, None)

    def _may_generate(self, release: Release) -> bool:
        files = list(self.tree.under(self.tree.resolve(release.local_chart)))
        passed_on = any(".fluxcd.io/" in value for _, value in release.strings)
        return not files or passed_on or any(b".fluxcd.io/" in self.tree.read(path) for path in files)

    @cached_property
    def operated(self) -> list[Doc]:
        """Objects that an operator turns into other objects."""
        charts = {release.doc for release in self.releases}
        applied = (doc for doc in self.docs if doc.unit and doc not in charts)
        groups, kinds = tables.pattern("inert_groups"), tables.names("inert_kinds")
        return [doc for doc in applied if not groups.fullmatch(doc.group) and doc.kind not in kinds]

    @cached_property
    def named_in_values(self) -> dict[str, Doc]:
        """Map each `name` in a chart's values to its release. A chart may give that name to an object."""
        return {value: each.doc for each in self.releases for at, value in each.strings if at[-1] == "name"}

    @cached_property
    def _makers(self) -> dict[str, list[Doc]]:
        makers = [(release.namespace, release.doc) for release in self.releases]
        for doc in self.operated + self.every(GATEWAY, "Gateway"):
            if doc.namespace:
                makers.append((doc.namespace, doc))
            # A cluster-wide object acts only in the namespaces that its fields name.
            makers += [(value, doc) for at, value in doc.strings if str(at[-1]).lower().endswith("namespace")]
        for release in self.releases:
            for at, value in release.strings:
                if value and re.search("namespace(override)?$", str(at[-1]).lower()):
                    makers.append((value, release.doc))
        by_namespace: dict[str, list[Doc]] = {}
        for namespace, doc in dict.fromkeys(makers):
            by_namespace.setdefault("" if is_unknown(namespace) else namespace, []).append(doc)
        return by_namespace

    @cached_property
    def releases(self) -> list[Release]:
        return [release for release in self.all_releases() if release.doc.unit]

    def all_releases(self) -> Iterator[Release]:
        """These include the Sovereign's own."""
        for doc in self.every(HELM, "HelmRelease"):
            values, known = self._values(doc)
            namespace = text(doc.spec, "targetNamespace") or doc.namespace
            source = self.source(doc, doc.spec.get("chartRef") or dig(doc.spec, "chart", "spec", "sourceRef"))
            chart = text(doc.spec, "chart", "spec", "chart") or text(doc.spec, "chartRef", "name")
            version_at: tuple[Doc, Field] = doc, ("spec", "chart", "spec", "version")
            if source and doc.spec.get("chartRef"):
                chart = text(source.spec, "url") or text(source.spec, "chart")
                ref = "semver" if dig(source.spec, "ref", "semver") else "tag"
                version_at = (
                    source,
                    ("spec", "version") if source.kind == "HelmChart" else ("spec", "ref", ref),
                )
            version = text(version_at[0].body, *version_at[1])
            yield Release(doc, _base(chart), version, namespace, values, known, version_at, source)
        for doc in self.every("helm.cattle.io", "HelmChart"):
            values = merge(table(doc.spec, "values"), table(mappings(text(doc.spec, "valuesContent")), 0))
            chart, version = _base(text(doc.spec, "chart")), text(doc.spec, "version")
            namespace = text(doc.spec, "targetNamespace") or doc.namespace
            known = not {"set", "valuesSecrets"} & doc.spec.keys()
            yield Release(doc, chart, version, namespace, values, known, (doc, ("spec", "version")))

    def _values(self, release: Doc) -> tuple[dict[str, Any], bool]:
        values: dict[str, Any] = {}
        known = True
        for reference in items(release.spec, "valuesFrom"):
            holder = self.get("", text(reference, "kind"), *release.target(reference))
            if holder and holder.kind == "ConfigMap" and not text(reference, "targetPath"):
                content = text(holder.body, "data", text(reference, "valuesKey") or "values.yaml")
                values = merge(values, table(mappings(content), 0))
            else:
                known = False
        return merge(values, table(release.spec, "values")), known

    def awaited(self, doc: Doc) -> set[Doc]:
        """The Kustomizations and HelmReleases that must be ready before this object takes effect."""
        earlier = reachable(
            doc, lambda each: self.dependencies(each) + ([each.unit.doc] if each.unit else [])
        )
        return {needed for each in earlier for needed in self.dependencies(each)}

    def dependencies(self, doc: Doc) -> list[Doc]:
        found = (self.get(doc.group, doc.kind, *doc.target(each)) for each in items(doc.spec, "dependsOn"))
        return [each for each in found if each]


def reachable(start: _Node, neighbours: Callable[[_Node], Iterable[_Node]]) -> Iterator[_Node]:
    """Yield the start, and once each node that it leads to."""
    seen, pending = {start}, [start]
    while pending:
        yield (node := pending.pop())
        pending += (new := set(neighbours(node)) - seen)
        seen |= new


def _base(chart: str) -> str:
    return chart.rstrip("/").rpartition("/")[2]

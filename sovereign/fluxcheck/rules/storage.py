"""The rules storage-class and longhorn-node."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import ClusterContents, Doc, Hit, Release
from sovereign.fluxcheck.manifests import Field, dig, items, table, text
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import is_unknown


@dataclass(frozen=True)
class _Class:
    name: str
    default: bool
    doc: Doc | None
    """None for the Sovereign's own."""
    certain: bool = True

    @property
    def origin(self) -> str:
        return "the Sovereign" if not self.doc else self.doc.file or str(self.doc)


def _classes(cluster: ClusterContents) -> Iterator[_Class]:
    own = cluster.inputs.storage_class
    if own:
        yield _Class(own, True, None)
    for doc in cluster.docs:
        if (doc.group, doc.kind) == ("storage.k8s.io", "StorageClass") and (doc.unit or doc.name != own):
            notes = map(doc.annotations.get, tables.names("default_class_annotations"))
            yield _Class(doc.name, "true" in notes, doc)
    for release in cluster.releases:
        for name, default in _chart_classes(release):
            yield _Class(name, default, release.doc, release.values_known)


def _chart_classes(release: Release) -> Iterator[tuple[str, bool]]:
    values = release.values
    if release.chart == "longhorn" and dig(values, "persistence", "createStorageClass") is not False:
        yield "longhorn", dig(values, "persistence", "defaultClass") in (None, True, "true")
    elif release.chart == "hcloud-csi":
        for each in items(values, "storageClasses"):
            yield text(each, "name"), dig(each, "defaultStorageClass") is True
        if "storageClasses" not in values:
            yield "hcloud-volumes", True
    elif release.chart == "local-path-provisioner" and dig(values, "storageClass", "create") is not False:
        own = table(values, "storageClass")
        yield text(own, "name") or "local-path", own.get("defaultClass") is True


def _named_classes(doc: Doc) -> Iterator[tuple[Field, str]]:
    if doc.kind not in ("PersistentVolume", "CustomResourceDefinition", "ConfigMap", "Secret"):
        for at, name in doc.strings:
            if at[-1] in ("storageClassName", "storageClass") and re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
                yield at, name


def claims(cluster: ClusterContents) -> Iterator[Hit]:
    classes = list(_classes(cluster))
    static = {text(doc.spec, "storageClassName") for doc in cluster.every("", "PersistentVolume")}
    if any(each.name == "longhorn" for each in classes):
        static.add("longhorn-static")  # Longhorn makes it, for the volumes that it restores.
    default = [each for each in classes if each.default]
    unknown = set()
    for doc in (doc for doc in cluster.docs if doc.unit):
        wants = [
            (at, name) for at, name in _named_classes(doc) if name not in static and not is_unknown(name)
        ]
        for at, name in wants:
            if creators := [each for each in classes if each.name == name]:
                yield from _too_late(cluster, doc, at, creators)
            elif name not in unknown:
                yield (hit := _unprovided(cluster, doc, at, name, classes))
                if hit.severity == "unknown":
                    unknown.add(name)
        claim = (
            doc.kind == "PersistentVolumeClaim" and not {"storageClassName", "volumeName"} & doc.spec.keys()
        )
        if default and (claim or (items(doc.spec, "volumeClaimTemplates") and not any(_named_classes(doc)))):
            yield from _too_late(cluster, doc, ("spec",), default)


def _unprovided(cluster: ClusterContents, doc: Doc, at: Field, name: str, classes: list[_Class]) -> Hit:
    # Whether a chart makes a claim from such a value depends on its templates.
    severity: Severity = "warning" if "values" in at else "error"
    message = f"nothing provides the storage class {name}"
    if maker := _class_maker(cluster, name):
        severity, message = "unknown", f"{message}, unless {maker} does"
    elif cluster.stackless and tables.pattern("stock_storage_classes").fullmatch(name):
        severity, message = "unknown", f"{message}, unless the cluster comes with it"
    known = ", ".join(sorted({each.name for each in classes}))
    fix = f"Name one that exists ({known}), or leave it out." if known else "Add the class, or leave it out."
    return Hit("storage-class", severity, doc, message, fix, at, name)


def _class_maker(cluster: ClusterContents, name: str) -> Doc | None:
    word = text(tables.mapping("our_storage_classes"), name, "chart")
    if name in cluster.named_in_values:
        return cluster.named_in_values[name]
    for release in cluster.releases:
        may_store = not tables.pattern("charts_without_storage").fullmatch(release.chart)
        if may_store and (word in release.chart or release.local_chart):
            return release.doc
    operators = (doc for doc in cluster.operated if re.search("Storage|Pool|Application", doc.kind))
    return next(iter(cluster.unseen("", name)), None) or next(operators, None)


def _too_late(cluster: ClusterContents, doc: Doc, at: Field, creators: list[_Class]) -> Iterator[Hit]:
    holders = {doc, doc.unit.doc} if doc.unit else {doc}
    awaited = [holders & cluster.awaited(each.doc) if each.doc else set() for each in creators]
    if all(awaited):
        first = min(awaited[0], key=str)
        waits = first.spec.get("wait") or first.spec.get("healthChecks")
        if first.kind == "HelmRelease":
            waits = not dig(first.spec, "install", "disableWait")
        message = f"the storage class {creators[0].name} arrives only after {first} is ready, which needs it"
        fix = "Turn the dependsOn round, so that the class comes first."
        yield Hit("storage-class", "error" if waits else "warning", doc, message, fix, at)


def rivals(cluster: ClusterContents) -> Iterator[Hit]:
    earlier: list[_Class] = []
    for each in _classes(cluster):
        for other in earlier if each.doc else ():
            if found := _rivalry(each, other):
                severity, message, fix = found
                sure = each.certain and other.certain
                yield Hit("storage-class", severity if sure else "unknown", each.doc, message, fix)
                break
        earlier.append(each)


def _rivalry(each: _Class, other: _Class) -> tuple[Severity, str, str] | None:
    if each.name == other.name:
        if each.doc and other.doc and each.doc.file == other.doc.file:
            return None
        message = f"the storage class {each.name} is already provided by {other.origin}"
        return "error", message, "Keep one: two owners overwrite each other, and most fields cannot change."
    if each.default and other.default:
        message = f"{each.name} is a second default storage class, beside {other.name} from {other.origin}"
        return "error", message, "Keep one default: Kubernetes gives claims to whichever is newest."
    if each.doc and other.doc and (behaviour := _behaviour(each.doc)) and behaviour == _behaviour(other.doc):
        message = f"{each.name} differs from {other.name} only in its name"
        return "warning", message, f"Use {other.name}, and remove this one."
    ours = dig(tables.mapping("our_storage_classes"), other.name, "provisioner")
    if each.doc and not other.doc and text(each.doc.body, "provisioner") == ours:
        plain = not table(each.doc.body, "parameters") and text(each.doc.body, "reclaimPolicy") != "Retain"
        if plain:
            message = f"{each.name} duplicates the Sovereign's own class, {other.name}"
            return "warning", message, f"Use {other.name}, and remove this one."
    return None


def _behaviour(doc: Doc) -> dict[str, Any] | None:
    # A class with no provisioner is only a name that selects volumes made by hand.
    if doc.kind != "StorageClass" or text(doc.body, "provisioner") == "kubernetes.io/no-provisioner":
        return None
    stated = {key: value for key, value in doc.body.items() if key != "metadata"}
    return tables.mapping("storage_class_defaults") | stated


def longhorn_nodes(cluster: ClusterContents) -> Iterator[Hit]:
    for doc in cluster.every("longhorn.io", "Node"):
        if text(doc.spec, "name") != doc.name:
            message = "spec.name differs from its name" if doc.spec.get("name") else "spec.name is missing"
            fix = f"Set spec.name: {doc.name}."
            yield Hit("longhorn-node", "error", doc, f"{message}, so Longhorn cannot use it", fix, ("spec",))


def longhorn_taints(cluster: ClusterContents) -> Iterator[Hit]:
    inputs = cluster.inputs
    for release in cluster.releases:
        if not re.fullmatch(r"(.*-)?longhorn", release.chart):
            continue
        values = release.values_of("longhorn")
        pods = items(values, "longhornManager", "tolerations") or items(values, "global", "tolerations")
        managed = [
            _taint(each) for each in text(values, "defaultSettings", "taintToleration").split(";") if each
        ]
        for taint in dict.fromkeys(inputs.pool_taints + inputs.control_plane_taints):
            if taint.endswith(":PreferNoSchedule"):
                continue
            settings = {"global.tolerations": pods, "defaultSettings.taintToleration": managed}
            lacking = [
                key for key, known in settings.items() if not any(_tolerates(each, taint) for each in known)
            ]
            if lacking:
                # Nothing that needs a volume has to run on the control plane.
                severity: Severity = "error" if taint in inputs.pool_taints else "warning"
                sure = release.values_known and release.chart == "longhorn"
                message = f"Longhorn cannot run on the nodes tainted {taint}, so no volume attaches there"
                fix = f"Tolerate it in {' and '.join(lacking)}."
                at = ("spec", "values")
                yield Hit("longhorn-node", severity if sure else "unknown", release.doc, message, fix, at)


def _taint(written: str) -> dict[str, str]:
    pair, _, effect = written.strip().partition(":")
    key, equals, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect, "operator": "Equal" if equals else "Exists"}


def _tolerates(toleration: Any, written: str) -> bool:
    taint = _taint(written)
    if text(toleration, "effect") not in ("", taint["effect"]):
        return False
    if text(toleration, "operator") == "Exists":
        return text(toleration, "key") in ("", taint["key"])
    return (text(toleration, "key"), text(toleration, "value")) == (taint["key"], taint["value"])

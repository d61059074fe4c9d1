"""The rule two-owners: two Kustomizations apply one object."""

from collections.abc import Iterator
from typing import Any

from sovereign.fluxcheck.contents import ClusterContents, Doc, Hit, Unit
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import is_unknown

RULE = "two-owners"


def two_owners(cluster: ClusterContents) -> Iterator[Hit]:
    reported: set[Doc] = set()
    for unit in cluster.units:
        for doc, copy in _also_in_parent(unit):
            parent = copy.unit.doc if copy.unit else None
            message = f"both {parent} and its child {unit.doc} apply the files in {unit.doc.path}"
            fix = (
                "Move that folder out of the parent's path, or give the parent a kustomization.yaml "
                "that leaves it out."
            )
            reported |= {doc, copy}
            yield Hit(RULE, "warning" if doc.body == copy.body else "error", copy, message, fix)
    first: dict[tuple[str, str], Doc] = {}
    for doc in cluster.docs:
        if not doc.applied or doc.shared or doc in reported or is_unknown(doc) or "${" in str(doc):
            continue
        other = first.setdefault((doc.group, str(doc)), doc)
        # Equal copies do no harm. A component that many Kustomizations include makes them.
        if doc.unit and other.unit and other.unit is not doc.unit and _content(doc) != _content(other):
            message = (
                f"both {other.unit.doc} and {doc.unit.doc} apply it, and each undoes the other's changes"
            )
            severity: Severity = "warning" if cluster.stackless else "error"
            yield Hit(RULE, severity, doc, message, "Keep it in one of them, or give one copy another name.")


def _also_in_parent(unit: Unit) -> Iterator[tuple[Doc, Doc]]:
    """Pair each object with its copy in a parent whose path holds the child's."""
    parent = unit.doc.unit
    if not parent or not f"{unit.doc.path}/".startswith(f"{parent.doc.path}/".lstrip("/")):
        return
    copies = {_written(doc): doc for doc in parent.docs if doc.file.startswith(unit.doc.path + "/")}
    for doc in unit.docs if copies else ():
        if (copy := copies.get(_written(doc))) and doc.applied and copy.applied and not doc.shared:
            # One file may rightly give two objects, with another name or namespace for each.
            pairs = (copy.name, doc.name), (copy.namespace, doc.namespace)
            if all(its in ("", own) or "${" in its or is_unknown(its) for its, own in pairs):
                yield doc, copy


def _written(doc: Doc) -> tuple[str, str, str]:
    return doc.file, doc.kind, doc.as_written(("metadata", "name"))


def _content(doc: Doc) -> dict[str, Any]:
    """Labels are left out, because `commonMetadata` gives each copy its own."""
    return {key: value for key, value in doc.body.items() if key not in ("apiVersion", "metadata", "sops")}

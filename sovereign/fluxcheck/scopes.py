"""Collects each Kustomization's variables."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from sovereign.fluxcheck.contents import ClusterContents, Doc
from sovereign.fluxcheck.given import GivenVariables
from sovereign.fluxcheck.manifests import Field, dig, items, table, text
from sovereign.fluxcheck.placeholders import Scope, Slot, is_unknown, stand_in
from sovereign.fluxcheck.sources import BOOTSTRAP


def all_sources(cluster: ClusterContents, doc: Doc, given: GivenVariables) -> Iterator[tuple[str, str, str]]:
    """Yield the sources that something outside the repository adds, and then the Kustomization's own."""
    for kind, _, name in (source.partition("/") for source in given.substitute_from):
        # Whatever adds the source to a Kustomization must also copy it to the Kustomization's namespace.
        yield kind, doc.namespace if cluster.get("", kind, doc.namespace, name) else BOOTSTRAP, name
    for reference in items(doc.spec, "postBuild", "substituteFrom"):
        yield text(reference, "kind"), doc.namespace, text(reference, "name")


def scope(cluster: ClusterContents, doc: Doc, own: list[Doc], given: GivenVariables) -> Scope:
    """Collect a Kustomization's variables.

    `own` holds the objects that it builds. A repository often keeps the variables among them.
    """
    values: dict[str, str] = {}
    secrets: dict[str, str | None] = {}
    unread = []

    def add(holder: Doc, at: Field, hidden: bool = False) -> None:
        for key, value in table(holder.body, *at).items():
            # The rules get a stand-in for a secret value, so no message can show one.
            name = str(key)
            values[name] = stand_in(name) if hidden else _as_text(value)
            secrets.pop(name, None)
            if hidden or _secret_slot(holder, (*at, key)):
                secrets[name] = _real(cluster, holder, (*at, key), given)

    for kind, namespace, name in dict.fromkeys(all_sources(cluster, doc, given)):
        holder = cluster.get("", kind, namespace, name) or _written(cluster, own, kind, namespace, name)
        if not holder:
            unread.append(f"{kind}/{namespace}/{name}")
            continue
        for part in ("data", "stringData"):
            add(holder, (part,), hidden=kind == "Secret" or "sops" in holder.body)
    add(doc, ("spec", "postBuild", "substitute"))
    if dig(doc.spec, "postBuild", "substituteStrategy") == "Always":
        values.setdefault("SOVEREIGN_CHECK", "")
    return Scope(values, tuple(unread), secrets)


def _secret_slot(holder: Doc, at: Field) -> Slot | None:
    """The slot at this field, if the Kustomization that applies the object puts a secret variable into it."""
    slots = (slot for slot, _ in reversed(holder.slots) if slot.field == at)
    return next((slot for slot in slots if holder.unit and holder.unit.scope.secrets_in(slot)), None)


def _real(cluster: ClusterContents, holder: Doc, at: Field, given: GivenVariables) -> str | None:
    """Return the real value of a secret variable, or None if the check cannot know it."""
    if not holder.unit:
        # A Secret in a file that nothing applies is often only an example, so it is not looked up.
        return given.secrets.get((cluster.inputs.name, holder.namespace, holder.name, str(at[-1])))
    slot = _secret_slot(holder, at)
    value = holder.unit.scope.real_results.get(slot) if slot else dig(holder.body, *at)
    if "sops" in holder.body or not isinstance(value, str) or is_unknown(value) or "${" in value:
        return None
    try:
        real = base64.b64decode(value).decode() if (holder.kind, at[0]) == ("Secret", "data") else value
    except ValueError:
        return None
    # `flux build` drops a Secret's `sops` key, and writes a mask in place of each encrypted value.
    return None if "**SOPS**" in real or real.startswith("ENC[") else real


def _written(cluster: ClusterContents, own: list[Doc], kind: str, namespace: str, name: str) -> Doc | None:
    """Find a ConfigMap or Secret of variables that is applied by hand before Flux starts.

    It is taken from `own`, or else from the repository if exactly one object there matches.
    """
    for doc in own:
        if (doc.kind, doc.namespace, doc.name) == (kind, namespace, name):
            return doc
    if is_unknown(name):
        return None
    found = [Doc(body, path) for path, body in cluster.tree.search(kind, name)]
    found = [doc for doc in found if doc.namespace == namespace] or [d for d in found if not d.namespace]
    return found[0] if len(found) == 1 else None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)

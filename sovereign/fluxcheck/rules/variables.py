"""The rules unset-variable, unused-variable and null-or-retyped."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import ENTRY, KUSTOMIZE, ClusterContents, Doc, Hit, Unit
from sovereign.fluxcheck.manifests import Field, dotted, mappings, strings, table, text
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import NAME, Slot, is_unknown, named
from sovereign.fluxcheck.staging import Unbuildable
from sovereign.fluxcheck.syntax import placeholders

MESH_VARIABLES = {"CLUSTER_MESH_NAME": "cluster.name", "CLUSTER_MESH_ID": "cluster.id"}

# A cluster's identity in Helm values, and what Cilium takes for "not meshed".
_IDENTITY: dict[Field, str] = {("cluster", "name"): "default", ("cluster", "id"): "0"}
_TYPES = {bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "a map", str: "text"}
# When this many Kustomizations lack their variables, the cause is probably one and the same.
_MANY = 3
_OUTSIDE = (
    " If something outside the repository, such as a webhook, gives every Kustomization its variables, name "
    "their source with --substitute-from ConfigMap/NAME or in sovereign:gitops.checkSubstituteFrom."
)
_ESCAPE = (
    "If it is not meant for Flux, write $${%s} or annotate the object with "
    "kustomize.toolkit.fluxcd.io/substitute: disabled."
)


def _once(hits: Iterator[Hit]) -> Iterator[Hit]:
    """A variable is reported at its first place in an object."""
    first: dict[tuple[Doc | None, str], Hit] = {}
    for hit in hits:
        first.setdefault((hit.doc, hit.needle), hit)
    return iter(first.values())


def unset(cluster: ClusterContents) -> Iterator[Hit]:
    return _once(
        _unset(cluster, unit, doc, slot, name)
        for unit, doc, slot, _ in cluster.slots()
        for name, has_default in named(slot.source).items()
        if not has_default and name not in unit.scope.values
    )


def _unset(cluster: ClusterContents, unit: Unit, doc: Doc, slot: Slot, name: str) -> Hit:
    if unit.doc.name == ENTRY:
        where = f"with --set {name}=VALUE"
    elif unit.doc.unit or cluster.stackless:
        where = f"in postBuild.substitute of {unit.doc}"
    else:
        where = "in sovereign:gitops.substitute"
    near = difflib.get_close_matches(name, unit.scope.values, n=1, cutoff=0.85)
    fix = "".join(f"Did you mean ${{{each}}}? " for each in near)
    fix += f"Set it {where}, or give it a default: ${{{name}:=value}}. {_ESCAPE % name}"
    message = f"${{{name}}} has no value and no default"
    if unit.scope.unread:
        message += f", unless it is in {' or '.join(unit.scope.unread)}"
    severity: Severity = "unknown" if unit.scope.unread else "error"
    return Hit("unset-variable", severity, doc, message, fix, slot.field, "${" + name, cause=message)


def never_substituted(cluster: ClusterContents) -> Iterator[Hit]:
    hits = list(_once(_never_substituted(cluster)))
    if len({hit.cause for hit in hits}) < _MANY:
        return iter(hits)
    return (replace(hit, fix=hit.fix + _OUTSIDE, cause="no variables") for hit in hits)


def _never_substituted(cluster: ClusterContents) -> Iterator[Hit]:
    """Report placeholders in a Kustomization that has no variables.

    Flux then leaves `${...}` unchanged. A script may rely on that, but a host name becomes invalid.
    """
    elsewhere = {name for unit in cluster.units for name in unit.scope.values}
    for unit, doc, slot, _ in cluster.slots(substituted=False):
        field = dotted(slot.field)
        if doc.group == KUSTOMIZE and field.startswith("spec.patches"):
            continue
        invalid = tables.pattern("name_fields").fullmatch(field) or needs_number(field)
        severity: Severity = "error" if invalid and not _is_helm_value(field) else "warning"
        # Few programs but Flux write a default in this way.
        for_flux = {each.name for each in placeholders(slot.source) if each.operator == ":="}
        script = re.search(r"\s", slot.source) or re.search(r"\.(args|command)\[|^spec\.values", field)
        for name in named(slot.source):
            if invalid or name in elsewhere or ((name.isupper() or name in for_flux) and not script):
                cause = f"{unit.doc} has no variables"
                message = f"${{{name}}} stays as written, because {cause}"
                fix = f"Give {unit.doc} a postBuild of its own: it inherits no variables."
                if unit.doc.name == ENTRY:
                    fix = f"Pass --set {name}=VALUE."
                yield Hit("unset-variable", severity, doc, message, fix, slot.field, "${" + name, cause=cause)


def malformed(cluster: ClusterContents) -> Iterator[Hit]:
    for _, doc, slot, result in cluster.slots():
        if isinstance(result, Unbuildable):
            cause = str(result).rpartition(": ")[2]
            odd = re.search(r"(?<!\$)\$\{(?!#?\w+[}:=^,#%/])", slot.source)
            message = f"substitution fails at {dotted(slot.field)}: {cause}"
            fix = f"{_syntax_advice(slot.source)} {_ESCAPE % '...'}"
            needle = slot.source[odd.start() :].split()[0] if odd else "${"
            yield Hit("build", "error", doc, message, fix, slot.field, needle)
    for doc in (doc for doc in cluster.docs if doc.unit and doc.group == KUSTOMIZE):
        at = ("spec", "postBuild", "substitute")
        substituted = {slot.field for slot, _ in doc.slots}
        for name, value in table(doc.body, *at).items():
            if not isinstance(value, str | None) and (*at, name) not in substituted:
                message = f"the value of {name} is not text, so the API refuses the whole Kustomization"
                yield Hit("build", "error", doc, message, "Put it in quotes.", (*at, name))
    for unit in cluster.units:
        for name in unit.scope.values:
            if not NAME.fullmatch(name):
                message = f"{name!r} cannot be a variable's name, so the whole Kustomization fails"
                fix = "Use only letters, digits and _, also in the keys of each substituteFrom source."
                yield Hit("build", "error", unit.doc, message, fix, ("spec", "postBuild"))


def _syntax_advice(source: str) -> str:
    if found := re.search(r"(?<!\$)\$\{(\w+)[-+?]", source):
        return f"A name has only letters, digits and _. For a default, write ${{{found[1]}:=value}}."
    for each in placeholders(source):
        if each.operator.startswith("/") and "/" not in each.argument:
            return f"Flux needs a second slash to remove text: write ${{{each.name}/text/}}."
        if each.operator == ":" and ":-" in each.argument:
            return f"Flux takes no negative length. To cut the end of a value, write ${{{each.name}%text}}."
    return "Fix the placeholder, or quote the variable's value."


def unused(cluster: ClusterContents) -> Iterator[Hit]:
    inputs = cluster.inputs
    declared = [unit for unit in cluster.units if not unit.doc.unit]
    given = inputs.variables if cluster.stackless else [n for unit in declared for n in unit.scope.values]
    used = {name for unit, _, slot, _ in cluster.slots() if not unit.doc.unit for name in named(slot.source)}
    used |= {"SOVEREIGN_FQDN"} if cluster.stackless else set()  # It tells dead-overlay where to look.
    needed = MESH_VARIABLES if inputs.meshed and inputs.cilium_release else {}
    if needed:
        # The Sovereign's patch overwrites these placeholders in Cilium's values, so the source files are
        # searched instead.
        files = {path for unit in declared if unit.built for path in unit.built.read}
        for content in (
            content for content in map(cluster.tree.read, files) if b"${CLUSTER_MESH_" in content
        ):
            written = (value for body in mappings(content) for _, value in strings(body))
            used |= {name for value in written for name in named(value) if name in needed}
    idle = [name for name in dict.fromkeys(given) if name not in used]

    # A path that does not exist consumes nothing.
    present = [unit for unit in declared if not unit.built or unit.built.read or unit.complete]
    sure = present and all(unit.complete for unit in present)

    def hit(severity: Severity, names: list[str], why: str, fix: str) -> Hit:
        message = "nothing consumes " + ", ".join(f"${{{name}}}" for name in names) + why
        return Hit("unused-variable", severity if sure else "unknown", None, message, fix)

    for name in idle:
        if name in needed:
            fix = f"Set {needed[name]}: ${{{name}}} in the values of Cilium's HelmRelease."
            yield hit("error", [name], ", although Flux manages Cilium in a meshed Sovereign", fix)
    if own := [name for name in idle if name not in inputs.built_in and name not in needed]:
        yield hit("warning", own, "", "Check the spelling, and remove what no manifest needs.")


def null_or_retyped(cluster: ClusterContents) -> Iterator[Hit]:
    for unit, doc, slot, result in cluster.slots():
        names = list(named(slot.source))
        if slot.place == "key" or not names or isinstance(result, Unbuildable) or is_unknown(result):
            continue
        if hit := _retyped(unit, doc, slot, names[0], result):
            guessed = unit.scope.unread and any(name not in unit.scope.values for name in names)
            yield replace(hit, severity="unknown") if guessed else hit


def _retyped(unit: Unit, doc: Doc, slot: Slot, name: str, result: Any) -> Hit | None:
    field = dotted(slot.field)
    free = _is_helm_value(field)
    identity = _IDENTITY.get(slot.field[-2:]) if free else None
    quote = (
        "Flux drops the quotes round a placeholder. To get text, add a variable QUOTE whose value is '\"', "
        f"and write ${{QUOTE}}{slot.source}${{QUOTE}}."
    )

    def hit(severity: Severity, became: str, fix: str) -> Hit:
        return Hit(
            "null-or-retyped", severity, doc, f"{field} becomes {became}", fix, slot.field, "${" + name
        )

    if result is None or (identity and result == ""):
        required = identity or (not free and tables.pattern("required_fields").fullmatch(field))
        fix = f"Give {name} a value, or a default: ${{{name}:={identity or 'value'}}}."
        return hit("error" if required else "warning", "null" if result is None else "empty", fix)
    if isinstance(result, str):
        wrong = needs_number(field)
        return hit("error", "text, where a number is needed", f"Give {name} a number.") if wrong else None
    severity: Severity | None = "error" if identity == "default" else needs_text(doc, field)
    if severity:
        return hit(severity, f"{_TYPES[type(result)]}, where text is needed", quote)
    written = text(unit.scope.values, name) if slot.source == f"${{{name}}}" else ""
    if written and not isinstance(result, dict | list) and written.lower() != json.dumps(result):
        return hit("warning", f"{json.dumps(result)}, not {written}", quote)
    if free and not identity:
        return replace(
            hit("warning", f"{_TYPES[type(result)]}, despite its quotes", quote), only_if_quoted=True
        )
    return None


def needs_number(field: str) -> bool:
    return bool(tables.pattern("number_fields").fullmatch(field)) and not tables.pattern(
        "helm_value_fields"
    ).fullmatch(field)


def needs_text(doc: Doc, field: str) -> Severity | None:
    """Return how bad another type is in this field, or None if the field may take one."""
    if _is_helm_value(field) or not tables.pattern("text_fields").fullmatch(field):
        return None
    # An operator's schema is not known here, so the name of its field is only a hint.
    return "error" if "metadata" in field.split(".") or not _is_custom(doc) else "warning"


def _is_helm_value(field: str) -> bool:
    return bool(tables.pattern("helm_value_fields").fullmatch(field))


def _is_custom(doc: Doc) -> bool:
    return "." in doc.group and not doc.group.endswith((".k8s.io", ".fluxcd.io", "cert-manager.io"))

"""The rule placeholder-form: placeholders that Flux accepts, but does not treat as a shell does."""

import re
from collections.abc import Iterator

from sovereign.fluxcheck.contents import ClusterContents, Doc, Hit, Unit
from sovereign.fluxcheck.manifests import dotted
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import Scope, Slot, is_unknown, opts_out
from sovereign.fluxcheck.staging import Unbuildable
from sovereign.fluxcheck.syntax import Placeholder, placeholders

RULE = "placeholder-form"
_BARE = re.compile(r"(?<!\$)\$([A-Z][A-Z0-9_]*)\b")
_ESCAPED = re.compile(r"(?<!\$)\$\$\{\w+")
_FOR_A_SHELL = "If it is meant for a shell, write $${...}."


def unlike_a_shell(cluster: ClusterContents) -> Iterator[Hit]:
    for unit in cluster.units:
        for doc in unit.docs:
            if not unit.scope.active:
                yield from _needless_escapes(unit, doc)
                continue
            yield from _without_braces(unit.scope, doc)
            for slot, result in doc.slots:
                for each in () if isinstance(result, Unbuildable) else placeholders(slot.source):
                    if found := _difference(unit.scope, slot, each):
                        severity, message, fix = found
                        yield Hit(RULE, severity, doc, message, fix, slot.field, "${" + each.name)


def _difference(scope: Scope, slot: Slot, each: Placeholder) -> tuple[Severity, str, str] | None:
    name, value = each.name, scope.values.get(each.name)
    # The argument is left out, because the text may be part of a Secret.
    form = f"${{{name}{each.operator}...}}"
    if each.operator == ":+":
        message = f"Flux reads {form} as a default: it writes the text when {name} is unset or empty"
        fix = f"Put the whole text into a variable of its own, which may be empty. {_FOR_A_SHELL}"
        return "warning", f"{message}, and otherwise the value of {name}", fix
    if each.operator == ":?" and not value:
        sure: Severity = "warning" if "\n" in slot.source else "error"
        message = f"{name} has no value, and Flux does not stop at {form}: it writes the message as the value"
        return "unknown" if value is None and scope.unread else sure, message, f"Set {name}. {_FOR_A_SHELL}"
    if each.operator == "=" and value == "":
        message = f"{name} is empty, and Flux writes the default of {form}, which a shell does not"
        return "warning", message, f"Write ${{{name}:=...}} if you want the default, or else ${{{name}}}."
    if value is None:
        return None
    if each.operator == ":" and not re.fullmatch(r"\d+(:-?\d+)?|.*\$\{.*", each.argument):
        message = f"Flux takes only plain numbers in {form}, so it writes the whole value"
        return "warning", message, f"Write ${{{name}:START:LENGTH}}, or ${{{name}:=value}} for a default."
    pattern = each.argument.partition("/")[0]
    wildcard = each.operator.startswith("/") and re.search(r"[*?\[]", pattern)
    if wildcard and pattern not in value and not is_unknown(value):
        message = f"Flux knows no wildcards in {form}, so it replaces nothing"
        return "warning", message, "Name the exact text, or cut the value with # or %, which know wildcards."
    if "\n" in (scope.secrets.get(name) or value).strip():
        message = f"Flux removes the line breaks from the value of {name}"
        return "warning", message, "Write the value on one line, or pass it as base64 in a Secret's data."
    return None


def _without_braces(scope: Scope, doc: Doc) -> Iterator[Hit]:
    for field, value in doc.strings:
        # In a script, `$NAME` is the usual way to keep a variable from Flux.
        if "$" in value and not re.search(r"\s|\$\{", value) and not opts_out(doc.body):
            for name in _BARE.findall(doc.as_written(field)):
                if name in scope.values and not {"args", "command"} & set(field):
                    message = f"${name} stays as written, because Flux needs braces round a variable's name"
                    yield Hit(RULE, "warning", doc, message, f"Write ${{{name}}}.", field, "$" + name)


def _needless_escapes(unit: Unit, doc: Doc) -> Iterator[Hit]:
    """Only shell scripts are reported, since many other programs have a `$$` escape of their own."""
    for slot, _ in doc.slots if doc.kind == "ConfigMap" else ():
        script = re.match(r"#!.*sh\b", slot.source) or dotted(slot.field).endswith(".sh")
        if script and (found := _ESCAPED.search(slot.source)):
            message = f"$${{...}} keeps both dollar signs, because {unit.doc} has no variables"
            fix = "Write one dollar sign, or give the Kustomization a variable."
            yield Hit(RULE, "warning", doc, message, fix, slot.field, found[0])

"""What the real value of a secret variable does to a manifest. No message holds any part of a value."""

import re
from collections.abc import Iterator

from sovereign.fluxcheck.contents import ClusterContents, Doc, Hit
from sovereign.fluxcheck.manifests import dotted
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import Scope, Slot, is_unknown
from sovereign.fluxcheck.rules.variables import needs_number, needs_text
from sovereign.fluxcheck.staging import Unbuildable
from sovereign.fluxcheck.syntax import placeholders

_QUOTE = (
    "Flux drops the quotes round a placeholder and parses the result as YAML. Add a variable QUOTE whose "
    "value is a single quote, and write ${QUOTE}...${QUOTE} round the text. Double any single quote in the "
    "secret value."
)


def secret_values(cluster: ClusterContents) -> Iterator[Hit]:
    for unit, doc, slot, result in cluster.slots():
        names = unit.scope.secrets_in(slot)
        if names and not isinstance(result, Unbuildable) and (found := _outcome(unit.scope, doc, slot)):
            rule, severity, outcome = found
            listed = " or ".join(f"${{{name}}}" for name in names)
            message, cause = f"the secret value of {listed} {outcome}", f"secret {listed}"
            yield Hit(rule, severity, doc, message, _QUOTE, slot.field, "${" + names[0], cause=cause)


def _outcome(scope: Scope, doc: Doc, slot: Slot) -> tuple[str, Severity, str] | None:
    field = dotted(slot.field)
    if slot not in scope.real_results:
        # The first character of a value decides how YAML reads it. Base64 is always safe.
        first = any(slot.source.startswith("${" + name) for name in scope.secrets_in(slot))
        if first and "\n" not in slot.source and (doc.kind, slot.field[0]) != ("Secret", "data"):
            return "build", "unknown", "cannot be read here, and it may not be valid YAML without quotes"
        return None
    result = scope.real_results[slot]
    if isinstance(result, Unbuildable):
        return "build", "error", f"makes the substitution fail at {field}"
    if is_unknown(result):
        return None
    if not isinstance(result, str):
        if certainty := needs_text(doc, field):
            severity = "warning" if result is None else certainty
            return "null-or-retyped", severity, f"does not stay text at {field}, where text is needed"
    elif needs_number(field):
        return "null-or-retyped", "error", f"is not a number, which {field} needs"
    elif _is_altered(scope, slot, result):
        return "null-or-retyped", "warning", f"loses some of its characters at {field}"
    return None


def _is_altered(scope: Scope, slot: Slot, result: str) -> bool:
    """Whether YAML took part of a value for a comment, an anchor or a tag."""
    if any(each.operator for each in placeholders(slot.source)):
        return False
    values = (scope.secrets.get(name) or "" for name in re.findall(r"(?<!\$)\$\{(\w+)\}", slot.source))
    # A value may bring its own quotes on purpose. In quotes, YAML reads a doubled quote and a backslash.
    plain = (value.replace("\n", "").strip() for value in values if not re.search(r"""["'\\]""", value))
    return any(value not in result for value in plain)

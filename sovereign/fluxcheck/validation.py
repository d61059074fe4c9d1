"""Compares a value with an OpenAPI schema, as the API server does in a server-side apply.

This differs from JSON Schema: an undeclared field is refused, a null counts as absent, and defaults come
first. No message shows a value, because a value may be secret.
"""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.manifests import Field, dotted
from sovereign.fluxcheck.placeholders import is_unknown
from sovereign.fluxcheck.schemas import Schema

_LIMITS = {str: ("Length", " characters"), list: ("Items", " items"), int: ("imum", "")}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


@dataclass(frozen=True)
class Violation:
    cause: Literal["type", "undeclared", "missing", "value"]
    field: Field
    message: str
    fix: str


def violations(
    value: Any, schema: Schema, definitions: Mapping[str, Schema], at: Field = ()
) -> Iterator[Violation]:
    if reference := schema.get("$ref"):
        schema = definitions.get(reference.rpartition("/")[2], {})
    if value is None or (isinstance(value, str) and _is_hidden(value)):
        return
    if (wanted := _types(schema)) and not _has_type(value, wanted):
        words = " or ".join(
            word for each, word in tables.mapping("schema_type_words").items() if each in wanted
        )
        quotable = "string" in wanted and not isinstance(value, dict | list)
        fix = "Put it in quotes." if quotable else f"Write it as {words}."
        yield Violation("type", at, f"{_name(at)} must be {words}", fix)
        return
    if isinstance(value, dict):
        yield from _fields(value, schema, definitions, at)
    elif isinstance(value, list) and (inner := schema.get("items")):
        for index, item in enumerate(value):
            yield from violations(item, inner, definitions, (*at, index))
    if demand := _unmet(value, schema):
        yield Violation("value", at, f"{_name(at)} must {demand}", "Correct the value.")


def _fields(
    value: dict[Any, Any], schema: Schema, definitions: Mapping[str, Schema], at: Field
) -> Iterator[Violation]:
    declared, other = schema.get("properties", {}), schema.get("additionalProperties")
    closed = declared and not other and not schema.get("x-kubernetes-preserve-unknown-fields")
    meant = []
    for key, child in value.items():
        if isinstance(inner := declared.get(key, other), dict):
            yield from violations(child, inner, definitions, (*at, key))
        elif closed and child is not None and not _is_hidden(str(key)):
            meant += (near := difflib.get_close_matches(str(key), declared, 1, 0.7))
            fix = f"Did you mean {near[0]}?" if near else "Remove it, or correct its indentation."
            yield Violation("undeclared", (*at, key), f"there is no field {_name((*at, key))}", fix)
    for key in schema.get("required", ()):
        if value.get(key) is None and "default" not in declared.get(key, {}) and key not in meant:
            yield Violation("missing", (*at, key), f"{_name((*at, key))} is required", "Add it.")


def _unmet(value: Any, schema: Schema) -> str:
    if "enum" in schema and value not in schema["enum"]:
        return "be one of " + ", ".join(map(str, schema["enum"]))
    if isinstance(value, str):
        if "pattern" in schema and not re.search(schema["pattern"], value):
            return f"match {schema['pattern']}"
        if schema.get("format") == "byte" and not _BASE64.fullmatch(re.sub(r"[\r\n]", "", value)):
            return "be base64"
    if type(value) in _LIMITS:
        keyword, unit = _LIMITS[type(value)]
        size = len(value) if unit else value
        if size < (least := schema.get(f"min{keyword}", size)):
            return f"be at least {least}{unit}"
        if size > (most := schema.get(f"max{keyword}", size)):
            return f"be at most {most}{unit}"
    return ""


def _types(schema: Schema) -> list[str]:
    if "oneOf" in schema:
        return [each for option in schema["oneOf"] for each in _types(option)]
    stated = schema.get("type", [])
    return [stated] if isinstance(stated, str) else list(stated)


def _has_type(value: Any, wanted: list[str]) -> bool:
    whole = isinstance(value, float) and value.is_integer()
    actual = "integer" if whole else tables.mapping("schema_types").get(type(value).__name__)
    return actual is None or actual in wanted or (actual == "integer" and "number" in wanted)


def _is_hidden(value: str) -> bool:
    """Whether the text is encrypted, or stands for a value that the check does not have."""
    return "${" in value or value.startswith("ENC[") or is_unknown(value)


def _name(at: Field) -> str:
    """The positions in lists are left out, so that one mistake in many places has one message."""
    return re.sub(r"\[\d+\]", "[]", dotted(at))

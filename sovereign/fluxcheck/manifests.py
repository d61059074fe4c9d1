"""Reading manifests whose shape nothing has validated yet."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from sovereign.fluxcheck import limits

Field = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"


class Loader(yaml.CSafeLoader):
    """Types scalars as Flux's YAML library does: a date, `=` and `22:30` are text."""


Loader.yaml_implicit_resolvers = {
    first: [
        (tag, re.compile(f"(?!.*:)(?:{pattern.pattern})", pattern.flags))
        for tag, pattern in resolvers
        if tag not in (_TAG + "timestamp", _TAG + "value")
    ]
    for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}
Loader.add_implicit_resolver(_TAG + "float", re.compile(r"-?\d+e[-+]\d+$"), list("-0123456789"))


def documents(source: str | bytes) -> list[Any]:
    """Raise `yaml.YAMLError` if the text is not valid YAML or is past a limit."""
    limits.check_yaml(source)
    return load(source)


def load(source: str | bytes) -> list[Any]:
    """Read a text that is known to be within the limits."""
    try:
        return [document for document in yaml.load_all(source, Loader) if document is not None]
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        # The YAML library raises these for a value such as `!!bool maybe`.
        raise yaml.YAMLError("a value does not fit its type") from error


def mappings(source: str | bytes) -> list[dict[str, Any]]:
    """Return the objects in a text, or none if it is not valid YAML, as a chart's template may not be."""
    try:
        return [document for document in documents(source) if isinstance(document, dict)]
    except yaml.YAMLError:
        return []


def dig(value: Any, *path: str | int) -> Any:
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def text(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return "" if found is None or isinstance(found, dict | list) else str(found)


def table(value: Any, *path: str | int) -> dict[str, Any]:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def items(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def select(value: Any, pattern: str, at: Field = ()) -> Iterator[tuple[Field, Any]]:
    """Every value at a dotted path, in which `*` stands for each item of a list."""
    step, _, rest = pattern.partition(".")
    for key, child in enumerate(items(value)) if step == "*" else [(step, dig(value, step))]:
        if child is not None:
            yield from select(child, rest, (*at, key)) if rest else [((*at, key), child)]


def strings(value: Any, at: Field = ()) -> list[tuple[Field, str]]:
    if isinstance(value, str):
        return [(at, value)]
    children = value.items() if isinstance(value, dict) else enumerate(items(value))
    return [found for key, child in children for found in strings(child, (*at, key))]


def dotted(field: Field) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in field).lstrip(".")

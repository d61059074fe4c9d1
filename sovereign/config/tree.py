"""Settings as plain nested data."""

from collections.abc import Callable, Iterator, Mapping
from ipaddress import IPv4Network
from typing import Any

from pydantic import BaseModel

from sovereign.errors import KeyPath


def dump(value: Any) -> Any:
    """Return the fields that were set in a model, under the stack file's keys. Secrets stay wrapped."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        return {f.alias: dump(getattr(value, name)) for name, f in fields if name in value.model_fields_set}
    if isinstance(value, Mapping):
        return {name: dump(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    return str(value) if isinstance(value, IPv4Network) else value


def leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, part))
    else:
        yield path, value


def transform(value: Any, change: Callable[[KeyPath, Any], Any], path: KeyPath = ()) -> Any:
    """Return a copy in which `change` has been applied to every leaf."""
    if isinstance(value, dict):
        return {name: transform(item, change, (*path, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [transform(item, change, (*path, index)) for index, item in enumerate(value)]
    return change(path, value)


def key_path(dotted: str) -> tuple[str, ...]:
    """A table writes a path with dots, as in `ipam.mode`."""
    return tuple(dotted.split("."))

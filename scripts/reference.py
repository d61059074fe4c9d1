"""Writes the tables of docs/configuration.md, and docs/stack.schema.json, from the models.

`make reference` runs it.
"""

import json
import typing
from collections.abc import Iterator
from ipaddress import IPv4Network
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from sovereign.config import schema
from sovereign.config.fields import settings, spell
from sovereign.config.models import RegionStackConfig, SovereignConfig
from sovereign.config.secret import Secret

MARK = "<!-- The rest is generated: make reference -->\n"
_ROOTS: dict[type[BaseModel], str] = {
    SovereignConfig: "The Sovereign's file",
    RegionStackConfig: "A region's own file",
}
_PLAIN = {str: "text", int: "number", bool: "boolean", Secret: "secret", IPv4Network: "range"}


def tables() -> str:
    """One table per model, under the first place where it is used."""
    places: dict[type[BaseModel], dict[str, None]] = {}
    for place, model, _ in settings(SovereignConfig):
        places.setdefault(model, {})[spell(place[:-1])] = None
    places[RegionStackConfig] = {"": None}
    lines = []
    for model, (first, *others) in places.items():
        lines += ["", f"## {_ROOTS[model]}" if model in _ROOTS else f"### `{first}`", ""]
        if others:
            lines += [f"Also at {', '.join(f'`{other}`' for other in others)}.", ""]
        lines += ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        for field in sorted(model.model_fields.values(), key=lambda field: not field.is_required()):
            kind = " or ".join(dict.fromkeys(_kinds(field.annotation)))
            meaning = " ".join((field.description or "").split()).replace("|", r"\|")
            lines.append(f"| `{field.alias}` | {kind} | {_default(field)} | {meaning} |")
    return "\n".join(lines) + "\n"


def _kinds(annotation: Any) -> Iterator[str]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        yield ", ".join(f"`{choice}`" for choice in arguments)
    elif origin in (tuple, list):
        yield "list"
    elif origin is dict or (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        yield "map"
    elif arguments:
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _kinds(argument)
    elif annotation is not type(None):
        yield _PLAIN[annotation]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, (), ""):
        return ""
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


def current(docs: Path) -> dict[Path, str]:
    """What each generated file should hold."""
    page = docs / "configuration.md"
    prose = page.read_text(encoding="utf-8").partition(MARK)[0]
    return {page: prose + MARK + tables(), docs / "stack.schema.json": schema.as_text()}


if __name__ == "__main__":
    for path, content in current(Path("docs")).items():
        path.write_text(content, encoding="utf-8")

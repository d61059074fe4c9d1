"""Validates settings, and reports each error with its place, its cause and a fix."""

import contextlib
import difflib
import json
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sovereign.config.fields import matches, settings, spell
from sovereign.config.models import RegionStackConfig, SovereignConfig
from sovereign.config.secret import Secret
from sovereign.config.tree import key_path, transform
from sovereign.data import table
from sovereign.errors import KeyPath, Problem

M = TypeVar("M", bound=BaseModel)
_TABLE = "config/parse"


class Parsed(NamedTuple, Generic[M]):
    model: M | None
    """The settings without their faulty parts, or None when too little is left."""
    problems: list[Problem]
    dropped: list[KeyPath]
    """The paths whose values were left out or replaced, so that the model differs from the file there."""


def parse(model: type[M], data: Mapping[str, Any]) -> Parsed[M]:
    left = transform({key: _top_level(value) for key, value in data.items()}, lambda _, value: value)
    problems: dict[KeyPath, Problem] = {}
    dropped: list[KeyPath] = []
    while () not in dropped:
        try:
            return Parsed(model.model_validate(left, by_name=False), list(problems.values()), dropped)
        except ValidationError as failure:
            errors = [(_path(error, left), error) for error in failure.errors()]
        # A list whose only entry is faulty is also reported as empty.
        errors = [(path, e) for path, e in errors if e["type"] != "too_short" or not e["input"]]
        unknown = {path: _nearest(model, path) for path, e in errors if e["type"] == "extra_forbidden"}
        meant = [
            (*path[:-1], key) for path, key in unknown.items() if key and key not in _at(left, path[:-1])
        ]
        # Only the first round's errors are reported. Later errors come from removing the faulty values.
        for path, error in errors if not dropped else ():
            if path in unknown:
                problems[path] = _unknown(model, path, unknown[path])
            elif path not in meant:
                problems.setdefault(path, _problem(path, error))
        dropped += [*meant, *(_drop(left, path, error) for path, error in errors)]
    return Parsed(None, list(problems.values()), dropped)


def _top_level(value: Any) -> Any:
    """Pulumi keeps a top-level value as text: "" for none, and JSON for a list or a map."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return transform(json.loads(value), lambda _, leaf: leaf)
    return None if value == "" else value


def _at(data: Any, path: KeyPath) -> Any:
    for part in path:
        data = data[part]
    return data


def _path(error: ErrorDetails, data: Any) -> KeyPath:
    """Return the path of the error. pydantic adds the names of union members, which are left out here."""
    path: list[str | int] = []
    for part in error["loc"][: -1 if error["type"] == "missing" else None]:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            data = data[part]  # type: ignore[index]
            path.append(part)
    return (*path, error["loc"][-1]) if error["type"] == "missing" else tuple(path)


def _drop(data: Any, path: KeyPath, error: ErrorDetails) -> KeyPath:
    """Remove or replace the smallest part of the data that ends the error, and return its path."""
    needed, stand_ins = error["type"] == "missing", table(_TABLE)["stand_ins"].items()
    with contextlib.suppress(LookupError):  # Its parent was already removed.
        while path:
            stand_in = next((value for place, value in stand_ins if matches(key_path(place), path)), None)
            if stand_in and error["type"] != "extra_forbidden":
                _at(data, path[:-1])[path[-1]] = stand_in
                break
            # Taking one entry out of a list would renumber the others.
            if not needed and not isinstance(_at(data, path[:-1]), list):
                del _at(data, path[:-1])[path[-1]]
                break
            path, needed = path[:-1], False
    return path


def _keys(model: type[BaseModel], path: KeyPath) -> list[str]:
    """The keys that the map at `path` may have."""
    return sorted({setting.place[-1] for setting in settings(model) if matches(setting.place[:-1], path)})


def _nearest(model: type[BaseModel], path: KeyPath) -> str | None:
    keys = {key.lower(): key for key in _keys(model, path[:-1])}
    typed = str(path[-1]).partition(":")[0].partition(".")[0].lower()
    return next((keys[match] for match in difflib.get_close_matches(typed, keys, 1, 0.6)), None)


def _unknown(model: type[BaseModel], path: KeyPath, nearest: str | None) -> Problem:
    # In `key:value` the space is missing. The value may be a secret, so it is not shown.
    key, colon, _ = str(path[-1]).partition(":")
    homes = sorted((s.place for s in settings(model) if s.place[-1] == key), key=len)
    if colon:
        fix = "Put a space after its colon, and each nested key on its own line"
    elif "." in key:
        fix = "Nest the keys; `pulumi config set` does so with --path"
    elif model is RegionStackConfig and len(path) == 1 and key in _keys(SovereignConfig, ()):
        fix = "Set it in the Sovereign's stack file"
    elif nearest:
        fix = f"Did you mean {nearest}? If not, remove it"
    else:
        fix = f"Use one of {', '.join(_keys(model, path[:-1]))}"
    if homes and not colon and model is not RegionStackConfig:
        *others, last = (f"sovereign:{spell(home)}" for home in homes)
        where = f"{', '.join(others)} or {last}" if others else last
        move = "Move it to the one that you mean" if others else "Move it there"
        fix = f"It belongs at {where}. {fix if nearest else move}"
    return Problem((*path[:-1], f"{key}{colon}"), "is not a setting.", fix)


def _problem(path: KeyPath, error: ErrorDetails) -> Problem:
    kind, context = error["type"], error.get("ctx", {})
    if kind == "missing":
        return Problem(path, "is required.", "Add it")
    if kind == "value_error":
        cause, _, fix = str(context["error"]).rpartition("\n")
        return Problem(path, cause, fix)
    if isinstance(error["input"], Secret):
        return Problem(path, "is stored in clear text, so it cannot be secret.", "Set it without --secret")
    if kind == "literal_error":
        given = repr(error["input"][:40]) if isinstance(error["input"], str) else "this"
        return Problem(path, f"{given} is not a choice.", f"Use {context['expected']}")
    if "ge" in context:
        return Problem(path, f"{error['input']} is too low.", f"Use {context['ge']} or more")
    if "le" in context or "lt" in context:
        most = context["le"] if "le" in context else context["lt"] - 1
        return Problem(path, f"{error['input']} is too high.", f"Use {most} or less")
    if kind == "too_long":
        return Problem(path, "has too many entries.", f"Keep it to {context['max_length']}")
    if kind == "too_short":
        return Problem(path, "is empty.", "Give it an entry")
    what, fix = table(_TABLE)["kinds"].get(kind.split("_")[0], table(_TABLE)["other_kind"])
    return Problem(path, f"must be {what}.", fix)

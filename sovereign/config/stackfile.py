"""Reads a stack file as Pulumi does, and refuses what YAML would silently alter."""

import contextlib
import json
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sovereign.config import bounds, project, strays
from sovereign.config.secret import Secret
from sovereign.config.types import text
from sovereign.errors import NAMESPACE, InputError, KeyPath, Problem, Source

FILE_NAME = re.compile(r"Pulumi\.(.+)\.ya?ml")
MAX_BYTES = 1 << 20

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_RETYPE = "Type an ordinary space in its place"
# Pulumi's YAML library reads text of these forms as a number or a date.
_TYPED = re.compile(
    r"[-+]?(0[xX][\da-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|(\.\d[\d_]*|\d[\d_]*(\.[\d_]*)?)([eE][-+]?\d+)?"
    r"|\.(inf|Inf|INF|nan|NaN|NAN))|\d{4}-\d\d?-\d\d?([Tt ]\d\d?:\d\d?:\d.*)?",
    re.ASCII,
)


@dataclass
class Settings:
    """The `sovereign:` keys of one stack, not yet validated."""

    source: Source
    data: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    token_in_clear: bool = False
    odd_spaces: dict[KeyPath, Problem] = field(default_factory=dict)
    """The likely cause of any problem at these paths. Such a space is no fault by itself."""


class _Loader(yaml.CBaseLoader):
    """A loader that infers no types, so a scalar has a tag only if the file gives it one."""

    DEFAULT_SCALAR_TAG = "?"  # type: ignore[misc]


def read(path: Path) -> Settings:
    settings = Settings(Source())
    reader = _Reader(settings.problems, settings.odd_spaces)
    sections = reader.pairs(_compose(path), ())
    for name in sections:
        if right := strays.meant(name):
            fix = f"Indent it under that, as {right}"
            settings.problems.append(Problem((), f"{name} is outside `config:`.", fix))
    own = project.name(path.absolute().parent)
    for full, node in reader.pairs(sections.get("config"), ()).items():
        namespace, colon, setting = full.partition(":")
        if namespace == NAMESPACE and colon:
            settings.data[setting] = reader.value(node, (setting,))
        elif right := strays.meant(full, own):
            settings.problems.append(Problem((), f"{full} would not be read.", f"Write it as {right}"))
        elif isinstance(node, yaml.MappingNode):
            for inner in (key.value for key, _ in node.value if str(key.value).startswith(f"{NAMESPACE}:")):
                settings.problems.append(Problem((), f"{inner} is inside {full}.", f"Line it up with {full}"))
        elif full == "hcloud:token":
            settings.token_in_clear = isinstance(node, yaml.ScalarNode) and bool(node.value)
    stack = FILE_NAME.fullmatch(path.name)
    as_text = frozenset(name for name, value in settings.data.items() if isinstance(value, str))
    bounds.check_data(path, [_decoded(path, settings.data[name]) for name in as_text])
    settings.source = Source(path, stack[1] if stack else None, as_text)
    return settings


def _decoded(path: Path, written: str) -> object:
    """Pulumi reads a setting's text as JSON if it can, so the limits hold for that too."""
    with contextlib.suppress(ValueError):
        try:
            return json.loads(written)
        except RecursionError:
            raise bounds.too_deep(path) from None
    return written


def _odd_space(written: str, line: int) -> str | None:
    """Web pages and chat programs put such characters into text that is copied from them."""
    if found := re.search(r"[^\S\x00-\x7f]|\u200b", written):
        name = unicodedata.name(found[0], "control character").lower()
        return f"line {line} has a {name} (U+{ord(found[0]):04X}), which YAML does not take for a space."
    return None


def _compose(path: Path) -> yaml.Node | None:
    content = bounds.read(path, MAX_BYTES, "stacks/Pulumi.prod.yaml")
    try:
        bounds.check_yaml(path, yaml.parse(content, _Loader))
        documents: list[yaml.Node] = [each for each in yaml.compose_all(content, _Loader) if each.value]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        lines = list(enumerate(content.decode(errors="replace").split("\n"), 1))[max(0, line - 2) : line]
        if cause := next(filter(None, (_odd_space(written, number) for number, written in lines)), None):
            raise InputError(f"{path}: {cause}\n  {_RETYPE}.") from None
        fix = (
            "On that line and the one before: line up the keys of one map, with plain spaces and no tabs; "
            "put a space after each key's colon; quote values with `: ` or a leading `*&!%@{[`."
        )
        raise InputError(f"{path}: line {line}: {error.problem}.\n  {fix}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: is not text.\n  Save it as UTF-8.") from None
    if documents[1:]:
        line = documents[1].start_mark.line + 1
        raise InputError(f"{path}: line {line}: Pulumi reads nothing after a `---`.\n  Join the two parts.")
    return documents[0] if documents else None


@dataclass
class _Reader:
    problems: list[Problem]
    odd_spaces: dict[KeyPath, Problem]

    def pairs(self, node: yaml.Node | None, path: KeyPath) -> dict[str, yaml.Node]:
        merged: dict[str, yaml.Node] = {}
        own: dict[str, yaml.Node] = {}
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                self.problems.append(Problem(path, f"line {line} is read as a map in a map.", "Quote it"))
            elif key.value == "<<" and not key.style:
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        self.problems.append(Problem(path, f"line {line} merges no map.", "Write <<: *name"))
                    merged = self.pairs(base, path) | merged
            elif key.value in own:
                self.problems.append(Problem(path, f"{key.value} is set again on line {line}.", "Keep one"))
            else:
                if text(self.scalar(key, path)) != key.value:
                    self.altered(key, path)
                self.note_odd_space(key, (*path, key.value))
                own[key.value] = value
        return merged | own

    def value(self, node: yaml.Node, path: KeyPath) -> Any:
        if isinstance(node, yaml.ScalarNode):
            self.note_odd_space(node, path)
            return self.scalar(node, path)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*path, index)) for index, item in enumerate(node.value)]
        pairs = {name: self.value(item, (*path, name)) for name, item in self.pairs(node, path).items()}
        return Secret() if list(pairs) == ["secure"] and isinstance(pairs["secure"], str) else pairs

    def scalar(self, node: yaml.ScalarNode, path: KeyPath) -> Any:
        written: str = node.value
        tagged = node.tag != _Loader.DEFAULT_SCALAR_TAG
        if node.tag == "tag:yaml.org,2002:str" or (node.style and not tagged):
            return written
        if not tagged:
            if written in _WORDS:
                return _WORDS[written]
            if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", written):
                return int(written)
            if re.fullmatch(r"-?[0-9]+\.[0-9]*[1-9]", written) and repr(float(written)) == written:
                return float(written)
        if tagged or _TYPED.fullmatch(written):
            self.altered(node, path)
        return written

    def note_odd_space(self, node: yaml.ScalarNode, path: KeyPath) -> None:
        if not node.style and (cause := _odd_space(node.value, node.start_mark.line + 1)):
            self.odd_spaces[path] = Problem(path, cause, _RETYPE)

    def altered(self, node: yaml.ScalarNode, path: KeyPath) -> None:
        cause = f"YAML would alter the unquoted value on line {node.start_mark.line + 1}."
        self.problems.append(Problem(path, cause, "To keep it as written, quote it"))

"""The error types, and how they are shown to the operator."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

KeyPath = tuple[str | int, ...]
NAMESPACE = "sovereign"


class SovereignError(Exception):
    """A failure whose message explains it fully, so it is shown with no traceback."""

    exit_code = 1


class InputError(SovereignError):
    """Bad input: nothing was changed."""

    exit_code = 2


@contextmanager
def file_errors(place: Path, fix: str, *, inside: bool = False) -> Iterator[None]:
    """Blames a failure of the file system on the path that the operator gave, or on the file `inside` it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{(inside and error.filename) or place}: {error.strerror}.\n  {fix}") from None


def key(path: KeyPath) -> str:
    """The path as `pulumi config set --path` takes it."""
    text = f"{NAMESPACE}:"
    for position, part in enumerate(path):
        if isinstance(part, int):
            text += f"[{part}]"
        elif position == 0:
            text += part
        elif re.fullmatch(r"[\w-]+", part):
            text += f".{part}"
        else:
            text += f"[{json.dumps(part)}]"
    return text


def some(names: Iterable[str], limit: int, separator: str = ", ") -> str:
    """The first few of a list that may be long, for a message."""
    listed = list(names)
    return separator.join(listed[:limit]) + (f" and {len(listed) - limit} more" if listed[limit:] else "")


@dataclass(frozen=True)
class Source:
    """Where a config came from, as far as that is known."""

    file: Path | None = None
    stack: str | None = None
    as_text: frozenset[str] = frozenset()
    """The settings that the file holds as JSON text."""


@dataclass(frozen=True)
class Edit:
    """One change to a stack file. A value of None removes the key."""

    path: KeyPath
    value: str | int | bool | None = None

    def command(self, source: Source) -> str:
        # With --path, Pulumi would replace the JSON text with an empty list or map.
        if self.path[1:] and self.path[0] in source.as_text:
            change = "remove {}" if self.value is None else "set {} to {}"
            return "in its JSON text, " + change.format(key(self.path), json.dumps(self.value))
        words = ["pulumi", "config", "rm" if self.value is None else "set"]
        words += ["--stack", source.stack] if source.stack else []
        words += ["--path", key(self.path)]
        if self.value is not None:
            words.append(str(self.value).lower() if isinstance(self.value, bool) else str(self.value))
        return shlex.join(words)


@dataclass(frozen=True)
class Problem:
    """One error or warning: the key that it is about, its cause, and a fix."""

    path: KeyPath
    cause: str
    fix: str = ""
    edits: tuple[Edit, ...] = ()
    source: Source | None = None
    """Set when the key is in another file than the one being read."""

    def format(self, source: Source) -> str:
        source = self.source or source
        place = [str(source.file)] if source.file else []
        lines = [": ".join([*place, *([key(self.path)] if self.path else []), self.cause])]
        commands = [edit.command(source) for edit in self.edits]
        if len(commands) == 1:
            lines.append(f"  {self.fix}: {commands[0]}")
        elif self.fix:
            lines += [f"  {self.fix}{':' if commands else '.'}", *(f"    {line}" for line in commands)]
        return "\n".join(lines)


class ConfigError(InputError):
    """Every problem of one config."""

    def __init__(self, problems: Iterable[Problem], source: Source | None = None) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(problem.format(source or Source()) for problem in self.problems))

"""The limits on the files that we read. They are checked first, so that no later step meets a huge input."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from sovereign.errors import InputError, file_errors
from sovereign.yamlsize import DataSize, EndlessAlias, measure

MAX_VALUES = 50_000
MAX_DEPTH = 40
MAX_CHARACTERS = 4 << 20

_KEEP_SMALL = "Keep large data in your Git repository."


def _check_size(file: Path, size: DataSize) -> None:
    if size.depth > MAX_DEPTH:
        raise too_deep(file)
    if size.values > MAX_VALUES:
        raise InputError(f"{file}: expands to more than {MAX_VALUES:,} values.\n  {_KEEP_SMALL}")
    if size.characters > MAX_CHARACTERS:
        raise InputError(f"{file}: expands to more than {MAX_CHARACTERS:,} characters.\n  {_KEEP_SMALL}")


def too_deep(file: Path) -> InputError:
    return InputError(f"{file}: is nested more than {MAX_DEPTH} deep.\n  Look for unclosed brackets.")


def read(file: Path, most: int, example: str) -> bytes:
    """Read a file of up to `most` bytes. `example` is the name of a file of the wanted kind."""
    with file_errors(file, f"Name a file like {example}."), file.open("rb") as stream:
        content = stream.read(most + 1)
    if len(content) > most:
        raise InputError(f"{file}: is over {most:,} bytes.\n  {_KEEP_SMALL}")
    return content


def check_yaml(file: Path, events: Iterable[yaml.Event]) -> None:
    try:
        for _, size in measure(events):
            _check_size(file, size)
    except EndlessAlias as error:
        fix = f"Take *{error.event.anchor} out of the value that &{error.event.anchor} names."
        raise InputError(f"{file}: expands without end.\n  {fix}") from None


def check_data(file: Path, data: object) -> None:
    """Check data that has no aliases, such as JSON."""
    total, level = DataSize(), [data]
    while level:
        maps = [item for item in level if isinstance(item, dict)]
        lists = [item for item in level if isinstance(item, list)]
        total.values += len(level) + sum(map(len, maps))
        total.depth += bool(maps or lists)
        _check_size(file, total)
        level = [item for items in (*map(dict.values, maps), *lists) for item in items]

"""Matches paths against patterns in the format of .gitignore, as Flux reads them."""

import re
import warnings
from collections.abc import Callable, Iterable

import re2
from pathspec import PathSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern


class Patterns:
    def __init__(self, lines: Iterable[str], folder: str = "") -> None:
        """`folder` holds the file with these lines. It ends with a slash, or is "" for the root."""
        self._folder = folder
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # Python warns of `[[`.
            patterns = list(filter(None, map(_parsed, lines)))
        # Python's own engine would take hours for a pattern with many stars.
        self._spec = PathSpec(patterns, backend="re2")

    def match(self, path: str) -> bool | None:
        """The last pattern that matches decides: a `!` pattern gives False. None means that none matches."""
        if not path.startswith(self._folder):
            return None
        # RE2 takes only valid UTF-8, and a file's name need not be.
        return self._spec.check_file(
            path.removeprefix(self._folder).encode(errors="replace").decode()
        ).include


def matcher(lists: list[tuple[str, str]]) -> Callable[[str], bool]:
    """Join several lists of patterns, each with its folder. A later list wins over an earlier one."""
    ranked = [Patterns(lines.splitlines(), folder) for folder, lines in reversed(lists)]
    return lambda path: next((found for each in ranked if (found := each.match(path)) is not None), False)


def _parsed(line: str) -> GitIgnoreSpecPattern | None:
    """A malformed pattern matches nothing."""
    try:
        # To Flux, only `^` negates a range.
        pattern = GitIgnoreSpecPattern(line.replace("[!", r"[\!"))
        PathSpec([pattern], backend="re2")
    except (ValueError, re.error, re2.error):
        return None
    return pattern

"""Finds the key that was probably meant, in settings that are passed through to another program."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sovereign.data import table
from sovereign.errors import KeyPath, Problem


def nearest(typed: str, known: Collection[str], likeness: float = 0.8) -> str | None:
    words = {_bare(word): word for word in known}
    return next((words[match] for match in difflib.get_close_matches(_bare(typed), words, 1, likeness)), None)


def _bare(word: str) -> str:
    return word.lower().replace("-", "").replace("_", "")


def unknown(path: KeyPath, cause: str, meant: str | None) -> Problem:
    return Problem(
        path, cause, f"Did you mean {meant}? If not, check the name" if meant else "Check the name"
    )


def chart_values(values: Mapping[str, Any], chart: str, path: KeyPath, group: str = "") -> Iterator[Problem]:
    """Report the Helm values that look mistyped. `chart` names the table that has the chart's keys.

    A chart also reads values that it does not list, so a key that resembles no known key is left alone.
    """
    if not values:
        return
    keys = table(chart)["keys"]
    known = keys.get(group, "enabled").split()
    for name, value in values.items():
        where, inner = (*path, name), f"{group}.{name}".lstrip(".")
        if name in known:
            if isinstance(value, dict) and (
                inner in keys or not re.search("(?i)labels|annotations|selector|config$", name)
            ):
                yield from chart_values(value, chart, where, inner)
            elif inner in keys and value is not None:
                yield Problem(where, "is a map in the chart.", "Write it as {key: value}")
        elif "." in name and name.partition(".")[0] in known:
            yield Problem(where, "is one key with a dot in it, so the chart ignores it.", "Nest the keys")
        elif not group and name in ("values", "cilium", "flux", "flux2"):
            yield Problem(
                where, "is not a value of the chart, so it is ignored.", "Move its keys one level up"
            )
        elif meant := nearest(name, known):
            yield unknown(
                where, "is not a value that we know in this chart, and Helm ignores unknown ones.", meant
            )

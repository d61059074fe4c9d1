"""Finds out how the Pulumi that runs this program was started. Pulumi does not tell a program that."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import psutil

from sovereign.config import project

_OFF = ("false", "0", "f")


def refreshes() -> bool | None:
    """Whether it has just read every resource, so that its state is newer than the one that it exports.

    None if the program was not started by Pulumi's command line, as with an inline program.
    """
    for process in psutil.Process().parents():
        try:
            words = process.cmdline()
        except psutil.Error:
            continue
        if words and Path(words[0]).stem == "pulumi":
            file = project.project_file(Path.cwd())
            return _asks_for_refresh(words[1:], (project.load(file) if file else {}).get("options") or {})
    return None


def _asks_for_refresh(words: Sequence[str], options: dict[str, object]) -> bool:
    given = [
        found[1] or "true"
        for word in words
        if (found := re.fullmatch(r"(?:--refresh|-[yf]*r[yf]*)(?:=(.*))?", word))
    ]
    if value := given[-1] if given else os.environ.get("PULUMI_OPTION_REFRESH"):
        return value.lower() not in _OFF
    return options.get("refresh") == "always" or not {"refresh", "destroy"}.isdisjoint(words[:1])

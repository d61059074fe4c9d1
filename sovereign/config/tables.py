"""Reads the tables that lie beside our modules as YAML files.

A long list of names is written as text, with spaces between them, because that loads much faster.
"""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parents[1]


@cache
def table(name: str) -> dict[str, Any]:
    """`name` is a path in the package, such as `plan/catalog`. The result is shared, so never change it."""
    content: dict[str, Any] = yaml.load((_PACKAGE / f"{name}.yaml").read_bytes(), yaml.CSafeLoader)
    return content


def key_path(dotted: str) -> tuple[str, ...]:
    """A table writes a path with dots, as in `ipam.mode`."""
    return tuple(dotted.split("."))

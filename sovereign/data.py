"""The files that ship with the package.

The folders are inside it in a wheel, and beside it in a checkout. A table is a YAML file beside its module.
A long list of names is written there as text with spaces between them, because that loads much faster.
"""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
EXAMPLES = _ROOT / "examples"
STACKS = _ROOT / "stacks"
DEMO_STACK = STACKS / "Pulumi.three-regions.yaml"


@cache
def table(name: str) -> dict[str, Any]:
    """`name` is a path in the package, such as `plan/catalog`. The result is shared, so never change it."""
    content: dict[str, Any] = yaml.load((_PACKAGE / f"{name}.yaml").read_bytes(), yaml.CSafeLoader)
    return content

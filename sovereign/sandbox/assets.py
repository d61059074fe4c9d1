"""The tables and shell scripts that lie beside the sandbox's code."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

FOLDER = Path(__file__).parent


@cache
def table(name: str) -> Any:
    """Every caller gets the same object, and must not change it."""
    return yaml.load((FOLDER / f"{name}.yaml").read_text(encoding="utf-8"), yaml.CSafeLoader)


def script(name: str) -> str:
    return (FOLDER / f"scripts/{name}.sh").read_text(encoding="utf-8")


def settings(program: str, **values: object) -> dict[str, str]:
    """A section of programs.yaml, with the values filled in."""
    return {name: text.format_map(values) for name, text in table("programs")[program].items()}

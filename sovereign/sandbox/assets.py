"""The tables and shell scripts that lie beside the sandbox's code."""

from pathlib import Path
from typing import Any

from sovereign import data

FOLDER = Path(__file__).parent


def table(name: str) -> Any:
    return data.table(f"sandbox/{name}")


def script(name: str) -> str:
    return (FOLDER / f"scripts/{name}.sh").read_text(encoding="utf-8")


def settings(program: str, **values: object) -> dict[str, str]:
    """A section of programs.yaml, with the values filled in."""
    return {name: text.format_map(values) for name, text in table("programs")[program].items()}

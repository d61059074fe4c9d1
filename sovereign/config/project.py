"""Finds a Pulumi project and its stack files, as Pulumi does."""

from pathlib import Path
from typing import Any

import yaml

_ENDINGS = ("yaml", "yml")


def project_file(start: Path) -> Path | None:
    candidates = (folder / f"Pulumi.{ending}" for folder in (start, *start.parents) for ending in _ENDINGS)
    return next((file for file in candidates if file.is_file()), None)


def load(file: Path) -> dict[str, Any]:
    """Read a YAML map. Any other file gives an empty map, because Pulumi reports that error itself."""
    try:
        content = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def name(start: Path) -> str | None:
    return load(project).get("name") if (project := project_file(start)) else None


def resolved(start: Path, path: str | Path) -> Path:
    """A path from a stack file. It is relative to the project, or to `start` outside any project."""
    return (project.parent if (project := project_file(start)) else start) / Path(path).expanduser()


def stack_folder(project: Path) -> Path:
    """Where the stack files of this project file are."""
    return project.parent / str(load(project).get("stackConfigDir") or "")


def stack_file(start: Path, stack: str) -> Path | None:
    if not (project := project_file(start)):
        return None
    files = (stack_folder(project) / f"Pulumi.{stack}.{ending}" for ending in _ENDINGS)
    file = next((file for file in files if file.is_file()), None)
    return file.relative_to(start) if file and file.is_relative_to(start) else file

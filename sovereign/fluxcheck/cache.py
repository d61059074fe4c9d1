"""Keeps the output of each build on disk, under a hash of all that went into it, and Flux's schemas."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from sovereign import pins, tools

FOLDER_VARIABLE = "SOVEREIGN_CHECK_CACHE"
MOST_BYTES = 100_000_000
# Raise this when the same inputs come to give another entry.
_FORMAT = 1
_BLOCK = 4096
_OURS = re.compile(r"[0-9a-f]{64}\.build.*")
_SECRET_KIND = re.compile(rb"kind\W+Secret\b")
_SECRET_DATA = re.compile(rb"stringData|(?<!meta)data\b")


def folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or tools.cache() / "builds")


def build_entry(path: str, spec: Mapping[str, Any], files: Mapping[str, bytes]) -> Path | None:
    """Return the file that keeps a build, or None if its inputs may hold a secret."""
    settings = json.dumps([_FORMAT, pins.PROGRAMS["flux"], path, spec]).encode()
    if _may_hold_secret([settings, *files.values()]):
        return None
    digest = hashlib.sha256(settings)
    for name, content in sorted(files.items()):
        digest.update(json.dumps([name, len(content)]).encode() + content)
    return folder() / f"{digest.hexdigest()}.build"


def read(file: Path) -> list[dict[str, Any]] | None:
    """Return an entry's objects. An entry that is missing, unreadable or damaged gives None."""
    try:
        checksum, _, content = file.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(file.name, content):
        return None
    with suppress(OSError):
        os.utime(file)
    objects: list[dict[str, Any]] = json.loads(content)
    return objects


def write_build(file: Path, objects: list[dict[str, Any]]) -> None:
    content = json.dumps(objects, default=str, skipkeys=True).encode()
    # A patch can turn any object into a Secret. And JSON cannot hold all that YAML can.
    if not _may_hold_secret([content]) and json.loads(content) == objects:
        _write(file, content)


def remembered(name: str, derive: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Derive some schemas only once. A cache that is damaged or cannot be written only costs time."""
    file = tools.cache() / "schemas" / name
    if not (objects := read(file)):
        objects = derive()
        _write(file, json.dumps(objects).encode())
    return objects


def _write(file: Path, content: bytes) -> None:
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=file.parent, prefix=file.name, delete=False) as draft:
            draft.write(_checksum(file.name, content) + b"\n" + content)
        Path(draft.name).replace(file)


def trim() -> None:
    """Remove the entries that were used longest ago, until the rest fit into `MOST_BYTES`."""
    with suppress(OSError):
        entries = [(each.stat(), each.path) for each in os.scandir(folder()) if _OURS.fullmatch(each.name)]
        total = 0
        for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns, reverse=True):
            total += max(status.st_size, _BLOCK)
            if total > MOST_BYTES:
                with suppress(OSError):
                    Path(path).unlink()


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).hexdigest().encode()


def _may_hold_secret(texts: Iterable[bytes]) -> bool:
    # This reads text, not objects, so that it also finds a Secret inside a patch or inside Helm values.
    return any(
        b"secretgenerator" in text.lower() or (_SECRET_KIND.search(text) and _SECRET_DATA.search(text))
        for text in texts
    )

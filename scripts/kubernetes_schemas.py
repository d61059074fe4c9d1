"""Writes the schemas that `sovereign check` ships. `make schemas` runs it.

The argument is the wheel of kubernetes-validate. It is only read, so it need not be installed.
"""

import gzip
import importlib
import json
import pkgutil
import re
import sys
import zipfile
from typing import Any

from lightkube import resources
from lightkube.core.resource import NamespacedResource, api_info

from sovereign.fluxcheck.schemas import KUBERNETES_FILE

DEFINITIONS = re.compile(r".*/v(\d+)\.(\d+)\.\d+-local/_definitions\.json")
# The check reads none of these, and they make up most of a schema.
UNUSED = re.compile(r"description|x-kubernetes-(list-.*|patch-.*|map-type|unions)")


def trimmed(schema: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in schema.items() if not UNUSED.fullmatch(key)}
    if "properties" in kept:
        kept["properties"] = {name: trimmed(inner) for name, inner in kept["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(kept.get(key), dict):
            kept[key] = trimmed(kept[key])
    return kept


def releases(wheel: str) -> dict[str, dict[str, Any]]:
    """Map each release to its definitions, oldest first."""
    with zipfile.ZipFile(wheel) as archive:
        matches = filter(None, map(DEFINITIONS.fullmatch, archive.namelist()))
        files = sorted((int(match[1]), int(match[2]), match[0]) for match in matches)
        return {f"{major}.{minor}": json.loads(archive.read(file))["$defs"] for major, minor, file in files}


def namespaced_kinds() -> list[str]:
    """The schemas do not say which kinds live in a namespace, but lightkube does."""
    found = set()
    for module in pkgutil.iter_modules(resources.__path__, "lightkube.resources."):
        for each in vars(importlib.import_module(module.name)).values():
            if isinstance(each, type) and issubclass(each, NamespacedResource):
                resource = api_info(each).resource
                found.add(f"{resource.group}/{resource.kind}")
    return sorted(found)


def main(wheel: str) -> None:
    by_release = releases(wheel)
    # Most definitions are the same in many releases, so each is stored once, with its releases.
    users: dict[tuple[str, str], list[str]] = {}
    for release, definitions in by_release.items():
        for name, schema in definitions.items():
            users.setdefault((name, json.dumps(trimmed(schema))), []).append(release)
    content = {
        "releases": list(by_release),
        "namespaced": namespaced_kinds(),
        "definitions": [[name, json.loads(schema), its] for (name, schema), its in sorted(users.items())],
    }
    KUBERNETES_FILE.write_bytes(gzip.compress(json.dumps(content, separators=(",", ":")).encode(), mtime=0))
    print(f"Wrote {KUBERNETES_FILE} for Kubernetes {', '.join(by_release)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])

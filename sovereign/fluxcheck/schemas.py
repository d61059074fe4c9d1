"""The schemas of Flux's kinds, from the pinned program, and of Kubernetes' kinds, from a data file."""

import gzip
import json
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from sovereign import pins, tools
from sovereign.errors import SovereignError
from sovereign.fluxcheck.cache import remembered
from sovereign.fluxcheck.flux import OFFLINE
from sovereign.fluxcheck.manifests import documents, items, table, text

Schema = dict[str, Any]

KUBERNETES_FILE = Path(__file__).with_name("kubernetes_schemas.json.gz")
_EXTRA_CONTROLLERS = "image-reflector-controller,image-automation-controller,source-watcher"
_EXPORT_SECONDS = 60


@dataclass(frozen=True)
class Api:
    """The kinds that one release of Flux or Kubernetes serves."""

    name: str
    kinds: dict[tuple[str, str], dict[str, Schema]]
    """Maps a group and a kind to the schema of each version."""
    definitions: dict[str, Schema]
    """What a `$ref` in those schemas points at."""


def minor(version: str) -> str:
    """Return `1.36` for `v1.36.4+k3s1`."""
    found = re.search(r"\d+\.\d+", version)
    return found[0] if found else ""


FLUX_MINOR = minor(pins.PROGRAMS["flux"][0])


def is_flux(group: str) -> bool:
    return group.endswith(".toolkit.fluxcd.io") or group == "source.extensions.fluxcd.io"


@cache
def is_built_in(group: str) -> bool:
    """Whether an API group belongs to Flux or to Kubernetes. A CRD's group must have a dot."""
    newest = kubernetes(kubernetes_releases()[-1])
    return "." not in group or is_flux(group) or any(group == each for each, _ in newest.kinds)


def is_namespaced(group: str, kind: str) -> bool:
    """Whether a kind belongs to Flux or to Kubernetes, and lives in a namespace."""
    return is_flux(group) or f"{group}/{kind}" in _shipped()["namespaced"]


def kubernetes_releases() -> list[str]:
    """The releases that have schemas, oldest first."""
    return list(_shipped()["releases"])


@cache
def _shipped() -> Any:
    return json.loads(gzip.decompress(KUBERNETES_FILE.read_bytes()))


@cache
def kubernetes(release: str) -> Api:
    definitions = {
        name: schema for name, schema, releases in _shipped()["definitions"] if release in releases
    }
    kinds: dict[tuple[str, str], dict[str, Schema]] = {}
    for schema in definitions.values():
        for each in items(schema, "x-kubernetes-group-version-kind"):
            if "metadata" in table(schema, "properties"):
                kinds.setdefault((each["group"], each["kind"]), {})[each["version"]] = schema
    return Api(f"Kubernetes {release}", kinds, definitions)


@cache
def flux() -> Api:
    kinds = {
        (text(body, "spec", "group"), text(body, "spec", "names", "kind")): {
            text(version, "name"): table(version, "schema", "openAPIV3Schema")
            for version in items(body, "spec", "versions")
            if table(version).get("served")
        }
        for body in remembered(pins.PROGRAMS["flux"][0].replace("==", "-"), _flux_definitions)
    }
    return Api(f"Flux {FLUX_MINOR}", kinds, {})


def _flux_definitions() -> list[Any]:
    command = [str(tools.pinned("flux")), "install", "--export", f"--components-extra={_EXTRA_CONTROLLERS}"]
    try:
        done = subprocess.run(
            command,
            env=OFFLINE,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_EXPORT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise SovereignError(f"Could not read Flux's schemas: {error}") from error
    return [body for body in documents(done.stdout) if body["kind"] == "CustomResourceDefinition"]

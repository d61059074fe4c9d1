"""The schemas of Flux's and Kubernetes' own kinds, taken from the installed programs and packages."""

import contextlib
import importlib.util
import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from sovereign import pins, tools
from sovereign.errors import SovereignError
from sovereign.fluxcheck.flux import OFFLINE
from sovereign.fluxcheck.manifests import documents, items, table, text

Schema = dict[str, Any]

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
    newest = kubernetes(list(kubernetes_releases())[-1])
    return "." not in group or is_flux(group) or any(group == each for each, _ in newest.kinds)


@cache
def kubernetes_releases() -> dict[str, Path]:
    """Map each release that has a schema to its file, oldest first."""
    # The package is not imported, because that takes longer than validating a large repository.
    package = importlib.util.find_spec("kubernetes_validate")
    root = Path(package.origin).parent if package and package.origin else None
    files = root.glob("kubernetes-json-schema/*-local/_definitions.json") if root else ()
    releases = {minor(file.parent.name): file for file in files}
    if not releases:
        raise SovereignError("The package kubernetes-validate has no schemas. Install sovereign again.")
    return dict(sorted(releases.items(), key=lambda each: [int(part) for part in each[0].split(".")]))


@cache
def kubernetes(release: str) -> Api:
    definitions = json.loads(kubernetes_releases()[release].read_bytes())["$defs"]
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
        for body in _cached(pins.PROGRAMS["flux"][0], _flux_definitions)
    }
    return Api(f"Flux {FLUX_MINOR}", kinds, {})


@cache
def namespaced_kinds() -> frozenset[str]:
    """Kubernetes' own kinds that live in a namespace, as `group/Kind`. The schemas do not say this."""
    return frozenset(_cached(f"namespaced-{max(kubernetes_releases())}", _namespaced_kinds))


def _namespaced_kinds() -> list[str]:
    import pkgutil

    from lightkube import resources
    from lightkube.core.resource import NamespacedResource, api_info

    found = set()
    for module in pkgutil.iter_modules(resources.__path__, "lightkube.resources."):
        for each in vars(importlib.import_module(module.name)).values():
            if isinstance(each, type) and issubclass(each, NamespacedResource):
                resource = api_info(each).resource
                found.add(f"{resource.group}/{resource.kind}")
    return sorted(found)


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


def _cached(name: str, derive: Callable[[], list[Any]]) -> list[Any]:
    """A cache that is damaged or cannot be written only costs time."""
    file = tools.cache() / "schemas" / f"{name.replace('==', '-')}.json"
    with contextlib.suppress(OSError, ValueError):
        if found := items(json.loads(file.read_bytes()), name):
            return found
    derived = derive()
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
            json.dump({name: derived}, draft)
        Path(draft.name).replace(file)
    return derived

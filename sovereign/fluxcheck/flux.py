"""Runs the real `flux` program, for kustomize's build and for Flux's variable substitution."""

import json
import os
import posixpath
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from sovereign import tools
from sovereign.errors import SovereignError
from sovereign.fluxcheck import cache, limits
from sovereign.fluxcheck.manifests import items, load, mappings, table, text
from sovereign.fluxcheck.staging import StagedFiles, Unbuildable, refuse_past_limits
from sovereign.fluxcheck.tree import KUSTOMIZATION_FILES, Tree, clamp
from sovereign.fluxcheck.yaml_errors import explained

BUILD_SECONDS = 300
# The staged copy has no remote references. In case one is missed, this environment has no git to run, and its
# proxy has a port number that no socket can have.
OFFLINE = {
    "PATH": os.devnull,
    "HTTP_PROXY": "http://127.0.0.1:99999",
    "HTTPS_PROXY": "http://127.0.0.1:99999",
}

_ORIGIN = "config.kubernetes.io/origin"
_DISGUISE = "UnmaskedSecret"
_UNPRINTABLE = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class Built:
    """One Kustomization's output, not yet substituted."""

    objects: tuple[tuple[str, dict[str, Any]], ...] = ()
    """Pairs of a file and an object that comes from that file."""
    read: tuple[str, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()
    failure: Unbuildable | None = None


def build(tree: Tree, spec: Mapping[str, Any]) -> Built:
    folder = tree.resolve(clamp(text(spec, "path")))
    stage = StagedFiles(tree)
    try:
        if folder not in tree.folders:
            message = f"the path {text(spec, 'path')} does not exist, or the source ignores it"
            raise Unbuildable("dependency", message)
        components = [
            component
            for component in map(str, items(spec, "components"))
            if not spec.get("ignoreMissingComponents") or clamp(f"{folder}/{component}") in tree.folders
        ]
        stage.add_root(folder, components)
        rest = {key: value for key, value in spec.items() if key not in ("path", "components")}
        bodies = _cached(stage, folder, rest)
    except RecursionError:
        message = "the build is past a limit of the check: its folders or bases are nested too deeply"
        return Built((), stage.read, tuple(stage.left_out), Unbuildable("build", message))
    except Unbuildable as error:
        failure = explained(error, stage)
        failure.file = failure.file or _blamed(stage, str(failure))
        return Built((), stage.read, tuple(stage.left_out), failure)
    objects = tuple((_origin(tree, folder, body), body) for body in bodies)
    return Built(objects, stage.read, tuple(stage.left_out))


def substitute(values: Sequence[Any], variables: Mapping[str, str], secret: bool = False) -> list[Any]:
    """Return each value as Flux would substitute it if it were part of an object."""
    carrier = {"apiVersion": "sovereign/v1", "kind": "Values", "metadata": {"name": "values"}}
    with TemporaryDirectory(prefix="sovereign-check-") as directory:
        repo = Path(directory, "repo")
        repo.mkdir()
        (repo / "kustomization.yaml").write_text("resources: [values.yaml]\n")
        body = carrier | {"values": [{"is": value} for value in values]}
        (repo / "values.yaml").write_bytes(
            yaml.dump(body, Dumper=yaml.CSafeDumper, default_style='"', encoding="utf-8")
        )
        # With no variable at all, Flux would not even fill in defaults.
        spec = {"postBuild": {"substitute": {"SOVEREIGN_CHECK": "", **variables}}}
        results = items(run(Path(directory), "", spec, secret), 0, "values")
    if len(results) != len(values):
        raise Unbuildable("build", "a brace or a quote is never closed")
    return [table(result).get("is") for result in results]


def run(directory: Path, folder: str, spec: Mapping[str, Any], secret: bool = False) -> list[dict[str, Any]]:
    """With `secret`, the spec is written to no file, and what flux says about a failure is dropped."""
    kustomization = {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "check"},
        "spec": spec,
    }
    written = _as_yaml(kustomization)
    file = "/dev/stdin" if secret else "kustomization.json"
    if not secret:
        (directory / file).write_bytes(written)
    command = [str(tools.pinned("flux")), "build", "kustomization", "check", "--dry-run"]
    command += [f"--kustomization-file={file}", f"--path=repo/{folder}"]
    try:
        done = subprocess.run(
            command,
            cwd=directory,
            # A build is short, so frequent garbage collection would only slow it down.
            env=OFFLINE | {"HOME": str(directory), "TMPDIR": str(directory), "GOGC": "400"},
            input=written if secret else b"",
            capture_output=True,
            timeout=BUILD_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise Unbuildable("build", f"flux build did not finish within {BUILD_SECONDS} s") from error
    except OSError as error:
        raise SovereignError(f"Could not run {command[0]}: {error.strerror}") from error
    if done.returncode:
        said = "flux refuses a secret value" if secret else _complaint(done.stderr, directory)
        raise Unbuildable("build", said)
    try:
        limits.check_output(done.stdout)
        return load(done.stdout)
    except limits.OverLimit as error:
        raise Unbuildable("build", f"the result is past a limit of the check: {error}") from None
    except yaml.YAMLError:
        raise Unbuildable("build", "the result holds a value that does not fit its YAML type") from None


def _complaint(stderr: bytes, directory: Path) -> str:
    """Shorten what a failed flux printed."""
    said = stderr.decode(errors="replace")
    if crash := re.search(r"^(?:panic|fatal error): (.*)", said, re.MULTILINE):
        return f"flux crashes ({crash[1].rpartition(': ')[2][:100]})"
    said = " ".join(said.split("✗", 1)[-1].split())
    said = said.replace(f"{directory.resolve()}/repo/", "")
    said = said.removesuffix(": map[interface {}]interface {}")  # The pattern below would match this.
    # Kustomize quotes whole objects and patches, and a Secret may be one of them.
    said = re.sub(r"`.*`|(\{|map\[|\[patch: ).*[\]}]", "...", said)
    return said if len(said) < 600 else f"{said[:200]} ... {said[-400:]}"


def _as_yaml(value: Any) -> bytes:
    """Write JSON that is also valid YAML, which allows no control characters and no surrogate pairs."""
    written = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", written).encode(errors="replace")


def _cached(stage: StagedFiles, folder: str, spec: dict[str, Any]) -> list[dict[str, Any]]:
    entry = cache.build_entry(folder, spec, stage.contents)
    if entry and (bodies := cache.read(entry)) is not None:
        return bodies
    stage.check_limits()
    for patch in items(spec, "patches"):
        refuse_past_limits(text(patch, "patch"), inline=True)
    with TemporaryDirectory(prefix="sovereign-check-") as directory:
        stage.write(Path(directory, "repo"))
        bodies = _build(Path(directory), folder, spec)
    if entry:
        cache.write_build(entry, bodies)
    return bodies


def _build(directory: Path, folder: str, spec: dict[str, Any]) -> list[dict[str, Any]]:
    try:
        return run(directory, folder, spec)
    except Unbuildable as failure:
        if "failed to mask secret" not in str(failure):
            raise
    # The flux program requires base64 in a Secret's data, but the controller allows a placeholder there. So
    # Secrets get another kind during the build.
    rename = json.dumps([{"op": "replace", "path": "/kind", "value": _DISGUISE}])
    patches = [*items(spec, "patches"), {"target": {"kind": "Secret"}, "patch": rename}]
    bodies = run(directory, folder, spec | {"patches": patches})
    return [body | {"kind": "Secret"} if body["kind"] == _DISGUISE else body for body in bodies]


def _blamed(stage: StagedFiles, said: str) -> str:
    """Return the last file that kustomize's message names unambiguously, or else the first kustomization."""
    for name in reversed(re.findall(r"[\w./-]+\.ya?ml", said)):
        if len(meant := [path for path in stage.read if f"/{path}".endswith("/" + clamp(name))]) == 1:
            return meant[0]
    return next((path for path in stage.read if posixpath.basename(path) in KUSTOMIZATION_FILES), "")


def _origin(tree: Tree, folder: str, body: dict[str, Any]) -> str:
    note = str(table(body, "metadata", "annotations").pop(_ORIGIN, ""))
    plain = re.fullmatch(r"path: ([\w./-]+)\n", note)
    origin = {"path": plain[1]} if plain else table(mappings(note), 0)
    path = text(origin, "path") or text(origin, "configuredIn") or "kustomization.yaml"
    return tree.origin(clamp(posixpath.join(folder, path)))

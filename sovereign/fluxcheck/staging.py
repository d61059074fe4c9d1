"""The private copy that one build runs in.

`flux build` rewrites the folder that it is given, follows any path and fetches any URL. So it gets only
the files that its kustomizations name, as plain files, with every remote reference taken out.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sovereign.fluxcheck import limits, tables
from sovereign.fluxcheck.manifests import items, load, mappings
from sovereign.fluxcheck.tree import KUSTOMIZATION_FILES, Tree, is_yaml

REMOTE = re.compile(r"[a-z][a-z0-9+.-]*://|git::|gh:|github\.com[:/]|[a-z][\w-]*@[^/:]+[:/]", re.IGNORECASE)

_FLUX_KUSTOMIZATION = re.compile(rb"kustomize\.toolkit\.fluxcd\.io/v\d")


class Unbuildable(Exception):
    def __init__(self, rule: str, message: str, file: str = "", needle: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.rule, self.file, self.needle, self.line = rule, file, needle, line


def refuse_past_limits(
    source: str | bytes, file: str = "", inline: bool = False, parsed: bool = True
) -> None:
    """`inline` is for YAML that is written as text in the file. Without `parsed`, only the size counts."""
    try:
        (limits.check_yaml if parsed else limits.check_size)(source)
    except limits.OverLimit as error:
        message = f"{'a patch' if inline else 'the file'} is past a limit of the check: {error}"
        raise Unbuildable("build", message, file, line=0 if inline else error.line) from error


@dataclass
class StagedFiles:
    tree: Tree
    contents: dict[str, bytes] = field(default_factory=dict)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    """Each reference that was not followed, after the file that holds it."""
    manifests: list[str] = field(default_factory=list)
    """The files that kustomize reads as objects or patches."""
    _entered: set[str] = field(default_factory=set)
    _yaml: set[str] = field(default_factory=set)

    @property
    def read(self) -> tuple[str, ...]:
        return tuple(filter(None, map(self.tree.origin, self.contents)))

    def add_root(self, folder: str, components: list[str]) -> None:
        file = self.tree.kustomization(folder)
        body = self._parse(file) if file else {"resources": list(self._scan(folder, folder))}
        if components:
            body["components"] = items(body, "components") + components
        body["buildMetadata"] = ["originAnnotations"]
        self._add_kustomization(file or posixpath.join(folder, KUSTOMIZATION_FILES[0]), body)

    def check_limits(self) -> None:
        """Check the files that only flux parses. The others were checked when they were read."""
        count = sum(len(_FLUX_KUSTOMIZATION.findall(self.contents[path])) for path in self._yaml)
        if count > limits.KUSTOMIZATIONS:
            raise Unbuildable("build", f"the build is past a limit of the check: {limits.TOO_MANY}")
        for path in sorted(self._yaml):
            refuse_past_limits(self.contents[path], self.tree.origin(path))

    def _read(self, path: str, parsed: bool = True) -> bytes:
        content = self.tree.read(path)
        refuse_past_limits(content, self.tree.origin(path), parsed=parsed)
        return content

    def write(self, directory: Path) -> None:
        for folder in {posixpath.dirname(path) for path in self.contents}:
            (directory / folder).mkdir(parents=True, exist_ok=True)
        for path, content in self.contents.items():
            (directory / path).write_bytes(content)

    def _refusal(self, rule: str, file: str, reference: str, cause: str) -> Unbuildable:
        return Unbuildable(rule, f"{reference} {cause}", self.tree.origin(file), reference)

    def _scan(self, folder: str, top: str) -> Iterator[str]:
        """Yield the resources that Flux lists for a folder that has no kustomization file."""
        for path in sorted(self.tree.folders[folder]):
            if path in self.tree.folders and not self.tree.kustomization(path):
                yield from self._scan(path, top)
            elif path in self.tree.folders or is_yaml(path):
                yield "./" + path[len(top) :].lstrip("/")

    def _parse(self, file: str) -> dict[str, Any]:
        try:
            # The file is written back as JSON. Converting it now makes sure that Flux reads exactly what was
            # screened here.
            body = json.loads(json.dumps(next(iter(load(self._read(file))), {})))
        except (yaml.YAMLError, ValueError, TypeError) as error:
            message = f"not valid YAML: {' '.join(str(error).split())}"
            line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 0
            raise Unbuildable("build", message, self.tree.origin(file), line=line) from error
        if not isinstance(body, dict):
            raise Unbuildable("build", f"{file} is not a kustomization", self.tree.origin(file))
        return body

    def _add_kustomization(self, file: str, body: dict[str, Any]) -> None:
        self._entered.add(file)
        self.contents[file] = b""
        self.contents[file] = json.dumps(self._screen(file, body), ensure_ascii=False).encode()

    def _screen(self, file: str, body: dict[str, Any]) -> dict[str, Any]:
        """Copy the files that a kustomization or a plugin's config names.

        Return it without remote references.
        """
        screened = {}
        for key, value in body.items():
            entries = value if isinstance(value, list) else [value]
            kept = [new for old in entries for new in self._follow(file, key.casefold(), old)]
            if kept or isinstance(value, list):
                screened[key] = kept if isinstance(value, list) else kept[0]
        return screened

    def _follow(self, file: str, key: str, entry: Any) -> list[Any]:
        if key in tables.names("keys_with_nested_keys") and isinstance(entry, dict):
            screened = self._screen(file, entry)
            return [screened] if screened.keys() == entry.keys() else []
        if key in tables.names("keys_with_inline_yaml") and isinstance(entry, str):
            refuse_past_limits(entry, self.tree.origin(file), inline=True)
        if not isinstance(entry, str) or not entry or key not in tables.names("keys_naming_files"):
            return [entry]
        reference = entry.split("=", 1)[-1] if key == "files" else entry
        if REMOTE.match(reference):
            self.left_out.append((self.tree.origin(file), reference))
            return []
        if key in tables.names("keys_of_plugins"):
            return [json.dumps(self._screen(file, body)) for body in self._plugins(file, reference)]
        if key == "patchesstrategicmerge" and mappings(reference):
            return [entry]
        path = self._find(file, reference)
        folder = self.tree.resolve(path)
        if folder not in self.tree.folders:
            if path not in self._entered:
                self.contents[path] = self._read(path, parsed=False)
                self._yaml.update([] if key in tables.names("keys_naming_plain_files") else [path])
                self.manifests += [path] if key in tables.names("keys_naming_manifests") else []
            return [entry]
        if not (inner := self.tree.kustomization(folder)):
            raise self._refusal("build", file, reference, "is a folder with no kustomization.yaml")
        if inner not in self._entered:
            self._add_kustomization(inner, self._parse(inner))
        return ["./" + posixpath.relpath("/" + folder, "/" + posixpath.dirname(file))]

    def _find(self, file: str, reference: str) -> str:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file), reference))
        if path.split("/")[0] in ("", ".."):
            raise self._refusal("dependency", file, reference, "is outside the repository")
        path = "" if path == "." else path
        resolved = self.tree.resolve(path)
        if resolved not in self.tree.files and resolved not in self.tree.folders:
            cause = "does not exist, is ignored by the source or links out of the repository"
            raise self._refusal("dependency", file, reference, cause)
        return path

    def _plugins(self, file: str, reference: str, above: tuple[str, ...] = ()) -> list[dict[str, Any]]:
        """Plugin configs name files too, so they are screened and then passed inline."""
        if inline := mappings(reference):
            return list(map(_as_json, inline))
        path = self.tree.resolve(self._find(file, reference))
        inner = self.tree.kustomization(path)
        if path in self.tree.files:
            self.contents.setdefault(path, self._read(path))
            return list(map(_as_json, mappings(self.tree.read(path))))
        body = self._parse(inner) if inner else {}
        parts = [str(part) for part in items(body, "resources")]
        plain = body.keys() <= {"apiVersion", "kind", "resources"} and not any(map(REMOTE.match, parts))
        if not inner or not plain or inner in above:
            # A config that is itself patched could name anything.
            self.left_out.append((self.tree.origin(file), reference))
            return []
        self.contents.setdefault(inner, b"")
        return [config for part in parts for config in self._plugins(inner, part, (*above, inner))]


def _as_json(body: dict[str, Any]) -> Any:
    return json.loads(json.dumps(body, default=str, skipkeys=True))

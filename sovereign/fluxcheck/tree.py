"""The files of a repository, as Flux's source controller would hand them on."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sovereign.errors import InputError
from sovereign.fluxcheck import limits
from sovereign.fluxcheck.manifests import items, mappings, text

# Flux leaves these out of an artifact, unless the source has ignore patterns of its own.
DEFAULT_IGNORE = """
*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml .gitlab-ci.yml
appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml
.sops.yaml .flux.yaml
"""
_GLOB = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def clamp(path: str) -> str:
    """Normalise a Kustomization's path as Flux does. It cannot go above the root, which is ""."""
    return posixpath.normpath("/" + path).lstrip("/")


def is_yaml(path: str) -> bool:
    return path.endswith((".yaml", ".yml"))


@dataclass(frozen=True, eq=False)
class Tree:
    root: Path
    files: Mapping[str, str]
    """From the path in the artifact to the path in the repository. Nothing else is ever read."""
    links: Mapping[str, str]
    """Symbolic links to folders, and where they lead."""
    _found: dict[tuple[str, str], list[tuple[str, dict[str, Any]]]] = field(default_factory=dict)

    @classmethod
    def of(cls, repo: Path) -> "Tree":
        root = repo.resolve()
        files, links = {}, {}
        pending = [""]
        while pending:
            folder = pending.pop()
            try:
                entries = [entry for entry in os.scandir(root / folder) if entry.name != ".git"]
            except OSError as error:
                raise InputError(f"{repo / folder}: {error.strerror}. Name a readable checkout.") from error
            for entry in entries:
                path = posixpath.join(folder, entry.name)
                if entry.is_symlink():
                    target = Path(os.path.realpath(entry))
                    if target.is_relative_to(root) and target.is_file():
                        files[path] = path
                    elif target.is_relative_to(root):
                        links[path] = clamp(target.relative_to(root).as_posix())
                elif entry.is_dir():
                    pending.append(path)
                elif entry.is_file():
                    files[path] = path
        return cls(root, files, links)

    @cached_property
    def folders(self) -> dict[str, set[str]]:
        """The paths directly inside each folder."""
        folders: dict[str, set[str]] = {"": set()}
        for path in self.files:
            while path and path not in (siblings := folders.setdefault(posixpath.dirname(path), set())):
                siblings.add(path)
                path = posixpath.dirname(path)
        return folders

    def resolve(self, path: str) -> str:
        if not self.links:
            return path
        resolved = ""
        for name in path.split("/"):
            resolved = posixpath.join(resolved, name)
            resolved = self.links.get(resolved, resolved)
        return resolved

    def read(self, path: str) -> bytes:
        """Return a file's content. A file past the size limit is cut just after the limit."""
        file = f"{self.root}/{self.files[self.resolve(path)]}"
        try:
            with open(file, "rb") as stream:  # noqa: PTH123 (a Path for each file doubles the time)
                return stream.read(min(os.fstat(stream.fileno()).st_size, limits.FILE_BYTES + 1))
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}. Make it readable.") from error

    def under(self, folder: str) -> Iterator[str]:
        pending = sorted(self.folders.get(folder, ()), reverse=True)
        while pending:
            if (path := pending.pop()) in self.folders:
                pending += sorted(self.folders[path], reverse=True)
            else:
                yield path

    def search(self, kind: str, name: str) -> list[tuple[str, dict[str, Any]]]:
        """Find objects of that kind and name in any file, whether or not something applies them."""
        if (kind, name) not in self._found:
            stated = re.compile(b"^kind: +" + re.escape(kind.encode()), re.MULTILINE)
            self._found[kind, name] = [
                (path, body)
                for path in self._naming.get(name, ())
                if stated.search(content := self.read(path))
                for body in mappings(content)
                if (body.get("kind"), text(body, "metadata", "name")) == (kind, name)
            ]
        return self._found[kind, name]

    @cached_property
    def _naming(self) -> dict[str, list[str]]:
        naming: dict[str, list[str]] = {}
        for path in filter(is_yaml, sorted(self.files)):
            for name in set(re.findall(rb"""name"?: +(?:&\S+ +)?["']?([\w.-]+)""", self.read(path))):
                naming.setdefault(name.decode(), []).append(path)
        return naming

    def artifact(self, ignore: str) -> "Tree":
        """Return the tree without the files that `.sourceignore` or a source's `spec.ignore` excludes."""
        lists = sorted((path for path in self.files if posixpath.basename(path) == ".sourceignore"), key=len)
        patterns = [
            pattern
            for path in lists
            for pattern in _patterns(self.read(path).decode(errors="replace").splitlines(), path)
        ]
        patterns = [*patterns, *_patterns(ignore.splitlines())] or list(_patterns(DEFAULT_IGNORE.split()))
        kept = {
            path: origin
            for path, origin in self.files.items()
            if next((keep for pattern, keep in reversed(patterns) if pattern.match(path)), True)
        }
        return Tree(self.root, kept, self.links)

    def generated(self, copies: Iterable[Any]) -> "Tree":
        """The artifact that an ArtifactGenerator's `copy` list makes from this one."""
        files = {}
        for copy in copies:
            source, target = (text(copy, side).partition("/")[2] for side in ("from", "to"))
            stem = clamp(re.split(r"[^/]*[*?\[]", source)[0])
            wanted = re.compile(_glob(source.rstrip("/")) + "(?:/|$)")
            unwanted = [pattern for pattern, _ in _patterns(map(str, items(copy, "exclude")))]
            # As with cp, a folder or file that is named outright keeps its name.
            base = posixpath.dirname(stem) if stem == clamp(source) else stem
            for path in [stem] if stem in self.files else self.under(stem):
                if wanted.match(path) and not any(pattern.match(path) for pattern in unwanted):
                    renamed = path == stem and target and not target.endswith("/")
                    to = target if renamed else posixpath.join(target, path[len(base) :].lstrip("/"))
                    files[clamp(to)] = self.files[path]
        return Tree(self.root, files, {})


def _glob(pattern: str) -> str:
    pattern = re.sub(r"(\*\*/)+", "**/", re.sub(r"\*{3,}", "**", pattern))
    # Two stars in the middle of a name mean the same as one.
    pattern = re.sub(r"\*\*(?=[^/])|(?<=[^/])\*\*", "*", pattern)
    parts = re.findall(r"\*\*/|\*\*|\[(?:a-z|A-Z|0-9|\w)+\]|.", pattern)
    regex: list[str] = []
    star = None
    for part in parts:
        if part == "*" and star is not None:
            # The text between two stars of one name takes its first match. Otherwise many stars are slow.
            regex[star:] = [f"(?>[^/]*?{''.join(regex[star + 1 :])})"]
        star = len(regex) if part == "*" else None if part in ("/", "**/", "**") else star
        regex.append(_GLOB.get(part) or (part if len(part) > 1 else re.escape(part)))
    return "".join(regex)


def _patterns(lines: Iterable[str], file: str = "") -> Iterator[tuple[re.Pattern[str], bool]]:
    """Yield each pattern of an ignore file, and whether it is a `!` pattern, which keeps its matches."""
    folder = re.escape(file.removesuffix(".sourceignore"))
    for line in map(str.strip, lines):
        if line and not line.startswith("#"):
            glob = line.removeprefix("!")
            anywhere = "" if "/" in glob.rstrip("/") else _GLOB["**/"]
            end = "/" if glob.endswith("/") else "(?:/|$)"
            yield re.compile(folder + anywhere + _glob(glob.strip("/")) + end), line.startswith("!")

"""The files of a repository, as Flux's source controller would hand them on."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sovereign.errors import InputError
from sovereign.fluxcheck import limits, tables
from sovereign.fluxcheck.manifests import items, mappings, text

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PATTERN_LINE = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)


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

    def origin(self, path: str) -> str:
        """A file's path in the repository, or "" if there is no such file."""
        return self.files.get(self.resolve(path), "")

    def kustomization(self, folder: str) -> str | None:
        paths = (posixpath.join(folder, name) for name in KUSTOMIZATION_FILES)
        return next((path for path in paths if path in self.files), None)

    def read(self, path: str) -> bytes:
        """Return a file's content. A file past the size limit is cut just after the limit."""
        file = f"{self.root}/{self.files[self.resolve(path)]}"
        try:
            with open(file, "rb") as stream:  # noqa: PTH123 (a Path for each file doubles the time)
                return stream.read(min(os.fstat(stream.fileno()).st_size, limits.FILE_BYTES + 1))
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}. Make it readable.") from error

    def text(self, path: str) -> str:
        return self.read(path).decode(errors="replace")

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
        names = sorted((path for path in self.files if posixpath.basename(path) == ".sourceignore"), key=len)
        lists = {path.removesuffix(".sourceignore"): self.text(path) for path in names}
        is_ignored: Callable[[str], object] = tables.pattern("ignored_by_default").search
        if any(_PATTERN_LINE.search(lines) for lines in (ignore, *lists.values())):
            # Imported late, because its libraries slow the start and most repositories have no patterns.
            from sovereign.fluxcheck.ignore import matcher

            is_ignored = matcher([*lists.items(), ("", ignore)])
        kept = {path: origin for path, origin in self.files.items() if not is_ignored(path)}
        return Tree(self.root, kept, self.links)

    def generated(self, copies: Iterable[Any]) -> "Tree":
        """The artifact that an ArtifactGenerator's `copy` list makes from this one."""
        from sovereign.fluxcheck.ignore import Patterns

        files = {}
        for copy in copies:
            source, target = (text(copy, side).partition("/")[2] for side in ("from", "to"))
            stem = clamp(re.split(r"[^/]*[*?\[]", source)[0])
            wanted = Patterns(["/" + (source.rstrip("/") or "**")])
            unwanted = Patterns(str(each).removeprefix("!") for each in items(copy, "exclude"))
            # As with cp, a folder or file that is named outright keeps its name.
            base = posixpath.dirname(stem) if stem == clamp(source) else stem
            for path in [stem] if stem in self.files else self.under(stem):
                if wanted.match(path) and not unwanted.match(path):
                    renamed = path == stem and target and not target.endswith("/")
                    to = target if renamed else posixpath.join(target, path[len(base) :].lstrip("/"))
                    files[clamp(to)] = self.files[path]
        return Tree(self.root, files, {})

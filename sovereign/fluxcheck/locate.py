"""Finds the file and line that a field of a built object comes from."""

import posixpath
import re
from dataclasses import dataclass

import yaml

from sovereign.fluxcheck.contents import Doc, Hit
from sovereign.fluxcheck.manifests import Field, Loader, table
from sovereign.fluxcheck.tree import KUSTOMIZATION_FILES, Tree


@dataclass(frozen=True)
class Spot:
    file: str | None = None
    line: int | None = None
    quoted: bool = False


class Locator:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._nodes: dict[str, list[yaml.Node]] = {}

    def spot(self, hit: Hit) -> Spot:
        if hit.file:
            if hit.file not in self._tree.files:
                return Spot()
            found = None if hit.line else self._search(hit.file, hit.needle)
            return found or Spot(hit.file, hit.line or 1)
        if not hit.doc or not hit.doc.file:
            return Spot()
        doc, document = hit.doc, self._document(hit.doc)
        field = hit.field
        if not hit.needle and len(only := table(doc.body, *field)) == 1:
            field = (*field, *only)  # As with `port: {number: 80}`.
        line, node = _descend(document, field) if document else (0, None)
        here = Spot(doc.file, line + 1)
        written = doc.as_written(field)
        if not hit.needle:
            patched = written and node and node.value != written
            return (patched and self._in_patches(doc, field, written)) or here
        # A generated object has no document of its own.
        end = node.end_mark.line + 1 if node and node.end_mark and _kind(document) == doc.kind else line
        if found := self._search(doc.file, hit.needle, line, end):
            return Spot(doc.file, found.line, getattr(node, "style", None) in ("'", '"'))
        return self._elsewhere(doc, field, hit.needle, written) or here

    def _in_patches(self, doc: Doc, field: Field, value: str) -> Spot | None:
        """The line of a patch that names both the field's key and its value."""
        files = [file for file, is_object in _inputs(doc).items() if not is_object]
        key = re.escape(str(field[-1]))
        setting = re.compile(rf"""\b{key}["']?[,\s]*(?:"?value"?)?: *["']?{re.escape(value)}(?![\w.-])""")
        for file in [*files, doc.unit.doc.file] if doc.unit and doc.unit.doc.file else files:
            if found := setting.search(content := self._tree.text(file)):
                return Spot(file, content.count("\n", 0, found.end()) + 1)
        return None

    def _elsewhere(self, doc: Doc, field: Field, needle: str, value: str) -> Spot | None:
        """Find a value that came from a patch, a generator or a YAML anchor.

        The file that contains most of the value's context is chosen.
        """
        key = str(field[-1]) if field else ""
        row = next((row.strip() for row in value.splitlines() if needle in row), needle)

        def likeness(file: str) -> tuple[bool, ...]:
            content = self._tree.text(file)
            own = file == doc.file or not inputs.get(file)
            return own, row in content, f"{key}={row}" in content or posixpath.basename(file) == key

        inputs = _inputs(doc)
        files = sorted(inputs, key=likeness, reverse=True)
        spots = (self._search(file, each) for file in files for each in (f"{key}={row}", row, needle))
        return next(filter(None, spots), None)

    def _search(self, file: str, needle: str, start: int = 0, end: int | None = None) -> Spot | None:
        whole = re.compile(r"(?<!\$)" + re.escape(needle) + (r"\b" if needle[-1:].isalnum() else ""))
        lines = self._tree.text(file).split("\n")
        for number, line in enumerate(lines[start:end], start + 1):
            # Inside a field, a comment is text that Flux substitutes too.
            if whole.search(line) and (end is not None or not line.lstrip().startswith("#")):
                return Spot(file, number)
        return None

    def _document(self, doc: Doc) -> yaml.Node | None:
        if doc.file not in self._nodes:
            try:
                documents = yaml.compose_all(self._tree.read(doc.file), Loader)
                self._nodes[doc.file] = [node for document in documents for node in _objects(document)]
            except yaml.YAMLError:
                self._nodes[doc.file] = []
        name = doc.as_written(("metadata", "name"))
        namespace = doc.as_written(("metadata", "namespace"))

        def likeness(node: yaml.Node) -> tuple[bool, ...]:
            kind, own, space = (
                str(_descend(node, field)[1].value)
                for field in (("kind",), ("metadata", "name"), ("metadata", "namespace"))
            )
            # Kustomize may have added a prefix or a suffix to the name, or changed the namespace.
            return kind == doc.kind, own == name, own in name, space == namespace

        return max(self._nodes[doc.file], key=likeness, default=None)


def _inputs(doc: Doc) -> dict[str, bool]:
    """The files that went into an object's build, and whether each holds objects."""
    built = doc.unit.built if doc.unit else None
    if not built:
        return {doc.file: True}
    sources = {origin for origin, _ in built.objects}
    return {
        file: file in sources and posixpath.basename(file) not in KUSTOMIZATION_FILES for file in built.read
    }


def _kind(node: yaml.Node | None) -> str:
    return str(_descend(node, ("kind",))[1].value) if node else ""


def _objects(document: yaml.Node) -> list[yaml.Node]:
    inner = _descend(document, ("items",))[1]
    return (
        inner.value
        if _kind(document).endswith("List") and isinstance(inner, yaml.SequenceNode)
        else [document]
    )


def _descend(node: yaml.Node, field: Field) -> tuple[int, yaml.Node]:
    """Follow a field's path as far as the file has it. Return the last key's line and its value's node."""
    marked = node
    for step in field:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        if found := next((pair for pair in pairs if pair[0].value == step), None):
            marked, node = found
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            marked = node = node.value[step]
        else:
            break
    return marked.start_mark.line, node

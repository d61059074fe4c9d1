"""Finds the YAML mistakes for which kustomize reports no file, or a misleading line number."""

import re
from collections.abc import Iterator

import yaml

from sovereign.fluxcheck.manifests import Loader
from sovereign.fluxcheck.staging import StagedFiles, Unbuildable

_SYMPTOM = re.compile(r"json: unsupported type|yaml: |MalformedYAML")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def explained(failure: Unbuildable, stage: StagedFiles) -> Unbuildable:
    """Return the failure with a plain message, a file and a line, if one of these mistakes caused it."""
    if failure.file or not _SYMPTOM.search(str(failure)):
        return failure
    for path in stage.manifests:
        for line, message in _mistakes(stage.tree.read(path)):
            return Unbuildable("build", message, stage.tree.origin(path), line=line + 1)
    return failure


def _mistakes(content: bytes) -> Iterator[tuple[int, str]]:
    try:
        pending = list(yaml.compose_all(content, Loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "it is not UTF-8 text")
        last = content.rstrip().count(b"\n")
        yield min(mark.line, last) if mark else 0, f"not valid YAML: {problem}"
        return
    seen = set()
    for node in pending:
        if node in seen or isinstance(node, yaml.ScalarNode):
            continue
        seen.add(node)
        if isinstance(node, yaml.MappingNode):
            yield from _keys([key for key, _ in node.value])
        pending += [child[1] if isinstance(child, tuple) else child for child in node.value]


def _keys(keys: list[yaml.Node]) -> Iterator[tuple[int, str]]:
    names = set()
    for key in keys:
        line = key.start_mark.line
        if not isinstance(key, yaml.ScalarNode):
            yield line, "a key is not text: quote it, as with a template's {{ ... }}"
        elif key.value in names:
            yield line, f"the key {key.value} is there twice"
        elif not _is_text(key):
            yield line, f'the key {key.value} is not text: write "{key.value}"'
        else:
            names.add(key.value)


def _is_text(key: yaml.ScalarNode) -> bool:
    if key.tag.endswith(":bool"):
        return key.value.lower() not in ("true", "false")  # To kustomize, `on` and `yes` are text.
    return bool(key.style) or (key.tag.endswith((":str", ":merge")) and not _DATE.fullmatch(key.value))

"""The largest input that a check accepts. With more, Python or flux would run out of time or memory."""

import re
from collections.abc import Iterator

import yaml

FILE_BYTES = 10_000_000
FILE_VALUES = 500_000
NESTING = 100
# What aliases may add to one file.
ALIAS_VALUES = 100_000
ALIAS_BYTES = 2_000_000
# What variables may add to one text.
SUBSTITUTED_BYTES = 2_000_000
KUSTOMIZATIONS = 2_000
KUSTOMIZATION_LEVELS = 10
SELF_APPLICATIONS = 2

TOO_DEEP = f"it is nested more than {NESTING} levels deep"
TOO_MANY = f"there are more than {KUSTOMIZATIONS:,} Flux Kustomizations"
_DEEP_LINE = re.compile(rb"\n[ ?:-]{%d}" % (NESTING // 2))


class OverLimit(yaml.YAMLError):
    """Code that skips invalid YAML skips this too."""

    def __init__(self, message: str, event: yaml.Event | None = None) -> None:
        super().__init__(message)
        self.line = event.start_mark.line + 1 if event and event.start_mark else 0


def check_size(source: str | bytes) -> None:
    if len(source) > FILE_BYTES:
        raise OverLimit(f"it is larger than {FILE_BYTES // 1_000_000} MB")


def check_yaml(source: str | bytes) -> None:
    """Raise `OverLimit` if a text is past a limit. This builds no objects and expands no alias."""
    check_size(source)
    raw = source if isinstance(source, bytes) else source.encode(errors="replace")
    # Each value but the first needs one of these characters or a line, so most small files need no parsing.
    if b"*" in raw or sum(map(raw.count, b"[{:-?,")) > NESTING:
        _measure(raw)


def check_output(output: bytes) -> None:
    """Check the nesting of what flux prints, which patches and variables can make deeper than any file."""
    depth = 0
    # Flux prints block style, in which deep nesting needs a deep indentation.
    for event in _events(output) if _DEEP_LINE.search(output) else ():
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > NESTING:
            raise OverLimit(TOO_DEEP)


def _events(source: bytes) -> Iterator[yaml.Event]:
    try:
        yield from iter(yaml.CSafeLoader(source).get_event, None)
    except yaml.YAMLError as error:
        # The parser reads ahead, so it can reach its own limit first. Loading reports any other error.
        if "nesting depth" in str(error):
            raise OverLimit(TOO_DEEP) from error


def _measure(source: bytes) -> None:
    values = size = added_values = added_size = deepest = 0
    # Each anchor's values, bytes and levels. It is None until the anchored value has ended.
    anchors: dict[str | None, tuple[int, int, int] | None] = {}
    inside: list[tuple[str | None, int, int, int]] = []
    for event in _events(source):
        if isinstance(event, yaml.ScalarEvent):
            values, size = values + 1, size + len(event.value)
            if event.anchor:
                anchors[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            inside.append((event.anchor, values, size, deepest))
            anchors[event.anchor], values, deepest = None, values + 1, len(inside)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, size_before, deepest_before = inside.pop()
            anchors[anchor] = values - values_before, size - size_before, deepest - len(inside)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            if not (copy := anchors.get(event.anchor, (1, 0, 0))):
                raise OverLimit("an alias is inside its own anchor, so the value never ends", event)
            values, added_values = values + copy[0], added_values + copy[0]
            size, added_size = size + copy[1], added_size + copy[1]
            deepest = max(deepest, len(inside) + copy[2])
            if added_values > ALIAS_VALUES or added_size > ALIAS_BYTES:
                most = f"{ALIAS_VALUES:,} values or {ALIAS_BYTES // 1_000_000} MB"
                raise OverLimit(f"its aliases expand to more than {most}", event)
        if deepest > NESTING:
            raise OverLimit(TOO_DEEP, event)
        if values > FILE_VALUES:
            raise OverLimit(f"it holds more than {FILE_VALUES:,} values", event)

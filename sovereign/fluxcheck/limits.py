"""The largest input that a check accepts. With more, Python or flux would run out of time or memory."""

import re
from collections.abc import Iterator

import yaml

from sovereign.yamlsize import EndlessAlias, measure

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
        _check_events(raw)


def check_output(output: bytes) -> None:
    """Check the nesting of what flux prints, which patches and variables can make deeper than any file."""
    # Flux prints block style, in which deep nesting needs a deep indentation.
    if _DEEP_LINE.search(output) and any(size.depth > NESTING for _, size in measure(_events(output))):
        raise OverLimit(TOO_DEEP)


def _events(source: bytes) -> Iterator[yaml.Event]:
    try:
        yield from iter(yaml.CSafeLoader(source).get_event, None)
    except yaml.YAMLError as error:
        # The parser reads ahead, so it can reach its own limit first. Loading reports any other error.
        if "nesting depth" in str(error):
            raise OverLimit(TOO_DEEP) from error


def _check_events(source: bytes) -> None:
    try:
        for event, size in measure(_events(source)):
            if size.alias_values > ALIAS_VALUES or size.alias_characters > ALIAS_BYTES:
                most = f"{ALIAS_VALUES:,} values or {ALIAS_BYTES // 1_000_000} MB"
                raise OverLimit(f"its aliases expand to more than {most}", event)
            if size.depth > NESTING:
                raise OverLimit(TOO_DEEP, event)
            if size.values > FILE_VALUES:
                raise OverLimit(f"it holds more than {FILE_VALUES:,} values", event)
    except EndlessAlias as error:
        raise OverLimit("an alias is inside its own anchor, so the value never ends", error.event) from None

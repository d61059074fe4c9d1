"""Measures what a YAML text would expand to, without building a value or following an alias."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import yaml


@dataclass
class DataSize:
    """The size of some data once its aliases are expanded. A key counts as a value."""

    values: int = 0
    characters: int = 0
    depth: int = 0
    alias_values: int = 0
    alias_characters: int = 0
    """These two are the parts that aliases add."""


class EndlessAlias(Exception):
    """An alias is inside the value that it names."""

    def __init__(self, event: yaml.AliasEvent) -> None:
        self.event = event


def measure(events: Iterable[yaml.Event]) -> Iterator[tuple[yaml.Event, DataSize]]:
    """Yield each event with the size so far, so that the caller can stop at a limit of its own."""
    size = DataSize()
    # Each anchor's values, characters and levels. It is None until the anchored value has ended.
    anchors: dict[str | None, tuple[int, int, int] | None] = {}
    # Each open list or map: its anchor, and the values, characters and depth before it.
    parents: list[tuple[str | None, int, int, int]] = []
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1, len(event.value), 0
            size.values += 1
            size.characters += len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = None
            parents.append((event.anchor, size.values, size.characters, size.depth))
            size.values += 1
            size.depth = len(parents)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values, characters, depth = parents.pop()
            anchors[anchor] = size.values - values, size.characters - characters, size.depth - len(parents)
            size.depth = max(size.depth, depth)
        elif isinstance(event, yaml.AliasEvent):
            if not (copy := anchors.get(event.anchor, (1, 0, 0))):
                raise EndlessAlias(event)
            values, characters, levels = copy
            size.values += values
            size.alias_values += values
            size.characters += characters
            size.alias_characters += characters
            size.depth = max(size.depth, len(parents) + levels)
        yield event, size

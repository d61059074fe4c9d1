"""Finds the placeholders in a text, as Flux's parser does."""

import re
from dataclasses import dataclass
from functools import lru_cache

DEFAULTS = (":=", ":-", ":+", ":?", "=")

_TOKEN = re.compile(r"\$\$|\$\{|\}")
_HEAD = re.compile(r"#?(\w+)(:[-=+?]|=|:|\^\^?|,,?|##?|%%?|/[/#%]?|(?=\}))")
# The rules look only at the start of an argument. This keeps a text of nested placeholders cheap to read.
_ARGUMENT = 200


@dataclass(frozen=True)
class Placeholder:
    """`${NAME:=word}` has the operator `:=` and the argument `word`."""

    name: str
    operator: str
    argument: str
    name_at: int


@lru_cache(maxsize=4096)
def placeholders(source: str) -> tuple[Placeholder, ...]:
    """Return the placeholders in their order, with the nested ones. Flux reports those that do not parse."""
    heads: list[re.Match[str]] = []
    inside: list[re.Match[str]] = []
    ends: dict[int, int] = {}
    at = 0
    while token := _TOKEN.search(source, at):
        at = token.end()
        if token[0] == "}" and inside:
            ends[inside.pop().end()] = token.start()
        elif token[0] == "$$" and inside and not inside[-1][2].startswith("/"):
            at -= 1  # Inside a placeholder, `$$` is an escape only in a replacement.
        elif token[0] == "${" and (head := _HEAD.match(source, at)):
            heads.append(head)
            inside.append(head)
    found = []
    for head in heads:
        end = min(ends.get(head.end(), len(source)), head.end() + _ARGUMENT)
        found.append(Placeholder(head[1], head[2], source[head.end() : end], head.start(1)))
    return tuple(found)

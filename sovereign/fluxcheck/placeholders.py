"""Finds the variables that a text uses, and runs Flux to learn the result of substituting them."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from sovereign.fluxcheck import flux, limits
from sovereign.fluxcheck.manifests import Field, dig, table
from sovereign.fluxcheck.stage import Unbuildable
from sovereign.fluxcheck.syntax import DEFAULTS, placeholders

NAME = re.compile(r"[_a-zA-Z][_a-zA-Z0-9]*")
_UNKNOWN = "unknown-value-of-"
_OPT_OUT = "kustomize.toolkit.fluxcd.io/substitute"

Place = Literal["value", "item", "key"]


def stand_in(name: str) -> str:
    return _UNKNOWN + name


def is_unknown(*values: object) -> bool:
    return any(_UNKNOWN in str(value).lower() for value in values)


def shown(message: str) -> str:
    return re.sub(_UNKNOWN + r"(\w+)", r"${\1}", message)


@lru_cache(maxsize=4096)
def named(source: str) -> Mapping[str, bool]:
    """Map each variable in a text to whether every use of it has a default."""
    names: dict[str, bool] = {}
    for each in placeholders(source):
        names[each.name] = names.get(each.name, True) and each.operator in DEFAULTS
    return names


@dataclass(frozen=True)
class Slot:
    """A string in an object that variable substitution changes."""

    field: Field
    place: Place
    source: str


def opts_out(body: dict[str, Any]) -> bool:
    return "disabled" in (dig(body, "metadata", part, _OPT_OUT) for part in ("labels", "annotations"))


def slots(body: dict[str, Any]) -> list[Slot]:
    if opts_out(body):
        return []
    found: list[Slot] = []
    _collect(body, (), found)
    return found


def _collect(value: dict[str, Any] | list[Any], at: Field, found: list[Slot]) -> None:
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, str):
            if "${" in child or "$$" in child:
                found.append(Slot((*at, key), "value" if isinstance(value, dict) else "item", child))
        elif isinstance(child, dict | list):
            _collect(child, (*at, key), found)
        # A key comes after its value, so that the value is filled in while the key has its old name.
        if isinstance(key, str) and ("${" in key or "$$" in key):
            found.append(Slot((*at, key), "key", key))


def filled(value: Any, field: Field, place: Place, result: Any) -> Any:
    """Return a copy with one slot filled in. The original must not change, because regions share it."""
    copy, step = value.copy(), field[0]
    if field[1:]:
        copy[step] = filled(value[step], field[1:], place, result)
    elif place == "key":
        copy[str(result)] = copy.pop(step)
    else:
        copy[step] = result
    return copy


@dataclass(frozen=True)
class Scope:
    """The variables of one Kustomization."""

    values: Mapping[str, str]
    unread: tuple[str, ...] = ()
    """The `substituteFrom` sources that the repository does not show."""
    secrets: Mapping[str, str | None] = dataclasses.field(default_factory=dict, repr=False)
    """The real value of each secret variable, or None where it is not known. `values` has a stand-in."""
    real_results: dict[Slot, Any] = dataclasses.field(default_factory=dict, repr=False)
    """What the slots with secret variables become with the real values. No message may show these."""

    @property
    def active(self) -> bool:
        return bool(self.values or self.unread)

    def secrets_in(self, slot: Slot) -> list[str]:
        return [name for name in named(slot.source) if name in self.secrets]

    def real_question(self, slot: Slot) -> "Question | None":
        """Return the question with real values, if the slot has secret variables and all are known."""
        real = {name: self.secrets[name] for name in self.secrets_in(slot)}
        if not real or None in real.values():
            return None
        variables = tuple((name, real.get(name, value)) for name, value in self.question(slot).variables)
        return Question(slot.place, slot.source, variables)

    def question(self, slot: Slot) -> "Question":
        # An unset variable is reported once. It gets a stand-in value, so that the other rules report no
        # follow-up errors.
        return Question(
            slot.place,
            slot.source,
            tuple(
                (name, self.values.get(name, None if has_default else stand_in(name)))
                for name, has_default in named(slot.source).items()
                if NAME.fullmatch(name)
            ),
        )


@dataclass(frozen=True)
class Question:
    place: Place
    source: str
    variables: tuple[tuple[str, str | None], ...] = dataclasses.field(repr=False)

    @property
    def growth(self) -> int:
        """About how many characters the variables add to the text."""
        values = dict(self.variables)
        return sum(len(values.get(each.name) or "") for each in placeholders(self.source))


def answers(questions: Iterable[Question], secret: bool = False) -> dict[Question, Any]:
    """Map each question to its substituted value, or to the `Unbuildable` error that it causes."""
    most = (
        f"variables add more than {limits.SUBSTITUTED_BYTES // 1_000_000} MB, which is a limit of the check"
    )
    results: dict[Question, Any] = dict.fromkeys(questions, Unbuildable("build", most))
    if asked := [question for question in results if question.growth <= limits.SUBSTITUTED_BYTES]:
        results.update(_answer(asked, secret))
    return results


def _answer(questions: list[Question], secret: bool) -> Iterator[tuple[Question, Any]]:
    # Each value of a variable gets its own alias, so one run of Flux serves all Kustomizations and regions.
    pairs = dict.fromkeys(pair for question in questions for pair in question.variables)
    aliases = {pair: f"v{number}" for number, pair in enumerate(pairs)}
    variables = {alias: value for (_, value), alias in aliases.items() if value is not None}
    values = [_posed(question, aliases) for question in questions]
    try:
        results = flux.substitute(values, variables, secret)
    except Unbuildable as failure:
        # Flux stops at the first error and does not say where it is, so each half is tried separately.
        if middle := len(questions) // 2:
            yield from _answer(questions[:middle], secret)
            yield from _answer(questions[middle:], secret)
        else:
            yield questions[0], failure
        return
    for question, result in zip(questions, results, strict=True):
        if question.place != "value":
            result = dig(result, 0) if question.place == "item" else next(iter(table(result)), "")
        hidden = [name for name, value in question.variables if is_unknown(value)]
        # `${NAME:0:3}` shortens a stand-in so that it is no longer recognised as one.
        yield question, stand_in(hidden[0]) if hidden and not is_unknown(result) else result


def _posed(question: Question, aliases: Mapping[tuple[str, str | None], str]) -> Any:
    names = {name: aliases[name, value] for name, value in question.variables}
    parts, at = [], 0
    for each in placeholders(question.source):
        parts += [question.source[at : each.name_at], names.get(each.name, each.name)]
        at = each.name_at + len(each.name)
    source = "".join(parts) + question.source[at:]
    # The same text parses differently as a value, an item and a key.
    return {"value": source, "item": [source], "key": {source: ""}}[question.place]

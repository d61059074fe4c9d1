"""Finds the variables that a text uses, and runs Flux to learn the result of substituting them."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from sovereign.fluxcheck import flux, limits
from sovereign.fluxcheck.manifests import Field, dig, table
from sovereign.fluxcheck.staging import Unbuildable
from sovereign.fluxcheck.syntax import DEFAULTS, placeholders

NAME = re.compile(r"[_a-zA-Z][_a-zA-Z0-9]*")
_UNKNOWN = "unknown-value-of-"
_OPT_OUT = "kustomize.toolkit.fluxcd.io/substitute"

SlotPlace = Literal["value", "item", "key"]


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
    place: SlotPlace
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


def filled(value: Any, field: Field, place: SlotPlace, result: Any) -> Any:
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

    def real_substitution(self, slot: Slot) -> "Substitution | None":
        """Return the substitution with real values, if the slot has secret variables and all are known."""
        real = {name: self.secrets[name] for name in self.secrets_in(slot)}
        if not real or None in real.values():
            return None
        variables = tuple((name, real.get(name, value)) for name, value in self.substitution(slot).variables)
        return Substitution(slot.place, slot.source, variables)

    def substitution(self, slot: Slot) -> "Substitution":
        # An unset variable is reported once. It gets a stand-in value, so that the other rules report no
        # follow-up errors.
        return Substitution(
            slot.place,
            slot.source,
            tuple(
                (name, self.values.get(name, None if has_default else stand_in(name)))
                for name, has_default in named(slot.source).items()
                if NAME.fullmatch(name)
            ),
        )


@dataclass(frozen=True)
class Substitution:
    """A text with the variables that it uses. Slots that agree in these share one result."""

    place: SlotPlace
    source: str
    variables: tuple[tuple[str, str | None], ...] = dataclasses.field(repr=False)

    @property
    def growth(self) -> int:
        """About how many characters the variables add to the text."""
        values = dict(self.variables)
        return sum(len(values.get(each.name) or "") for each in placeholders(self.source))


def results_of(substitutions: Iterable[Substitution], secret: bool = False) -> dict[Substitution, Any]:
    """Map each substitution to its substituted value, or to the `Unbuildable` error that it causes."""
    most = (
        f"variables add more than {limits.SUBSTITUTED_BYTES // 1_000_000} MB, which is a limit of the check"
    )
    results: dict[Substitution, Any] = dict.fromkeys(substitutions, Unbuildable("build", most))
    if asked := [substitution for substitution in results if substitution.growth <= limits.SUBSTITUTED_BYTES]:
        results.update(_run(asked, secret))
    return results


def _run(substitutions: list[Substitution], secret: bool) -> Iterator[tuple[Substitution, Any]]:
    # Each value of a variable gets its own alias, so one run of Flux serves all Kustomizations and regions.
    pairs = dict.fromkeys(pair for substitution in substitutions for pair in substitution.variables)
    aliases = {pair: f"v{number}" for number, pair in enumerate(pairs)}
    variables = {alias: value for (_, value), alias in aliases.items() if value is not None}
    values = [_with_aliases(substitution, aliases) for substitution in substitutions]
    try:
        results = flux.substitute(values, variables, secret)
    except Unbuildable as failure:
        # Flux stops at the first error and does not say where it is, so each half is tried separately.
        if middle := len(substitutions) // 2:
            yield from _run(substitutions[:middle], secret)
            yield from _run(substitutions[middle:], secret)
        else:
            yield substitutions[0], failure
        return
    for substitution, result in zip(substitutions, results, strict=True):
        if substitution.place != "value":
            result = dig(result, 0) if substitution.place == "item" else next(iter(table(result)), "")
        hidden = [name for name, value in substitution.variables if is_unknown(value)]
        # `${NAME:0:3}` shortens a stand-in so that it is no longer recognised as one.
        yield substitution, stand_in(hidden[0]) if hidden and not is_unknown(result) else result


def _with_aliases(substitution: Substitution, aliases: Mapping[tuple[str, str | None], str]) -> Any:
    names = {name: aliases[name, value] for name, value in substitution.variables}
    parts, at = [], 0
    for each in placeholders(substitution.source):
        parts += [substitution.source[at : each.name_at], names.get(each.name, each.name)]
        at = each.name_at + len(each.name)
    source = "".join(parts) + substitution.source[at:]
    # The same text parses differently as a value, an item and a key.
    return {"value": source, "item": [source], "key": {source: ""}}[substitution.place]

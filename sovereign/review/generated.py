"""Refuses the edits that would replace a generated value, such as a database's password."""

from collections.abc import Iterator
from typing import NamedTuple

from sovereign.config.types import text
from sovereign.config.values import Generated
from sovereign.errors import Edit, Problem
from sovereign.observed.stack import Deployment
from sovereign.plan import Plan, labels

_TYPES = {"random:index/randomPassword:RandomPassword": False, "random:index/randomBytes:RandomBytes": True}
# A value's namespace, Secret and key.
Place = tuple[str, ...]


class Recipe(NamedTuple):
    """The fields have the names of the settings."""

    generate: int
    base64: bool
    perRegion: bool


def refusals(plan: Plan, component: str, state: Deployment) -> Iterator[Problem]:
    """`component` is the Sovereign's name in the program."""
    stored = _stored(plan, component, state)
    wanted = {
        (secret.namespace, secret.name, key): (("secrets", index, "data", key), value)
        for index, secret in enumerate(plan.config.secrets)
        for key, value in secret.data.items()
        if isinstance(value, Generated)
    }
    for place, (path, value) in wanted.items():
        now = Recipe(value.generate, value.base64, value.per_region)
        if changed := sorted(stored.get(place, set()) - {now}):
            pairs = zip(Recipe._fields, changed[0], now, strict=True)
            cause = " and ".join(
                f"{k} changes from {text(old)} to {text(new)}" for k, old, new in pairs if old != new
            )
        elif place not in stored and (gone := sorted(stored.keys() - wanted.keys())):
            cause = f"it may take the place of {'/'.join(gone[0])}"
        else:
            continue
        if value.confirm_change != (confirmation := labels.confirmation(*place, *now)):
            cause += ". That generates a new value, and the old one is gone for good."
            fix = (
                "Undo the edit to keep the value. If whatever uses it can take a new one, confirm this change"
            )
            yield Problem(path, cause, fix, (Edit((*path, "confirmChange"), confirmation),))


def _stored(plan: Plan, component: str, state: Deployment) -> dict[Place, set[Recipe]]:
    prefixes = {region.prefix for region in plan.built}
    found: dict[Place, set[Recipe]] = {}
    for each in state.get("resources") or ():
        prefix, *place = each["urn"].rpartition("::")[2].split("/")
        per_region = "sovereign:index:Region$" in each["urn"]
        ours = prefix in prefixes if per_region else prefix == component
        if each["type"] in _TYPES and ours and len(place) == 3 and not each.get("delete"):
            recipe = Recipe(int(each["inputs"]["length"]), _TYPES[each["type"]], per_region)
            found.setdefault(tuple(place), set()).add(recipe)
    return found

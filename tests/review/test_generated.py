"""An edit that would replace a generated value needs a confirmation of that one change."""

from functools import cache

import pytest

from sovereign.review import generated
from tests.components.mocks import declare, revealed
from tests.review.world import applied, edited, plan_of, stack

DATA = stack(secrets=[{"name": "db", "namespace": "shop", "data": {"password": {"generate": 32}}}])
VALUE = "secrets.0.data.password"


def state_of(data):
    found = declare(data).resources
    return {"resources": [{"urn": r.urn, "type": r.options.type, "inputs": revealed(r.wire)} for r in found]}


@cache
def stored():
    return state_of(DATA)


def refusals(data, state=None):
    return list(generated.refusals(plan_of(data), "s", state or stored()))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({f"{VALUE}.generate": 40}, "generate changes from 32 to 40"),
        ({f"{VALUE}.base64": True}, "base64 changes from false to true"),
        ({f"{VALUE}.perRegion": True}, "perRegion changes from false to true"),
        (
            {"secrets.0.name": "database", "secrets.0.namespace": "store"},
            "take the place of shop/db/password",
        ),
        ({"secrets.0.namespace": "store"}, "take the place of shop/db/password"),
        ({"secrets.0.data": {"secret": {"generate": 32}}}, "take the place of shop/db/password"),
    ],
)
def test_it_is_refused_until_it_is_confirmed(change, words):
    data = edited(DATA, change)
    (refusal,) = refusals(data)
    assert words in refusal.cause and refusals(applied(data, refusal.edits)) == []


def test_a_confirmation_allows_no_later_change_and_may_be_removed():
    longer = edited(DATA, {f"{VALUE}.generate": 40, f"{VALUE}.perRegion": True})
    confirmed = applied(longer, refusals(longer)[0].edits)
    state = state_of(confirmed)
    assert refusals(longer, state) == [] and refusals(edited(confirmed, {f"{VALUE}.generate": 48}), state)


def test_other_edits_need_none():
    assert refusals(DATA) == refusals(edited(DATA, {"secrets.0.data.second": {"generate": 16}})) == []
    other = plan_of(edited(DATA, {f"{VALUE}.generate": 40}))
    assert list(generated.refusals(other, "another-sovereign", stored())) == []

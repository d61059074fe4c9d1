"""An edit after which Flux could delete a volume claim needs a confirmation of that one change."""

import pytest

from sovereign.errors import key
from sovereign.observed.cluster import GitSource
from sovereign.plan import variables
from sovereign.render.addons import flux
from tests.review.world import World, applied, edited, edits_of, plan_of, stack

DATA = edited(
    stack(), {"gitops.path": "./prod", "gitops.kustomizations": [{"name": "apps", "path": "./apps"}]}
)


def running(data=DATA, claims=("shop/db",)):
    world, config = World(data), plan_of(data).config
    listed = variables.kustomizations(config)
    sources = {each.name: GitSource.of(flux.source(config.gitops), {"path": each.path}) for each in listed}
    world.more = {"claims": claims, "sources": sources}
    world.pruning = frozenset(each.name for each in listed if each.prune)
    return world


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("gitops.url", "https://git.example.org/other"),
        ("gitops.branch", "next"),
        ("gitops.path", "./prod2"),
        ("gitops.ignore", "/shop"),
        ("gitops.kustomizations.0.path", "./other"),
    ],
)
def test_a_new_source_is_refused_until_it_is_confirmed(place, value):
    data = edited(DATA, {place: value})
    (refusal,) = running().refusals(data)
    assert key(refusal.path) == f"sovereign:{place}".replace(".0", "[0]") and "shop/db" in refusal.cause
    assert running().refusals(applied(data, refusal.edits)) == running(claims=()).refusals(data) == []


def test_a_confirmation_allows_no_later_change():
    first = edited(DATA, {"gitops.path": "./first"})
    confirmed = applied(first, edits_of(running().refusals(first)))
    assert running(confirmed).refusals(edited(confirmed, {"gitops.path": "./second"}))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"gitops.tag": "v1"}, {"gitops.tag": "v2"}),
        ({}, {"gitops.tag": "v1"}),
        ({"gitops.commit": "a" * 40}, {"gitops.commit": "b" * 40}),
        (
            {},
            {
                "gitops.url": "https://git.example.org/fleet.git",
                "gitops.path": "prod/",
                "gitops.branch": "main",
            },
        ),
        ({}, {"gitops.path": "./other", "gitops.prune": False}),
    ],
    ids=["tag", "first tag", "commit", "spelling", "no pruning"],
)
def test_an_ordinary_step_needs_no_confirmation(before, after):
    assert running(edited(DATA, before)).refusals(edited(DATA, after)) == []


def test_turning_pruning_off_in_the_same_run_does_not_make_a_new_repository_safe():
    changes = {
        "gitops.url": "https://git.example.org/other",
        "gitops.prune": False,
        "gitops.kustomizations.0.prune": False,
    }
    assert running().refusals(edited(DATA, changes))


def test_a_long_list_of_claims_is_cut_short():
    claims = tuple(f"shop/db{number:02}" for number in range(30))
    (refusal,) = running(claims=claims).refusals(edited(DATA, {"gitops.branch": "next"}))
    assert "shop/db09 and 20 more" in refusal.cause

"""An old Pulumi must not rebuild a server on which a program's own resources depend."""

import pytest

from sovereign.review import engine
from tests.review.stacks import BIG
from tests.review.world import P, World, edited

HALFWAY = {"urn": f"urn::{P}-w2", "type": "hcloud:index/server:Server", "pendingReplacement": True}


def refusals(version, data=BIG, rebuild=(), resources=()):
    world = World(BIG)
    plan, rollouts = world.plan(data), world.review(data, rebuild=rebuild).rollouts
    return list(
        engine.refusals(plan, world.deployed(plan), rollouts, {"resources": resources}, lambda: version)
    )


@pytest.mark.parametrize(
    ("version", "refused"), [("v3.125.0", True), ("v3.131.9", True), ("v3.132.0", False), ("v4.0.0", False)]
)
@pytest.mark.parametrize("run", [{"rebuild": [f"{P}-w2"]}, {"resources": [HALFWAY]}], ids=["new", "resumed"])
def test_a_rebuild_needs_a_pulumi_that_keeps_its_state_whole(version, refused, run):
    assert [f"{P}-w2" in problem.cause for problem in refusals(version, **run)] == [True] * refused


def test_any_other_run_works_with_an_old_one():
    assert refusals("v3.125.0", edited(BIG, {"regions.0.workers.count": 3})) == []

"""Pulumi's state against the cloud."""

from dataclasses import replace

from sovereign.observed.resources import Resource
from sovereign.plan import labels
from sovereign.review import stored
from tests.review.stacks import BIG
from tests.review.world import P, World, plan_of


def state_of(world, data):
    return {
        "resources": [
            {"urn": f"urn:{r.name}", "type": f"hcloud:index/x:{r.kind}", "id": r.id, "inputs": vars(r)}
            for r in world.deployed(plan_of(data)).resources
        ]
    }


def refusals(state, world, data, **changes):
    return list(dict.fromkeys(stored.refusals(state, replace(world.deployed(plan_of(data)), **changes))))


def test_a_server_that_is_gone_or_has_lost_its_labels_is_left_to_the_repair():
    world = World(BIG)
    state = state_of(world, BIG)
    assert refusals(state, world, BIG) == []
    assert refusals(state, world.lose("w2").alter("w1", labels={}), BIG) == []


def test_a_token_of_another_project_is_refused_rather_than_refreshed_away():
    world = World(BIG)
    (problem,) = refusals(state_of(world, BIG), world, BIG, resources=())
    assert problem.cause.startswith("hcloud:token:")


def test_servers_of_this_state_under_another_owner_are_claimed_back():
    world = World(BIG)
    former = world.deployed(plan_of(BIG)).resources[-1].labels[labels.OWNER]
    (problem,) = refusals(state_of(world, BIG), world, BIG, owner="renamed")
    assert [(edit.path, edit.value) for edit in problem.edits] == [(("owner",), former)]


def test_a_control_plane_server_whose_address_was_taken_away_is_refused():
    world = World(BIG)
    world.alter("cp2", public_ip="").resources.append(
        Resource("PrimaryIp", "9", f"{P}-cp2", {labels.OWNER: "prod"})
    )
    (problem,) = refusals(state_of(world, BIG), world, BIG)
    assert f"assign the primary IP {P}-cp2" in problem.fix

"""The steps that encrypt a running cluster's Secrets, from each state that a killed run can leave."""

import pytest

from sovereign.plan import labels
from tests.review.stacks import BIG, CPS, SOLO
from tests.review.world import NEXT, OLD, World, applied, edited, edits_of
from tests.update.model import kind
from tests.update.support import steps

START, ACTIVE, DONE = "start-a", "reencrypt_active-a", "reencrypt_finished-b"
FLAG, RELOAD = "flag cp1; flag cp2; flag cp3", "reload cp1; reload cp2; reload cp3; purge cp1"


def older(data, *marks):
    """A cluster that was not encrypted from its first start. `marks` are what its servers report."""
    world = World(data).unrecord(labels.BORN_ENCRYPTED)
    for name, mark in zip(CPS, marks, strict=False):
        world.node(name, encryption=mark)
    return world


def stages(world, data):
    found = (step for step in steps(world, data) if kind(step) == "encrypt")
    return "; ".join(f"{step.stage} {step.names[0].rpartition('-')[2]}" for step in found)


def warnings(world, data):
    return [step.problem.cause for step in steps(world, data) if kind(step) in ("warn", "halt")]


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ((), f"enable cp1; {FLAG}; rotate cp1; {RELOAD}"),
        ((START,), f"{FLAG}; rotate cp1; {RELOAD}"),
        ((START, START, START), f"{FLAG}; rotate cp1; {RELOAD}"),
        ((ACTIVE, START, START), f"rotate cp1; {RELOAD}"),
        ((START, ACTIVE, START), "rotate cp2; reload cp2; reload cp1; reload cp3; purge cp1"),
        ((DONE, START, START), RELOAD),
        ((DONE, DONE, START), "reload cp3; purge cp1"),
        ((DONE, DONE, DONE), "purge cp1"),
        (("prepare-c", DONE, DONE), ""),
    ],
)
def test_a_run_goes_on_from_what_the_servers_report(marks, expected):
    assert stages(older(BIG, *marks), BIG) == expected


def test_a_new_cluster_and_one_that_turns_it_off_need_no_step():
    off = edited(BIG, {"k3s.server.secrets-encryption": False})
    assert stages(World(BIG), BIG) == stages(older(BIG), off) == ""
    assert older(BIG, START).refusals(off), "once k3s has the flag, it must keep it"


def test_every_server_is_healthy_before_each_stage():
    found = steps(older(BIG), BIG)
    before = [found[index - 1] for index, step in enumerate(found) if kind(step) == "encrypt"]
    assert {(kind(step), len(step.names)) for step in before} == {("wait_healthy", 3)}


def test_the_preview_lists_each_restart():
    assert [step.story for step in steps(older(SOLO), SOLO) if "restarts" in step.story] == [
        "turn on the encryption of Secrets on cp1; k3s restarts, and the API is down meanwhile",
        "load the key for Secrets on cp1; k3s restarts, and the API is down meanwhile",
    ]


def test_it_does_not_begin_while_a_server_is_down():
    world = older(BIG).node("cp2", ready=False)
    assert stages(world, BIG) == "" and "cannot be encrypted while these are down" in warnings(world, BIG)[0]


def test_a_k3s_that_is_too_old_is_encrypted_by_the_run_that_upgrades_it_far_enough():
    data = SOLO | {"k3sVersion": OLD}
    assert stages(older(data), data) == "" and "cannot change that" in warnings(older(data), data)[0]
    order = [kind(step) for step in steps(older(data), SOLO) if kind(step) in ("upgrade", "encrypt")]
    assert order == ["upgrade", *["encrypt"] * 5]


def test_what_was_begun_is_finished_before_anything_else_restarts_k3s():
    found = steps(older(BIG, DONE, DONE, START), BIG | {"k3sVersion": NEXT})
    assert [kind(step) for step in found if kind(step) in ("upgrade", "encrypt")][:3] == [
        "encrypt",
        "encrypt",
        "upgrade",
    ]


def test_servers_that_join_in_the_same_run_take_part():
    assert stages(older(SOLO), BIG) == f"enable cp1; {FLAG}; rotate cp1; {RELOAD}"
    finished = older(SOLO, DONE)
    finished.more = {"purged": True}
    assert stages(finished, BIG) == ""


def test_keys_of_the_operators_own_cannot_take_the_place_of_k3ss():
    own = edited(BIG, {"k3s.server.kube-apiserver-arg": ["encryption-provider-config=/etc/keys"]})
    assert older(BIG).refusals(own) == [] and stages(older(BIG), own) == ""
    for world in (World(BIG), older(BIG, DONE, START, START)):
        assert world.refusals(applied(own, edits_of(refusals := world.refusals(own)))) == [] != refusals

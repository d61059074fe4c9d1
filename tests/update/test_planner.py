"""The steps for one observed state. No engine and no cluster is needed."""

from dataclasses import replace

import pytest

from sovereign.observed.cluster import Node, Volume
from sovereign.plan import labels
from sovereign.render import topics
from sovereign.render.addons.upgrade import WANTED
from sovereign.update import contact, planner
from tests.review.stacks import BIG, CPS, FIVE, RESTORED, SAVED, SOLO
from tests.review.world import NEXT, OLD, PIN, P, World, built_with, edited, plan_of, stack
from tests.support import KEY
from tests.update.model import kind
from tests.update.support import spelled, steps, story, with_settings

POOL = stack({"location": "fsn1", "workers": {"count": 5, "maxUnavailable": 2}})
PUBLIC = POOL | {"nodeAddress": "public"}
ONE_WORKER = stack({"location": "fsn1", "workers": {}})


def change(data, **changes):
    return edited(data, {f"regions.0.{key.replace('_', '.')}": value for key, value in changes.items()})


CASES = {
    "nothing changes": (lambda: World(BIG), BIG, "", ""),
    "a new cluster": (World, ONE_WORKER, "", "build cp1 w1; contact"),
    "a pool grows": (lambda: World(BIG), change(BIG, workers_count=3), "", "build w3; wait_ready w3"),
    "workers leave": (
        lambda: World(POOL),
        change(POOL, workers_count=2),
        "",
        "cordon w3 w4 w5; drain w3 w4; drain w5; power_off w3 w4 w5; forget w3 w4 w5",
    ),
    "a forced worker is not drained": (
        lambda: World(BIG),
        change(BIG, workers_count=1) | {"forceRemove": [f"{P}-w2"]},
        "",
        "cordon w2; cordon w2; power_off w2; forget w2",
    ),
    "the control plane shrinks": (
        lambda: World(FIVE),
        BIG,
        "",
        "cordon cp4 cp5; drain cp4; drain cp5; "
        "wait_healthy cp1 cp2 cp3; power_off cp4; forget cp4; "
        "wait_healthy cp1 cp2 cp3; power_off cp5; forget cp5",
    ),
    "a control-plane server is rebuilt": (
        lambda: World(BIG),
        BIG,
        "cp2",
        "wait_healthy cp1 cp3; wait_replicas cp2; cordon cp2; drain cp2; power_off cp2; "
        "forget cp2; build cp2; wait_ready cp2; uncordon cp2",
    ),
    "workers that are down are rebuilt with no wait and no drain": (
        lambda: World(BIG).node("w1", ready=False).node("w2", ready=False),
        BIG,
        "w1",
        "cordon w1; power_off w1; forget w1; build w1; wait_ready w1; uncordon w1",
    ),
    "a server that is not Ready still votes, so the others must work": (
        lambda: World(BIG).node("cp2", ready=False),
        BIG,
        "cp2",
        "wait_healthy cp1 cp3; cordon cp2; power_off cp2; forget cp2; build cp2; "
        "wait_ready cp2; uncordon cp2",
    ),
    "a forced worker is rebuilt with no drain": (
        lambda: World(BIG),
        BIG | {"forceRemove": [f"{P}-w1"]},
        "w1",
        "wait_healthy w2; cordon w1; power_off w1; forget w1; build w1; wait_ready w1; uncordon w1",
    ),
    "with public addresses a new worker goes before a rebuild": (
        lambda: World(PUBLIC),
        change(PUBLIC, workers_count=6),
        "w1",
        "build w6; wait_ready w6",
    ),
    "a lost server": (lambda: World(BIG).lose("cp1"), BIG, "", "forget cp1; build cp1; wait_ready cp1"),
    "a worker that was switched off and forgotten": (
        lambda: World(BIG).alter("w2", running=False).forget("w2"),
        BIG,
        "",
        "power_on w2; wait_ready w2",
    ),
    "a running worker with no Node": (lambda: World(BIG).forget("w2"), BIG, "", "rejoin w2; wait_ready w2"),
    "a worker that the operator switched off": (lambda: World(BIG).alter("w2", running=False), BIG, "", ""),
    "a server that has left etcd": (
        lambda: World(BIG).alter("cp3", running=False).node("cp3", left_etcd=True),
        BIG,
        "",
        "cordon cp3; forget cp3; build cp3; wait_ready cp3; uncordon cp3",
    ),
    "a cordon that a run left": (lambda: World(BIG).node("w1", in_maintenance=True), BIG, "", "uncordon w1"),
    "an upgrade that was called off": (
        lambda: World(BIG).node("cp1", labels={WANTED: labels.encode(NEXT)}),
        BIG,
        "",
        "cancel_upgrade cp1",
    ),
    "an upgrade that was called off, on a server that is lost": (
        lambda: World(BIG).node("w1", labels={WANTED: labels.encode(NEXT)}).lose("w1"),
        BIG,
        "",
        "forget w1; build w1; wait_ready w1",
    ),
    "an upgrade with a new worker": (
        lambda: World(SOLO),
        ONE_WORKER | {"k3sVersion": NEXT},
        "",
        "build w1; wait_ready w1; wait_healthy cp1; upgrade cp1; upgrade w1",
    ),
    "a node that is down does not stop an upgrade, and fails the run": (
        lambda: World(BIG).node("w1", version=OLD, ready=False).node("w2", version=OLD),
        BIG,
        "",
        "wait_healthy cp1 cp2 cp3; upgrade w2; halt",
    ),
    "a node that an upgrade broke stops the next": (
        lambda: (
            World(BIG).node("w1", version=OLD).node("w2", ready=False, labels={WANTED: labels.encode(PIN)})
        ),
        BIG,
        "",
        "wait_healthy cp1 cp2 cp3; upgrade w2; upgrade w1",
    ),
    "an unreachable cluster": (lambda: World(SOLO).forget("cp1"), SOLO, "", "keep_record; halt"),
    "a restore": (lambda: World(SAVED).lose(*CPS), RESTORED, "", "build cp1 cp2 cp3; contact"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_steps(case):
    world, data, rebuild, expected = CASES[case]
    assert spelled(steps(world(), data, rebuild)) == expected


def rounds(*arguments, action="build"):
    return [
        spelled([step], ()).removeprefix(f"{action} ") for step in steps(*arguments) if kind(step) == action
    ]


def test_a_pool_is_rebuilt_and_resized_in_rounds_of_max_unavailable():
    assert rounds(World(POOL), POOL, "w5 w4 w3 w2 w1") == ["w5 w4", "w3 w2", "w1"]
    bigger = change(POOL, workers_size="cpx42")
    assert rounds(World(POOL), bigger, action="resize") == ["w1 w2", "w3 w4", "w5"]


def test_a_node_that_is_down_counts_against_max_unavailable():
    assert rounds(World(POOL).node("w5", ready=False), POOL, "w1 w2") == ["w1", "w2"]
    world = World(POOL).node("w4", ready=False).node("w5", ready=False)
    assert rounds(world, POOL, "w1", action="wait_healthy") == ["w2 w3 w4 w5"]


def test_control_plane_servers_go_first_and_one_at_a_time():
    assert rounds(World(BIG), BIG, "w1 cp3 cp1") == ["cp3", "cp1", "w1"]


def test_with_public_addresses_one_round_of_workers_is_rebuilt_before_the_firewall_is_written():
    found = steps(World(PUBLIC), PUBLIC, "w1 w2 w3")
    assert spelled([s for s in found if kind(s) in ("keep", "build", "admit")], ()) == (
        "keep cp1 w4 w5; keep w3; build w1 w2; admit"
    )


def test_objects_follow_an_upgrade_and_nodes_leave_after_both():
    found = steps(World(BIG), change(BIG, workers_count=1) | {"k3sVersion": NEXT})
    order = [kind(step) for step in found if kind(step) in ("upgrade", "wait_addons", "barrier", "drain")]
    assert order == [*["upgrade"] * 4, "wait_addons", "barrier", "drain", "barrier"]


def test_a_lone_server_is_switched_on_only_if_a_resize_left_it_off():
    world = World(SOLO).alter("cp1", running=False).forget("cp1")
    assert "Switched off" in next(
        step.problem.cause for step in steps(world, SOLO) if kind(step) in ("warn", "halt")
    )
    world.alter("cp1", labels=world.servers[f"{P}-cp1"].labels | {labels.RESIZE: "1.cpx42"})
    assert spelled(steps(world, SOLO)) == "power_on cp1; contact"


def test_after_a_restore_the_first_server_keeps_its_node_and_the_others_lose_theirs():
    world = World(SAVED)
    old, snapshot = dict(world.servers), world.observed("fsn1")
    rollout = world.lose(*CPS).review(RESTORED).rollouts[0]
    mark = {labels.RESTORE: labels.restore(rollout.region)}
    new = {f"{P}-{n}": replace(old[f"{P}-{n}"], id=n, labels=old[f"{P}-{n}"].labels | mark) for n in CPS}
    found = planner.steps(contact.resumed(rollout, new, (), snapshot))
    assert spelled(found) == "adopt cp1; forget cp2 cp3; wait_ready cp1 cp2 cp3"


def test_a_server_that_pulumi_did_not_make_is_neither_drained_nor_called_deleted():
    world = World(BIG)
    model = world.servers[f"{P}-w2"]
    own = model.labels | {labels.SERVER: f"{P}-w3"}
    world.resources.append(replace(model, id="9", name=f"{P}-w3", labels=own, manager="other"))
    world.resources.append(replace(model, id="10", name="clone", manager="other"))
    world.nodes[f"{P}-w3"] = Node(f"{P}-w3", False, True, world.nodes[f"{P}-w2"].version, own)
    assert spelled(steps(world, BIG)) == ""
    (advisory,) = world.advisories(BIG)
    assert advisory.cause.startswith(f"{P}-w3, clone has fsn1's labels")


@pytest.mark.parametrize(
    ("before", "after", "rebuild", "lines"),
    [
        (BIG, change(BIG, workers_count=1), "", ["drain w2, then delete it"]),
        (SOLO, change(SOLO, controlPlane_size="cpx32"), "", ["resize cp1; the API is down meanwhile"]),
        (POOL, POOL, "w1 w2 w3", ["drain w1, w2, then rebuild them", "drain w3, then rebuild it"]),
        (
            ONE_WORKER,
            ONE_WORKER,
            "w1",
            ["drain w1, then rebuild it; pods have no other node, and are down meanwhile"],
        ),
        (SOLO, SOLO | {"k3sVersion": NEXT}, "", [f"upgrade cp1 to {NEXT}; the API is down meanwhile"]),
        (SOLO, BIG, "", []),
    ],
)
def test_the_story_lists_what_disturbs_a_running_node(before, after, rebuild, lines):
    assert story(World(before), after, rebuild) == lines


def test_an_upgrade_names_a_worker_that_never_joined_and_waits_for_its_round():
    data = change(PUBLIC, pools_db_count=1)
    world = World(data).forget("w1").forget("db1")
    found = steps(world, data | {"k3sVersion": NEXT}, "w1 db1")
    assert [step.problem.cause for step in found if kind(step) in ("warn", "halt")] == [
        f"Not upgraded, because not Ready: {P}-db1."
    ]


def test_a_server_that_is_off_is_rebuilt_before_one_that_still_votes():
    world = World(FIVE).node("cp2", ready=False).alter("cp3", running=False)
    assert rounds(world, FIVE, "cp2 cp3") == ["cp3", "cp2"]


def test_a_control_plane_server_that_is_down_is_not_resized_first():
    bigger = change(BIG, controlPlane_size="cpx42")
    assert rounds(World(BIG).node("cp2", ready=False), bigger, action="resize") == ["cp1", "cp2", "cp3"]


def test_leaving_workers_are_drained_so_that_a_volume_keeps_a_copy():
    rollout = World(POOL).review(change(POOL, workers_count=3)).rollouts[0]
    volume = Volume("app/db", "longhorn", frozenset({f"{P}-w1", f"{P}-w4"}))
    observed = replace(rollout.observed, cluster=replace(rollout.observed.cluster, volumes=(volume,)))
    found = planner.steps(replace(rollout, observed=observed))
    assert spelled([step for step in found if kind(step) == "drain"]) == "drain w4; drain w5"


def test_a_worker_that_leaves_during_a_restore_is_not_drained():
    world = World(SAVED)
    snapshot = world.observed("fsn1")
    data = change(RESTORED, workers_count=1) | {"discardVolumesOn": [f"{P}-w2"]}
    rollout = world.review(data).rollouts[0]
    found = spelled(planner.steps(contact.resumed(rollout, {}, (), snapshot)))
    assert "power_off w2" in found and "drain w2" not in found


def test_an_interrupted_restore_rebuilds_the_old_servers_that_are_left():
    world = World(SAVED).alter("cp2", running=False).alter("cp3", running=False)
    mark = {labels.RESTORE: labels.restore(plan_of(RESTORED).primary)}
    world.alter("cp1", labels=world.servers[f"{P}-cp1"].labels | mark)
    rollout = world.review(RESTORED).rollouts[0]
    rollout = replace(rollout, observed=replace(rollout.observed, cluster=World(SAVED).observed("fsn1")))
    assert spelled([s for s in planner.steps(rollout) if kind(s) == "build"]) == "build cp2; build cp3"


HA_POOL = change(POOL, controlPlane_count=3)
FLAG = {"k3s": {"all": {"kubelet-arg": ["max-pods=50"]}}}
WORKERS = "settings w1 w2; settings w3 w4; settings w5"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ""),
        ({"image": "other"}, ""),
        ({"k3s": {"agent": FLAG["k3s"]["all"]}}, WORKERS),
        ({"packages": ["htop"]}, f"settings cp1; settings cp2; settings cp3; {WORKERS}"),
        (
            FLAG,
            "wait_healthy cp2 cp3; settings cp1; wait_healthy cp1 cp3; settings cp2; "
            f"wait_healthy cp1 cp2; settings cp3; {WORKERS}",
        ),
    ],
    ids=["none", "image", "workers", "no restart", "restart"],
)
def test_settings_go_to_servers_first_and_then_to_workers_in_rounds(settings, expected):
    assert spelled(with_settings(built_with(HA_POOL), HA_POOL | settings)) == expected


def test_the_preview_says_where_k3s_restarts():
    def told(settings):
        return [step.story for step in with_settings(built_with(SOLO), SOLO | settings) if step.story]

    assert told({"packages": ["htop"]}) == ["give cp1 new settings (packages); k3s keeps running"]
    assert told({"nameservers": ["192.0.2.53"]}) == [
        "give cp1 new settings (nameservers); k3s restarts, and the API is down meanwhile"
    ]


@pytest.mark.parametrize("down", ["w2", "cp2"])
def test_a_node_that_is_down_is_named_and_the_others_get_a_key_change(down):
    world = built_with(HA_POOL)
    world.nodes[f"{P}-{down}"] = replace(world.nodes[f"{P}-{down}"], ready=False)
    found = with_settings(world, HA_POOL | {"sshPublicKeys": [KEY]})
    given = [step.names for step in found if kind(step) == "settings"]
    assert {name for names in given for name in names} == world.nodes.keys() - {f"{P}-{down}"}
    assert max(map(len, given)) == (1 if down == "w2" else 2)
    (warning,) = (step.problem for step in found if kind(step) == "warn")
    assert f"{P}-{down}." in warning.cause


def test_a_delivery_with_an_unknown_outcome_is_repeated_even_if_the_edit_is_reverted():
    world = built_with(POOL)
    world.nodes[f"{P}-w3"] = replace(world.nodes[f"{P}-w3"], settings_pending=(topics.K3S,))
    assert spelled(with_settings(world, POOL)) == "settings w3"


@pytest.mark.parametrize(("servers", "given"), [(3, ""), (5, "cp1 cp3 cp4 cp5 w1 w2")])
def test_k3s_restarts_nowhere_if_that_would_cost_etcd_its_majority(servers, given):
    data = change(BIG, controlPlane_count=servers)
    world = built_with(data)
    world.nodes[f"{P}-cp2"] = replace(world.nodes[f"{P}-cp2"], ready=False)
    found = with_settings(world, data | FLAG)
    names = [name.removeprefix(f"{P}-") for step in found if kind(step) == "settings" for name in step.names]
    assert names == given.split() and not any(
        f"{P}-cp2" in s.names for s in found if kind(s) == "wait_healthy"
    )
    assert any("majority" in step.problem.cause for step in found if kind(step) in ("warn", "halt")) == (
        not given
    )


def test_a_server_that_never_joined_does_not_hold_up_the_removal_of_a_key():
    world = built_with(POOL)
    del world.nodes[f"{P}-w5"]
    actions = [kind(step) for step in with_settings(world, POOL | {"sshPublicKeys": [KEY]})]
    assert "settings" in actions and "settings" not in actions[actions.index("wait_ready") :]

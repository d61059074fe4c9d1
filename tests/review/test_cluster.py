"""The plan against what a cluster says of itself."""

from dataclasses import replace

import pytest

from sovereign import pins
from sovereign.observed.cluster import Node
from sovereign.plan import labels
from sovereign.review import cluster
from tests.review.stacks import BIG, LONGHORN, SOLO
from tests.review.world import (
    NEXT,
    OLD,
    PIN,
    P,
    World,
    applied,
    built_with,
    digests,
    edited,
    edits_of,
    plan_of,
)


def rollout_of(world, data, **options):
    return world.review(data, **options).rollouts[0]


def test_a_node_behind_the_pin_is_named_on_a_run_that_changes_nothing():
    (drift,) = World(BIG).node("w2", version=OLD).advisories(BIG)
    assert drift.cause == f"the stack file has {PIN}, and fsn1 runs {OLD} on {P}-w2."


def test_nodes_ahead_of_the_pin_are_a_warning_whose_fix_ends_it():
    world = World(SOLO).node("cp1", version=NEXT)
    assert world.refusals(SOLO) == []
    raised = applied(SOLO, edits_of(world.advisories(SOLO)))
    assert raised["k3sVersion"] == NEXT
    assert world.refusals(raised) == world.advisories(raised) == []


def test_a_worker_ahead_of_the_pin_can_be_rebuilt_at_it():
    assert World(BIG).node("w1", version=NEXT).refusals(BIG, rebuild=[f"{P}-w1"]) == []


def test_an_unknown_release_is_never_taken_for_the_pin():
    (drift,) = cluster.drift(plan_of(SOLO).primary, {f"{P}-cp1": Node(f"{P}-cp1", True, True, None)})
    assert "an unknown release" in drift.cause


def test_the_next_minor_is_an_upgrade_that_can_be_called_off_until_it_begins():
    world = World(BIG)
    assert world.refusals(BIG | {"k3sVersion": NEXT}) == world.refusals(BIG) == []


def test_a_new_node_gets_the_release_of_the_oldest_server():
    world, region = World(BIG).node("w1", version=OLD), plan_of(BIG | {"k3sVersion": NEXT}).primary
    for server in ("cp1", "cp2", "cp3"):
        assert cluster.joinable_version(region, world.nodes) == PIN
        world.node(server, version=NEXT)
    assert cluster.joinable_version(region, world.nodes) is None
    assert [node.name for node in cluster.behind(region, world.nodes)] == [f"{P}-w1", f"{P}-w2"]


def test_only_our_own_unplanned_nodes_have_departed():
    world = World(BIG).lose("w2")
    world.nodes["scaled-1f"] = replace(world.nodes[f"{P}-w1"], name="scaled-1f")
    world.nodes[f"{P}-w7"] = Node(f"{P}-w7", False, True, None)
    rollout = rollout_of(world, edited(BIG, {"regions.0.workers.count": 1}))
    assert cluster.departed(rollout) == [f"{P}-w2"]


def test_a_cluster_founded_anew_is_left_alone():
    rollout = rollout_of(World(SOLO), SOLO)
    assert cluster.obstacle(rollout) is None
    foreign = replace(rollout.observed, cluster=replace(rollout.observed.cluster, uid="another"))
    assert "not the original" in cluster.obstacle(replace(rollout, observed=foreign)).cause
    assert cluster.obstacle(replace(rollout, observed=replace(foreign, record=None))) is None


def test_a_node_that_is_down_is_named_with_the_cause():
    world = World(BIG).node("w1", ready=False).alter("w2", running=False).alter("cp3", has_network=False)
    (advisory,) = world.advisories(BIG)
    assert advisory.cause == f"In fsn1, {P}-cp3 has no private network, {P}-w1 is not Ready, {P}-w2 is off."


def test_a_server_that_left_etcd_is_rebuilt_only_after_the_volume_check():
    (refusal,) = World(BIG).hold(db="cp3").node("cp3", left_etcd=True).refusals(BIG)
    assert refusal.cause == f"{P}-cp3 would be deleted with the last copy of app/db."


def test_a_lost_server_is_named_with_the_data_that_went_with_it():
    world = World(BIG).hold(db="w1", logs="w2").lose("w1")
    assert world.refusals(BIG, rebuild=[f"{P}-w1"]) == []
    (advisory,) = world.advisories(BIG)
    assert advisory.cause.endswith("The only copy of app/db went with it.")


@pytest.mark.parametrize(
    ("copies", "count", "rebuild"), [("w1 w2", 1, []), ("w1", 1, []), ("", 0, []), ("w1 w2", 2, ["w1", "w2"])]
)
def test_a_node_may_go_while_each_volume_keeps_a_copy(copies, count, rebuild):
    world = World(LONGHORN).hold("longhorn", db=copies)
    data = edited(LONGHORN, {"regions.0.workers.count": count, "regions.0.controlPlane.schedulable": True})
    assert world.refusals(data, rebuild=[f"{P}-{name}" for name in rebuild]) == []


def test_claims_left_on_the_former_class_are_listed_on_every_run():
    world = World(BIG).hold(db="w1").hold("longhorn", new="w1 w2").up(LONGHORN)
    (advisory,) = world.advisories(LONGHORN)
    assert advisory.cause == "local-path stays in fsn1 for the claims left on it: app/db."


def unreached(before, after, **options):
    return built_with(before).advisories(after, digests=digests(after), **options)


def test_outdated_stands_for_every_such_node_but_a_lone_server():
    before = edited(SOLO, {"regions.0.workers.count": 2})
    after = before | {"image": "other"}
    (rollout,) = built_with(before).review(after, digests=digests(after), outdated=True).rollouts
    assert [server.name for server in rollout.queued] == [f"{P}-w1", f"{P}-w2"]


def test_the_servers_that_run_an_old_image_are_named_with_the_command_that_rebuilds_them():
    changed = edited(BIG, {"image": "other", "regions.0.workers.count": 3})
    (problem,) = unreached(BIG, changed)
    assert problem.cause.endswith(f"{P}-cp3, {P}-w1, {P}-w2.") and "replace --outdated" in problem.fix
    (problem,) = unreached(BIG, changed, rebuild=[f"{P}-w1"])
    assert problem.cause.endswith(f"{P}-cp3, {P}-w2.")
    assert unreached(BIG, edited(BIG, {"k3s.agent.kubelet-arg": ["max-pods=50"]})) == []


def test_a_lone_server_is_never_offered_for_replacement():
    (problem,) = unreached(SOLO, SOLO | {"image": "other"})
    assert "old image" in problem.cause
    assert "sovereign replace" not in problem.fix


def test_the_records_labels_are_a_stored_format():
    record = rollout_of(World(SOLO), SOLO).record
    assert {key.removeprefix(labels.OURS): value for key, value in record.items()} == {
        "catalyst.openova.io/sovereign": "t.example.org",
        "owner": "prod",
        "part-of": "prod",
        "region": "fsn1",
        "location": "fsn1",
        "slot": "0",
        "mesh-name": "",
        "mesh-id": "0",
        "pod-cidr": "10.42.0.0_16",
        "service-cidr": "10.96.0.0_16",
        "node-address": "private",
        "k3s-shared": "e3b0c44298fc",
        "cluster": "uid",
        "k3s": "v1.35.3_k3s1",
        "cilium": pins.CILIUM,
        "flux": pins.FLUX_CHART,
        "longhorn": pins.LONGHORN,
        "storage": "local-path",
        "ingress": "cilium",
        "encrypt-pod-traffic": "true",
        "proxy-protocol": "true",
        "schedulable": "true",
        "born-encrypted": "true",
        "members": "1",
        "first-storage": "local-path",
        "founding-bootmanifests": "4f53cda18c2b",
    }


def test_dropping_a_kustomization_that_prunes_needs_an_acknowledgement():
    world = World(SOLO)
    world.pruning = frozenset({"bootstrap-kit", "shop"})
    (refusal,) = world.refusals(SOLO)
    assert "without shop," in refusal.cause
    assert world.refusals(applied(SOLO, refusal.edits)) == []

"""The labels and taints that a run changes on running nodes."""

from sovereign.plan import labels
from tests.review.stacks import BIG
from tests.review.world import P, World, applied, edited, edits_of, plan_of
from tests.update.support import ROUTINE, spelled, steps, story

DATA = edited(
    BIG, {"regions.0.pools.db": {"count": 2, "labels": {"tier": "db"}, "taints": ["a=b:NoSchedule"]}}
)


def synced(data):
    world = World(data)
    for server in plan_of(data).primary.servers:
        pool, name = server.pool, server.name.removeprefix(f"{P}-")
        world.node(name, taints=pool.taints, our_taints=pool.taints, our_labels=frozenset(pool.labels))
    return world


def test_the_preview_lists_each_label_and_taint_that_changes():
    changed = edited(
        DATA, {"regions.0.pools.db": {"count": 2, "labels": {"disk": "ssd"}, "taints": ["c:NoSchedule"]}}
    )
    assert story(synced(DATA), DATA) == []
    assert story(synced(DATA), changed) == [
        "on db1, db2, set the label disk=ssd, remove the label tier, "
        "add the taint c:NoSchedule, remove the taint a=b:NoSchedule"
    ]


def test_each_node_is_drained_before_it_gets_a_taint_that_evicts():
    evicting = edited(DATA, {"regions.0.pools.db.taints": ["a=b:NoExecute"]})
    found = spelled(
        steps(synced(DATA), evicting), (*set(ROUTINE) - {"sync"}, "announce", "wait_replicas", "wait_healthy")
    )
    # A sync leaves out the nodes that it names.
    assert found == (
        "sync db1 db2; cordon db1; drain db1; sync db2; uncordon db1; "
        "cordon db2; drain db2; sync; uncordon db2"
    )


def test_the_control_plane_of_an_older_cluster_loses_its_taint_only_when_the_file_says_so():
    world, data = synced(BIG), edited(BIG, {"regions.0.workers.taints": ["a=b:NoExecute"]})
    world.unrecord(labels.SCHEDULABLE)
    (refusal,) = world.refusals(data)
    assert "nowhere to run" in refusal.cause
    assert "remove the taint node-role" in story(world, applied(data, edits_of([refusal])))[0]

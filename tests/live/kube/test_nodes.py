from dataclasses import replace

import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube import nodes
from sovereign.observed.cluster import Node
from sovereign.plan import PoolPlan, labels
from sovereign.plan.model import Version
from tests.live.kube.fake import Fake, merged, node, run
from tests.review.world import P, plan_of, stack

POOL = PoolPlan("db", "worker", "cpx32", {"tier": "db", "disk": "ssd"}, ("dedicated=db:NoSchedule",), ())
FOREIGN = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}


@pytest.mark.parametrize(
    ("release", "version"),
    [("v1.35.3+k3s2", Version(1, 35, 3, 2)), ("v1.36.0-rc1+k3s1", Version(1, 36, 0, 1)), ("", None)],
)
def test_a_node_is_read_from_its_object(release, version):
    found = nodes.node(node("cp1", release=release, providerID="hcloud://42", unschedulable=True))
    assert replace(found, labels={}) == Node("cp1", True, True, version, {}, "42", "1", True, taints=())


def test_a_node_that_has_reported_nothing_is_not_ready():
    assert nodes.node({"metadata": {"name": "w1"}}) == Node("w1", False, False, None, taints=())
    assert not nodes.node(node("w1", ready="Unknown")).ready
    assert nodes.node(node("w1", providerID="k3s://w1")).server_id is None


def synced(body, pool):
    body = merged(body, nodes.changes(body, pool))
    assert nodes.changes(body, pool) is None
    return body


def test_labels_and_taints_follow_the_pool_and_other_peoples_stay():
    body = synced(node("db1", metadata={"labels": {"theirs": "x"}}, taints=[FOREIGN]), POOL)
    assert body["metadata"]["labels"] == {"theirs": "x", "tier": "db", "disk": "ssd"}
    body = synced(body, replace(POOL, labels={"tier": "cache"}, taints=("dedicated=cache:NoSchedule",)))
    assert body["metadata"]["labels"] == {"theirs": "x", "tier": "cache"}
    assert body["spec"]["taints"] == [FOREIGN, {"key": "dedicated", "value": "cache", "effect": "NoSchedule"}]
    assert synced(body, replace(POOL, taints=()))["spec"]["taints"] == [FOREIGN]


def test_what_was_taken_off_by_hand_comes_back_unless_the_node_has_changed_meanwhile():
    body = synced(node("db1"), POOL)
    change = nodes.changes(merged(body, {"spec": {"taints": None}}), POOL)
    assert change["spec"]["taints"] == body["spec"]["taints"]
    assert change["metadata"]["resourceVersion"] == "1"


def test_only_our_own_cordon_is_lifted():
    cluster = Fake(node("ours"), node("theirs", unschedulable=True))
    for change in (nodes.cordon, nodes.cordon, nodes.uncordon):
        for name in ("ours", "theirs", "gone"):
            run(change(cluster, name))
    found = run(nodes.read(cluster))
    assert [(each.cordoned, each.in_maintenance) for each in found.values()] == [
        (False, False),
        (True, False),
    ]


def test_a_restored_servers_node_takes_its_id():
    cluster = Fake(node("cp1", providerID="hcloud://1"))
    run(nodes.assign(cluster, "cp1", "2"))
    assert run(nodes.read(cluster))["cp1"].server_id == "2"


def test_a_wait_names_the_nodes_that_are_missing_or_down():
    cluster = Fake(node("w1", ready=False), node("w3"))
    with pytest.raises(SovereignError, match=r"the nodes: w2 never joined, w1 is not Ready\."):
        run(nodes.wait(cluster, "the nodes", 60, ready=["w1", "w2", "w3"]))


def test_a_resized_node_counts_only_after_it_has_booted_again():
    cluster = Fake(node("w1")).at(30, node("w1", boot="2"))
    found = run(nodes.wait(cluster, "it", 60, ready=["w1"], rebooted=[nodes.node(node("w1"))]))
    assert found["w1"].boot_id == "2"


def test_nodes_get_the_usual_topology_labels_unless_someone_else_has_set_them():
    region = plan_of(stack({"location": "fsn1", "workers": {"count": 2, "locations": ["hel1"]}})).primary
    theirs = {labels.TOPOLOGY_ZONE: "hel1-dc2", labels.INSTANCE_TYPE: "k3s"}
    cluster = Fake(node(f"{P}-w1"), node(f"{P}-w2", metadata={"labels": theirs}))
    run(nodes.sync(cluster, region))
    resized = tuple(replace(server, size="cpx42") for server in region.servers)
    run(nodes.sync(cluster, replace(region, servers=resized)))
    found = [cluster.named(f"{P}-w{n}")["metadata"]["labels"] for n in (1, 2)]
    assert [[each[key] for key in labels.topology("", "")] for each in found] == [
        ["hel1", "hel1", "cpx42"],
        ["hel1", "hel1-dc2", "cpx42"],
    ]


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ([nodes.ETCD_MEMBER], False),
        ([nodes.ETCD_MEMBER, nodes.LEAVE_ETCD], True),
        ([nodes.LEFT_ETCD], True),
        ([nodes.LEFT_ETCD, nodes.ETCD_MEMBER], False),
    ],
    ids=["a member", "asked to leave", "removed", "back again"],
)
def test_a_server_is_out_of_etcd_from_the_request_until_it_rejoins(keys, left):
    assert nodes.node(node("cp1", metadata={"annotations": dict.fromkeys(keys, "true")})).left_etcd == left

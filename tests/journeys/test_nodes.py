"""Nodes come, go and change, in a mesh across zones, whose firewall has to follow them."""

import json
from itertools import pairwise

import pytest

from tests.journeys.harness import GITOPS, apply, nodes, project

pytestmark = pytest.mark.full

P = "catalyst-n-example-org"
CP1, CP2, CP3, W1, W2, DB1, ASH = (
    f"{P}-{name}" for name in ("cp1", "cp2", "cp3", "w1", "w2", "db1", "ash-cp1")
)
DB = {"count": 1, "labels": {"tier": "db"}, "taints": ["dedicated=db:NoSchedule"]}


@pytest.fixture
def stack(tmp_path):
    with project(tmp_path) as stack:
        regions = [{"location": "fsn1", "workers": {"count": 2}, "pools": {"db": DB}}, {"location": "ash"}]
        stack.create(
            fqdn="n.example.org", clusterMeshName="n-fsn", clusterMeshId=1, gitops=GITOPS, regions=regions
        )
        yield stack


def assert_firewall_admits_exactly_the_nodes(stack):
    (firewall,) = (f for f in stack.sandbox.resources("Firewall") if f["name"].endswith("nodes1-fw"))
    addresses = {f"{server['outputs']['ipv4Address']}/32" for server in stack.sandbox.resources("Server")}
    assert [set(rule["sourceIps"]) for rule in firewall["inputs"]["rules"]] == [addresses] * 6


def server_operations(seen):
    return [(op["op"], op["name"]) for op in seen if op["type"].endswith(":Server")]


def taints(node):
    return {
        f"{t['key']}={t.get('value', '')}"
        for t in node["spec"].get("taints", ())
        if "node.kubernetes.io" not in t["key"]
    }


def pod(name, node):
    spec = {"nodeName": node, "containers": [{"name": "app", "image": "app"}]}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "ownerReferences": [owner]},
        "spec": spec,
    }


def a_node_that_never_joins_is_named(stack):
    with stack.sandbox.inject(hold_joins=[W2]), stack.impatient(nodes=5):
        output = stack.fails()
    assert "Region fsn1 failed: Waited 5 s for the nodes" in output and f"{W2} never joined" in output
    stack.up()
    assert_firewall_admits_exactly_the_nodes(stack)


def the_control_plane_grows_and_pool_labels_reach_running_nodes(stack):
    stack.sandbox.kubectl(CP1, "label", "node", DB1, "by=hand")
    with stack.edit("regions") as regions:
        regions[0]["controlPlane"] = {"count": 3}
        regions[0]["pools"]["db"] |= {
            "labels": {"node-role.kubernetes.io/db": ""},
            "taints": ["only=db:NoSchedule"],
        }
    with stack.watching() as seen:
        stack.previewed_up()
    assert sorted(server_operations(seen)) == [("create", CP2), ("create", CP3)]
    assert len({stack.sandbox.servers()[name]["cluster"] for name in (CP1, CP2, CP3)}) == 1
    node = nodes(stack.sandbox, CP1)[DB1]
    labels = node["metadata"]["labels"]
    assert (labels.get("tier"), labels["by"], labels["node-role.kubernetes.io/db"]) == (None, "hand", "")
    assert taints(node) == {"only=db"}
    assert_firewall_admits_exactly_the_nodes(stack)


def an_update_that_skips_servers_touches_no_node(stack):
    before = {name: node["metadata"]["uid"] for name, node in nodes(stack.sandbox, CP1).items()}
    with stack.edit("regions") as regions:
        regions[0]["workers"]["count"] = 3
    only = "urn:pulumi:test::journey::pulumi:pulumi:Stack::journey-test"
    with stack.impatient(nodes=5):
        assert "Pulumi skipped some resources" in stack.fails(
            "up", "--yes", "--skip-preview", "--target", only
        )
    with stack.edit("regions") as regions:
        regions[0]["workers"]["count"] = 2
    assert {name: node["metadata"]["uid"] for name, node in nodes(stack.sandbox, CP1).items()} == before


def a_resize_goes_one_server_at_a_time_and_stops_at_a_sick_cluster(stack):
    with stack.edit("regions") as regions:
        regions[0]["controlPlane"]["size"] = "cpx32"
        regions[0]["workers"]["size"] = "cpx42"
    stack.sandbox.power_off(CP3)
    with stack.impatient(nodes=3), stack.watching() as seen:
        assert f"a healthy cluster before touching {CP1}: {CP3} is not Ready" in stack.fails()
    assert server_operations(seen) == []
    stack.sandbox.power_on(CP3)
    with stack.watching() as seen:
        story = stack.previewed_up()
    assert "1. drain cp1, then resize it\n  2. drain cp2, then resize it" in story
    resizes = [op for op in seen if op["type"].endswith(":Server")]
    assert [(op["op"], op["name"]) for op in resizes] == [
        ("update", name) for name in (CP1, CP2, CP3, W1, W2)
    ]
    assert all(a["end"] <= b["start"] for a, b in pairwise(resizes))
    assert [
        name for name, node in nodes(stack.sandbox, CP1).items() if node["spec"].get("unschedulable")
    ] == []


def a_lost_cp1_rejoins_under_its_name_and_founds_nothing(stack):
    before = stack.sandbox.servers()
    stack.sandbox.delete(CP1)
    file = stack.folder / stack.sovereign("kubeconfig", check=True).stdout.strip()
    assert (
        stack.sandbox.run("kubectl", f"--kubeconfig={file}", "config", "current-context").stdout.strip()
        == CP2
    )
    assert f"Outside Pulumi, Server/{CP1} was deleted" in stack.fails("preview")
    stack.previewed_up("--refresh")
    after = stack.sandbox.servers()[CP1]
    assert after["id"] != before[CP1]["id"] and after["cluster"] == before[CP2]["cluster"]
    assert nodes(stack.sandbox, CP2)[CP1]["spec"]["providerID"] == f"hcloud://{after['id']}"


def what_cannot_reach_running_servers_is_named_and_replace_delivers_it(stack):
    stack.set(image="debian-13")
    steps, warnings = stack.preview()
    assert [step for step in steps if step[1] != P] == []  # The provider goes back to cp1.
    assert f"{W1}, {W2}, {DB1}." in warnings and "`sovereign replace --outdated`" in warnings
    apply(stack.sandbox, CP1, pod("moved", W1))
    with stack.watching() as seen:
        stack.sovereign("replace", W1, W2, "--yes", check=True)
    assert server_operations(seen) == [("delete", W1), ("create", W1), ("delete", W2), ("create", W2)]
    assert stack.sandbox.get(CP1, "pod", "moved") == {}
    assert_firewall_admits_exactly_the_nodes(stack)
    steps, warnings = stack.preview()
    assert steps == [] and f"{DB1}." in warnings and W1 not in warnings
    stack.set(image=None)


def a_dead_region_holds_up_deletions_and_nothing_else(stack):
    stack.sandbox.power_off(ASH)
    apply(stack.sandbox, CP1, pod("held", W2))
    with stack.edit("regions") as regions:
        regions[0]["workers"]["count"] = 1
        regions[0]["substitute"] = {"TEAM": "on-call"}
    with stack.impatient(probe=5), stack.watching() as seen:
        output = stack.fails("up", "--yes")
    stack.sandbox.power_on(ASH)
    assert "Region ash failed: The k3s versions in ash are unknown: it is unreachable" in output
    assert [op for op in seen if op["op"] == "delete"] == []
    live = stack.sandbox.get(CP1, "kustomization", "bootstrap-kit", "-n", "flux-system")
    assert live["spec"]["postBuild"]["substitute"]["TEAM"] == "on-call"
    assert stack.sandbox.get(CP1, "pod", "held") and not nodes(stack.sandbox, CP1)[W2]["spec"].get(
        "unschedulable"
    )


def a_drain_that_cannot_finish_keeps_the_server_until_it_is_forced(stack):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "held"}}}
    apply(
        stack.sandbox,
        CP1,
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": "held"},
            "spec": spec,
        },
    )
    running = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    stack.sandbox.kubectl(
        CP1, "patch", "pod", "held", "--subresource=status", "--type=merge", "-p", json.dumps(running)
    )
    with stack.impatient(drain=3):
        output = stack.fails()
    assert "default/held is held by its disruption budget" in output
    assert W2 in stack.server_ids() and nodes(stack.sandbox, CP1)[W2]["spec"]["unschedulable"]
    stack.run_printed(output)
    stack.up()
    assert W2 not in stack.server_ids() and W2 not in nodes(stack.sandbox, CP1)
    assert_firewall_admits_exactly_the_nodes(stack)


def the_last_open_worker_is_drained_and_the_control_plane_untainted(stack):
    assert taints(nodes(stack.sandbox, CP1)[CP1]) == {"node-role.kubernetes.io/control-plane=true"}
    apply(stack.sandbox, CP1, pod("evicted", W1))
    with stack.edit("regions") as regions:
        del regions[0]["workers"]
    stack.run_printed(stack.fails("preview"))
    with stack.watching() as seen:
        assert "drain w1, then delete it" in stack.previewed_up()
    assert server_operations(seen) == [("delete", W1)]
    found = nodes(stack.sandbox, CP1)
    assert set(found) == {CP1, CP2, CP3, DB1} and taints(found[CP1]) == set()
    assert stack.sandbox.get(CP1, "pod", "evicted") == {}


def protection_stops_destroy_until_it_is_taken_off(stack):
    stack.set(deletionProtection=True)
    stack.up()
    assert all(server["inputs"]["deleteProtection"] for server in stack.sandbox.resources("Server"))
    before = stack.sandbox.resources()
    assert "protect" in stack.fails("destroy", "--yes", "--skip-preview")
    assert stack.sandbox.resources() == before
    stack.set(deletionProtection=False)
    stack.sandbox.power_off(ASH)  # It comes off a dead region too.
    with stack.impatient(probe=5):
        assert "Region ash failed" in stack.fails()
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert stack.sandbox.resources() == []


def test_nodes_come_go_and_change(stack):
    a_node_that_never_joins_is_named(stack)
    the_control_plane_grows_and_pool_labels_reach_running_nodes(stack)
    an_update_that_skips_servers_touches_no_node(stack)
    a_resize_goes_one_server_at_a_time_and_stops_at_a_sick_cluster(stack)
    a_lost_cp1_rejoins_under_its_name_and_founds_nothing(stack)
    what_cannot_reach_running_servers_is_named_and_replace_delivers_it(stack)
    a_dead_region_holds_up_deletions_and_nothing_else(stack)
    a_drain_that_cannot_finish_keeps_the_server_until_it_is_forced(stack)
    the_last_open_worker_is_drained_and_the_control_plane_untainted(stack)
    protection_stops_destroy_until_it_is_taken_off(stack)

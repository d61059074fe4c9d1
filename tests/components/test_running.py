"""Previews of a Sovereign that exists: the labels that one run declares are what the next one reads."""

from dataclasses import replace

import pytest
from pulumi.runtime import rpc

from sovereign.components.run.executor import Executor
from sovereign.observed.cluster import ObservedCluster
from sovereign.plan import labels
from tests.components.mocks import attempt, declare
from tests.review.world import HA, NEXT, OLD, PIN, P, World, edited, stack

BIG = stack(HA)


@pytest.fixture(scope="module")
def cloud():
    def founded(state):
        return state | {"labels": state["labels"] | {labels.CLUSTER: "uid"}}

    found = declare(BIG).cloud()
    return [(kind, founded(state) if labels.CLUSTER in state["labels"] else state) for kind, state in found]


def seen(world=None):
    world = world or World(BIG)
    return ObservedCluster(
        "uid", {name: replace(node, server_id=None) for name, node in world.nodes.items()}, world.volumes
    )


def rebuilt(preview):
    return [name for name, server in preview.all("Server").items() if server.options.replaceOnChanges]


def test_a_second_run_declares_the_same_labels_and_rebuilds_nothing(cloud):
    preview = declare(BIG, cloud=cloud, observed=seen())
    before, after = ({(k, s["name"]): s["labels"] for k, s in each} for each in (cloud, preview.cloud()))
    # These nodes have none of the labels that say which settings they have.
    assert "new settings" in "".join(preview.warnings)
    assert after["PlacementGroup", f"{P}-founded"].pop(labels.UPDATES) == "1"
    assert after == before
    assert rebuilt(preview) == []


def test_a_changed_identity_is_refused_from_the_labels_alone(cloud):
    servers = [each for each in cloud if each[0] == "Server"]
    preview = attempt(edited(BIG, {"regions.0.podCidr": "10.200.0.0/16"}), cloud=servers)
    assert preview.error.endswith("--path 'sovereign:regions[0].podCidr' 10.42.0.0/16")
    assert [resource.kind for resource in preview.resources] == ["Sovereign"]


def test_a_refusal_that_needs_the_cluster_comes_before_any_change_to_the_cloud(cloud):
    data = edited(BIG, {"regions.0.workers.count": 1})
    preview = attempt(data, cloud=cloud, observed=seen(World(BIG).hold(db="w2")))
    assert "last copy of app/db" in preview.error
    assert {r.kind for r in preview.resources if r.options.type.startswith("hcloud")} == {"Firewall"}


def test_a_lost_first_server_is_built_to_join(cloud):
    left = [(kind, state) for kind, state in cloud if (kind, state["name"]) != ("Server", f"{P}-cp1")]
    preview = declare(BIG, cloud=left, observed=seen())
    assert rebuilt(preview) == [f"{P}-cp1"]
    assert {server.boot["MAY_FOUND"] for server in preview.all("Server").values()} == {"false"}


def test_all_the_nodes_to_replace_are_rebuilt_in_one_run_under_a_label_that_a_preview_does_not_know(cloud):
    data = edited(BIG, {"regions.0.workers.size": "cax31"})
    preview = declare(data, cloud=cloud, observed=seen(), replace=[f"{P}-w2", f"{P}-w1"])
    assert rebuilt(preview) == [f"{P}-w2", f"{P}-w1"]
    assert preview.all("Server")[f"{P}-w1"]["labels"][labels.REBUILT] == rpc.UNKNOWN
    assert "In fsn1, this update will:\n  1. drain w2, then rebuild it\n  2. drain w1" in "".join(
        preview.warnings
    )


def test_a_node_added_with_a_raised_pin_gets_what_the_servers_run(cloud):
    data = edited(BIG, {"k3sVersion": NEXT, "regions.0.workers.count": 3})
    preview = declare(data, cloud=cloud, observed=seen())
    assert preview.all("Server")[f"{P}-w3"].boot["K3S_VERSION"] == PIN
    assert [plan["spec"]["version"] for plan in preview.all("Plan").values()] == [NEXT, NEXT]


def test_drift_is_reported_by_a_preview_that_changes_nothing(cloud):
    preview = declare(BIG, cloud=cloud, observed=seen(World(BIG).node("w1", version=OLD)))
    assert [warning for warning in preview.warnings if f"{OLD} on {P}-w1" in warning]


def test_an_unreachable_cluster_is_unknown_and_is_left_as_it_is(cloud):
    preview = declare(edited(BIG, {"regions.0.workers": {"size": "cpx42", "count": 3}}), cloud=cloud)
    assert [warning for warning in preview.warnings if "versions in fsn1 are unknown" in warning]
    assert [s["serverType"] for name, s in preview.all("Server").items() if "-w" in name] == ["cpx32"] * 2


def test_storage_changed_after_a_failed_first_update_still_freezes_local_path(cloud):
    unrecorded = [each for each in cloud if labels.CLUSTER not in each[1]["labels"]]
    preview = declare(BIG | {"storage": "longhorn"}, cloud=unrecorded)
    assert preview.one("DaemonSet")["metadata"]["name"] == "sovereign-local-storage"
    assert preview.all("PlacementGroup")[f"{P}-founded"]["labels"][labels.FIRST_STORAGE] == "local-path"


def test_the_record_of_an_unreachable_cluster_stays_as_it_is(cloud):
    name = f"{P}-founded"
    preview = declare(BIG | {"k3sVersion": NEXT}, cloud=cloud)
    record = preview.all("PlacementGroup")[name]
    assert [record["labels"]] == [state["labels"] for _, state in cloud if state["name"] == name]
    assert [warning for warning in preview.warnings if "touches no object in fsn1" in warning]


def test_a_protected_load_balancer_is_not_dropped():
    cloud = declare(BIG | {"deletionProtection": True}).cloud()
    preview = attempt(BIG | {"ingress": "none"}, cloud=cloud)
    assert "-lb would be deleted, and is protected" in preview.error
    assert [resource.kind for resource in preview.resources] == ["Sovereign"]


def test_a_fault_of_ours_in_one_region_is_collected_and_the_other_finishes(monkeypatch):
    record = Executor._record

    async def faulty(self):
        if self.plan.name == "fsn1":
            raise KeyError("slip")
        await record(self)

    monkeypatch.setattr(Executor, "_record", faulty)
    preview = attempt(stack("fsn1", "hel1"))
    assert preview.error.startswith("Region fsn1 failed: KeyError('slip'), at test_running.py")
    assert f"{P}-hel1/Kustomization/flux-system/bootstrap-kit" in preview.all("Kustomization")

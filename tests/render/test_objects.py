import pytest

from sovereign.config import Secret
from sovereign.plan import labels
from sovereign.render.addons import upgrade
from sovereign.render.inputs import ClusterHistory
from tests.render.support import HA, MESH, SNAPSHOTS, render


def post_build(rendered, name="bootstrap-kit"):
    return rendered.all("Kustomization")[name]["spec"]["postBuild"]


def test_a_region_threads_its_own_variables_as_strings():
    regions = ({"location": "fsn1"}, {"location": "hel1", "substitute": {"TEAM": "dr"}})
    rendered = render(*regions, index=1, gitops={"substitute": {"TEAM": "core", "N": 7, "B": True}}, **MESH)
    assert post_build(rendered)["substitute"] == {
        "SOVEREIGN_FQDN": "t.example.org",
        "SOVEREIGN_LB_IP": rendered.material.load_balancer_ip,
        "MARKETPLACE_ENABLED": "false",
        "PARENT_DOMAINS_YAML": '[{name: "t.example.org", role: "primary"}]',
        "CLUSTER_MESH_NAME": "t-hel",
        "CLUSTER_MESH_ID": "2",
        "SOVEREIGN_REGION_KEY": "hel1",
        "HCLOUD_LB_LOCATION": "hel1",
        "TEAM": "dr",
        "N": "7",
        "B": "true",
    }


def test_without_a_load_balancer_the_first_server_stands_in_for_it():
    rendered = render(ingress="none")
    assert [post_build(rendered)["substitute"]["SOVEREIGN_LB_IP"]] == [*rendered.material.public_ips.values()]


def test_every_secret_that_flux_is_pointed_at_is_delivered():
    apps = {"name": "apps", "path": "./apps", "dependsOn": ["bootstrap-kit"], "variables": ["SOVEREIGN_FQDN"]}
    git = {"token": "t", "sopsAgeKey": "AGE-1", "substitute": {"KEY": Secret("k")}, "kustomizations": [apps]}
    rendered = render(gitops=git)
    kit, repository = (
        rendered.all("Kustomization")["bootstrap-kit"],
        rendered.all("GitRepository")["flux-system"],
    )
    references = [repository["spec"]["secretRef"], kit["spec"]["decryption"]["secretRef"]]
    references += post_build(rendered)["substituteFrom"]
    assert [rendered.all("Secret")[reference["name"]]["stringData"] for reference in references] == [
        {"username": "git", "password": "t"},
        {"age.agekey": "AGE-1"},
        {"KEY": "k"},
    ]
    assert "KEY" not in post_build(rendered)["substitute"]
    assert post_build(rendered, "apps") == {"substitute": {"SOVEREIGN_FQDN": "t.example.org"}}
    assert rendered.all("Kustomization")["apps"]["spec"]["dependsOn"] == [{"name": "bootstrap-kit"}]


def test_a_namespace_comes_before_its_objects_and_is_never_deleted():
    secret = {"name": "own", "namespace": "apps", "data": {"key": "value"}}
    entries = render(secrets=[secret], history=ClusterHistory(upgrading=True), **MESH).entries
    present = {None, "kube-system"}
    for entry in entries:
        assert entry.body["metadata"].get("namespace") in present
        if entry.body["kind"] == "Namespace":
            assert entry.keep
            present.add(entry.body["metadata"]["name"])
    assert len({entry.name for entry in entries}) == len(entries)


def test_the_upgrade_controller_is_absent_until_it_is_needed():
    assert render().all("Plan") == render().all("Deployment") == {}


@pytest.mark.parametrize(("role", "operator"), [("control-plane", "Exists"), ("worker", "DoesNotExist")])
def test_a_plan_takes_marked_nodes_to_the_pin_one_at_a_time_and_servers_first(role, operator):
    rendered = render(
        HA, k3sVersion="v1.35.0+k3s3", history=ClusterHistory(upgrading=True, k3s_version="v1.34.8+k3s1")
    )
    spec = rendered.all("Plan")[upgrade.PLANS[role]]["spec"]
    assert (spec["version"], spec["concurrency"]) == ("v1.35.0+k3s3", 1)
    assert spec["nodeSelector"]["matchExpressions"] == [
        {"key": "node-role.kubernetes.io/control-plane", "operator": operator},
        {"key": upgrade.WANTED, "operator": "In", "values": [labels.encode("v1.35.0+k3s3")]},
    ]
    assert spec["serviceAccountName"] in rendered.all("ServiceAccount")
    waits_for = ["prepare", upgrade.PLANS["control-plane"]] if role == "worker" else None
    assert spec.get("prepare", {}).get("args") == waits_for


@pytest.mark.parametrize("servers", [1, 3, 5])
def test_snapshots_reach_as_far_back_with_several_servers_as_with_one(servers):
    region = {"location": "fsn1", "controlPlane": {"count": servers}}
    now, old = render(region, **SNAPSHOTS), render(region, k3sVersion="v1.33.1+k3s1", **SNAPSHOTS)
    assert now.all("Secret")["sovereign-etcd-snapshots"]["stringData"]["etcd-s3-retention"] == str(
        28 * servers
    )
    assert "etcd-snapshot-retention" not in now.k3s("cp1")
    assert old.k3s("cp1")["etcd-snapshot-retention"] == 28 * servers, "it reads no retention from the Secret"


def test_servers_keep_their_retention_until_they_have_been_upgraded():
    upgrading = render(k3sVersion="v1.35.3+k3s1", record={labels.K3S: "v1.34.1_k3s1"}, **SNAPSHOTS)
    assert upgrading.k3s("cp1")["etcd-snapshot-retention"] == 28

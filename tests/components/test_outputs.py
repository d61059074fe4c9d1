import pytest
import yaml

from tests.components.mocks import declare
from tests.review.stacks import OPENOVA
from tests.review.world import HA, MESH, P, stack


def test_the_outputs_of_the_tofu_layer_keep_their_names_and_meanings():
    buckets = {P: {}}
    store = {"region": "nbg1", "accessKey": "access", "secretKey": "secret", "buckets": buckets}
    preview = declare(stack(HA, "nbg1", "hel1", **MESH, objectStorage=store))
    first = {name: preview.all("PrimaryIp")[f"{P}-{name}cp1"]["ipAddress"] for name in ("", "hel1-", "nbg1-")}
    balancer = {name: preview.all("LoadBalancer")[f"{P}-{name}lb"]["ipv4"] for name in first}
    outputs = dict(preview.outputs)
    kubeconfig, kubeconfigs, regions = (outputs.pop(key) for key in ("kubeconfig", "kubeconfigs", "regions"))
    assert outputs.pop("dns_records")[:2] == [
        {"name": n, "type": "A", "value": balancer[""]} for n in ("t.example.org", "*.t.example.org")
    ]
    assert outputs == {
        "control_plane_ip": first[""],
        "load_balancer_ip": balancer[""],
        "sovereign_fqdn": "t.example.org",
        "gitops_repo_url": "https://git.example.org/fleet//clusters/_template/bootstrap-kit",
        "object_storage_endpoint": "https://nbg1.your-objectstorage.com",
        "object_storage_region": "nbg1",
        "object_storage_bucket": P,
        "control_plane_ips_by_region": {"hel1": first["hel1-"], "nbg1": first["nbg1-"]},
        "load_balancer_ips_by_region": {"hel1": balancer["hel1-"], "nbg1": balancer["nbg1-"]},
        "secondary_region_keys": ["hel1", "nbg1"],
        "egress_ips": [],
    }
    assert preview.secret_outputs == {"kubeconfig", "kubeconfigs"}
    assert kubeconfigs.keys() == regions.keys() == {"fsn1", "nbg1", "hel1"}
    assert kubeconfig == kubeconfigs["fsn1"]
    servers = [cluster["cluster"]["server"] for cluster in yaml.safe_load(kubeconfig)["clusters"]]
    assert servers == [f"https://{address}:6443" for address in regions["fsn1"]["control_plane_ips"]]
    assert [(r["mesh_name"], r["mesh_id"]) for r in regions.values()] == [
        ("t-fsn", 1),
        ("t-nbg", 2),
        ("t-hel", 3),
    ]


@pytest.mark.parametrize(("path", "end"), [("./apps/prod/", "fleet//apps/prod"), ("./", "fleet")])
def test_the_repositorys_url_names_the_folder_that_flux_follows(path, end):
    outputs = declare(stack(gitops={"url": "https://git.example.org/fleet", "path": path})).outputs
    assert outputs["gitops_repo_url"] == f"https://git.example.org/{end}"


def test_the_openova_profile_has_its_console_and_the_sovereigns_folder():
    outputs = declare(OPENOVA).outputs
    assert outputs["console_url"] == "https://console.t.example.org"
    assert outputs["gitops_repo_url"] == "https://git.example.org/fleet//clusters/t.example.org"


@pytest.mark.parametrize("names", [[], ["fsn1-1", "fsn1-2"]])
def test_only_secondaries_are_listed_by_region(names):
    outputs = declare(stack("nbg1", *({"location": "fsn1", "name": name} for name in names))).outputs
    for key in ("secondary_region_keys", "control_plane_ips_by_region", "load_balancer_ips_by_region"):
        assert list(outputs[key]) == names


def test_each_region_threads_its_own_place_and_address():
    preview = declare(stack("hel1", "nbg1", "sin", **MESH))
    given = [
        kustomization["spec"]["postBuild"]["substitute"]
        for kustomization in preview.all("Kustomization").values()
    ]
    assert {v["SOVEREIGN_REGION_KEY"]: (v["HCLOUD_LB_LOCATION"], v["SOVEREIGN_LB_IP"]) for v in given} == {
        balancer["location"]: (balancer["location"], balancer["ipv4"])
        for balancer in preview.all("LoadBalancer").values()
    }


def test_without_slot_0_the_lowest_slot_supplies_the_primarys_outputs():
    preview = declare(stack({"location": "nbg1", "slot": 2}, {"location": "hel1", "slot": 1}))
    assert preview.outputs["load_balancer_ip"] == preview.all("LoadBalancer")[f"{P}-hel1-lb"]["ipv4"]
    assert preview.outputs["secondary_region_keys"] == ["nbg1"]


def test_without_a_load_balancer_dns_points_at_the_first_server():
    preview = declare(stack(ingress="none"))
    assert (preview.all("LoadBalancer"), preview.outputs["load_balancer_ip"]) == ({}, "")
    assert {record["value"] for record in preview.outputs["dns_records"]} == {
        preview.one("PrimaryIp")["ipAddress"]
    }

"""The resources for servers across locations, private workers, the API's address and DNS."""

import json

import pytest
import yaml

from sovereign.components import handoff
from sovereign.plan import labels
from tests.components.mocks import declare
from tests.review.world import P, stack

REGION = {
    "location": "fsn1",
    "controlPlane": {"count": 3, "locations": ["fsn1", "nbg1", "hel1"]},
    "workers": {"publicAddress": False},
}
ZONE = [("Zone", {"id": 1, "name": "example.org", "mode": "primary"})]


@pytest.fixture(scope="module")
def named():
    data = stack(REGION, namePrefix="shop", gitops=None, apiEndpoint="dns", dns={"zone": "example.org"})
    return declare(data, cloud=ZONE)


def endpoint(preview):
    config = yaml.safe_load(preview.outputs["kubeconfig"])
    current = next(
        each["context"] for each in config["contexts"] if each["name"] == config["current-context"]
    )
    return next(
        each["cluster"]["server"] for each in config["clusters"] if each["name"] == current["cluster"]
    )


def certified(server):
    return yaml.safe_load(server.files["/etc/rancher/k3s/config.yaml"])["tls-san"]


def test_every_cloud_name_has_the_prefix(named):
    cloud = [
        each for each in named.resources if each.options.type.startswith("hcloud:") and "name" in each.state
    ]
    assert {each["name"].partition("-")[0] for each in cloud if each.kind != "ZoneRrset"} == {"shop"}


def test_a_control_plane_server_and_its_address_share_a_location(named):
    for kind in ("Server", "PrimaryIp"):
        assert [named.all(kind)[f"shop-cp{n}"]["location"] for n in (1, 2, 3)] == ["fsn1", "nbg1", "hel1"]


def test_a_private_worker_has_no_address_and_no_firewall(named):
    worker = named.all("Server")["shop-w1"]
    assert worker["publicNets"] == [{"ipv4Enabled": False, "ipv6Enabled": False}]
    assert "firewallIds" not in worker.state


def test_the_gateway_is_routed_to_and_is_no_target_and_holds_no_secret(named):
    server, route = named.all("Server")["shop-gateway"], named.one("NetworkRoute")
    assert (route["destination"], route["gateway"]) == ("0.0.0.0/0", server["networks"][0]["ip"])
    assert labels.REGION not in server["labels"]
    assert named.outputs["egress_ips"] == [named.all("PrimaryIp")["shop-gateway"]["ipAddress"]]
    firewall = named.all("Firewall")["shop-gateway-fw"]
    assert server["firewallIds"] == [int(firewall.id)] and [r["protocol"] for r in firewall["rules"]] == [
        "icmp"
    ]
    assert not any(each.kind in ("RandomPassword", "PrivateKey") for each in named.needs(server))


def test_the_zone_gets_the_records_of_the_output(named):
    written = [
        {"name": f"{each['name']}.{each['zone']}", "type": each["type"], "value": record["value"]}
        for each in named.all("ZoneRrset").values()
        for record in each["records"]
    ]
    assert sorted(map(str, written)) == sorted(map(str, named.outputs["dns_records"]))
    api = {each["value"] for each in written if each["name"] == "k8s.t.example.org"}
    assert api == set(named.outputs["regions"]["fsn1"]["control_plane_ips"])
    assert {each["value"] for each in written if each["type"] == "AAAA"} == {
        named.one("LoadBalancer")["ipv6"]
    }


def test_the_kubeconfig_uses_the_apis_name_and_pulumi_does_not(named):
    assert endpoint(named) == "https://k8s.t.example.org:6443"
    assert all("k8s.t.example.org" in certified(named.all("Server")[f"shop-cp{n}"]) for n in (1, 2, 3))
    assert "k8s.t.example.org" not in named.all("kubernetes")["shop"]["kubeconfig"]


def test_without_gitops_nothing_of_flux_is_declared_or_booted(named):
    assert [name.rpartition("/")[2] for name in named.all("HelmChart")] == ["cilium", "sovereign-kured"]
    assert not named.all("Kustomization") and not named.all("Namespace")
    assert not any("/stages/flux/" in path for path in named.all("Server")["shop-cp1"].files)


def test_the_apis_balancer_leads_to_the_control_plane_alone():
    preview = declare(stack(REGION, apiEndpoint="loadBalancer", ingress="none"))
    address = preview.one("LoadBalancer")["ipv4"]
    assert endpoint(preview) == f"https://{address}:6443" and address in certified(
        preview.all("Server")[f"{P}-cp2"]
    )
    assert preview.one("LoadBalancerTarget")["labelSelector"].endswith(f",{labels.ROLE}=control-plane")
    assert preview.outputs["load_balancer_ip"] == ""


def test_a_regions_stack_is_told_of_a_gateway_only_if_there_is_one():
    def left(**settings):
        whole = declare(stack("fsn1", {"location": "hel1", "stack": "prod-hel1"}, **settings))
        return json.loads(whole.outputs[handoff.OUTPUT])["regions"]["hel1"]

    assert left()["egress_ip"] is None and left(gateway={})["egress_ip"]


def test_a_gateway_is_protected_except_in_the_run_that_rebuilds_it():
    data = stack({"location": "fsn1", "workers": {"publicAddress": False}}, deletionProtection=True)
    first = declare(data)
    assert first.all("Server")[f"{P}-gateway"].options.protect
    again = declare(data | {"fail2ban": False}, cloud=first.cloud())
    assert not again.all("Server")[f"{P}-gateway"].options.protect


def test_the_record_does_not_depend_on_a_gateways_server_so_a_failed_rebuild_can_be_resumed():
    preview = declare(stack(REGION, deletionProtection=True))
    needed = preview.needs(preview.all("PlacementGroup")[f"{P}-founded"])
    assert preview.one("NetworkRoute") in needed and preview.all("Server")[f"{P}-gateway"] not in needed

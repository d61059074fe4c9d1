"""Failures that OpenOva's tofu layer had in production, where the plan or what is rendered rules them out."""

import json
from ipaddress import ip_address

import pytest
import yaml

from sovereign import pins
from sovereign.plan import firewall, labels
from sovereign.plan.cilium import TUNNEL_NEEDS
from tests.commands.importer.samples import EVERYTHING, entry, planned
from tests.config.profiles.contract import Rendered

K3S = "/etc/rancher/k3s/config.yaml"


@pytest.fixture(scope="module")
def regions():
    return [Rendered(region) for region in planned(EVERYTHING).regions]


def kit_values(region):
    patches = region.of_kind("Kustomization")["bootstrap-kit"]["spec"]["patches"]
    assert {patch["target"]["name"] for patch in patches} == {"bp-cilium", "bp-flux"}
    return yaml.safe_load(patches[-1]["patch"])["spec"]["values"]["cilium"]


def test_flux_boots_as_the_release_and_version_that_the_kit_takes_over(regions):
    (chart,) = (entry for entry in regions[0].entries if entry.name == "HelmChart/kube-system/flux")
    spec = chart.body["spec"]
    assert (spec["chart"], spec["version"], spec["targetNamespace"]) == ("flux2", "2.14.1", "flux-system")
    assert pins.FLUX_OF_CHART[spec["version"]] == "2.4.0"
    assert chart.handed_to_flux


def test_crossplanes_provider_comes_apart_from_the_config_that_needs_its_crd(regions):
    for region in regions:
        provider = region.parsed("/var/lib/rancher/k3s/server/manifests/provider-hcloud.yaml")
        assert (provider["kind"], provider["metadata"]["name"]) == ("Provider", "provider-hcloud")
        assert provider["spec"]["package"] == "xpkg.upbound.io/crossplane-contrib/provider-hcloud:v0.4.0"


def test_secrets_and_their_namespaces_precede_the_flux_objects(regions):
    kinds = [entry.body["kind"] for entry in regions[0].entries]
    assert "Secret" not in kinds[kinds.index("GitRepository") :]
    assert regions[0].of_kind("Namespace").keys() >= {"cert-manager", "catalyst-system", "openbao"}


def test_cilium_boots_with_the_kits_values_and_the_patch_agrees_with_them(regions):
    for region in regions:
        boot, patch = region.cilium(), kit_values(region)
        assert region.of_kind("HelmChart")["cilium"]["spec"]["version"] == "1.16.5"
        assert (boot["envoyConfig"], boot["envoy"]["enabled"]) == ({"enabled": True}, True)
        assert (boot["l7Proxy"], boot["bpf"]) == (True, {"masquerade": True})
        assert boot["hubble"]["metrics"]["enabled"] is None
        # The tunnel needs only what the chart has by default.
        assert patch.items() <= (boot | TUNNEL_NEEDS | {"clustermesh": patch["clustermesh"]}).items()


def test_the_gateway_api_that_cilium_1_16_accepts_is_there_first(regions):
    settings = regions[0].files()["/etc/sovereign/boot.env"]["content"]
    (line,) = (line for line in settings.splitlines() if line.startswith("MANIFESTS="))
    url, checksum = line.strip("'").split()
    assert url.endswith("/gateway-api/releases/download/v1.1.0/experimental-install.yaml")
    assert len(checksum) == 64
    assert regions[0].cilium()["gatewayAPI"] == {"enabled": True, "gatewayClass": {"create": "true"}}


def test_every_node_reaches_its_own_regions_api_through_k3ss_local_balancer(regions):
    for region in regions:
        for values in (region.cilium(), kit_values(region)):
            assert (values["k8sServiceHost"], values["k8sServicePort"]) == ("127.0.0.1", 6444)


def test_the_control_plane_is_tainted_exactly_when_there_are_workers(regions):
    assert ["node-taint" in region.parsed(K3S) for region in regions] == [True, True, False]


def test_every_node_pulls_from_a_bare_mirror_host_with_a_rewrite_and_a_login(regions):
    for server in (0, -1):
        given = regions[0].parsed("/etc/rancher/k3s/registries.yaml", server)
        projects = {"docker.io": "dockerhub", "quay.io": "quay", "gcr.io": "gcr", "ghcr.io": "ghcr"}
        assert given["mirrors"] == {
            registry: {"endpoint": ["https://harbor.openova.io"], "rewrite": {"(.*)": f"proxy-{name}/$1"}}
            for registry, name in (projects | {"registry.k8s.io": "k8s"}).items()
        }
        login = {"username": "robot$openova-bot", "password": "hush-harbor"}
        assert given["configs"] == {"harbor.openova.io": {"auth": login}}


def test_every_node_has_room_for_the_kits_watches_and_pods(regions):
    for server in (0, -1):
        text = regions[0].files(server)["/etc/sysctl.d/90-sovereign.conf"]["content"]
        limits = dict(line.split(" = ") for line in text.splitlines())
        assert limits["fs.inotify.max_user_instances"] == "8192"
        assert limits["fs.inotify.max_user_watches"] == "1048576"
        assert "max-pods=220" in regions[0].parsed(K3S, server)["kubelet-arg"]


def test_the_load_balancer_cannot_take_a_servers_address_or_another_regions_name(regions):
    plans = [region.region for region in regions]
    fixed = [(r, at.private_ip) for r in plans for at in (*r.control_plane, r.load_balancer)]
    assert len({address for _, address in fixed}) == len(fixed) == 8
    assert all(ip_address(address) in r.control_subnet for r, address in fixed)
    assert not any(r.worker_subnet.overlaps(r.control_subnet) for r in plans)
    assert len({r.load_balancer.name for r in plans}) == 3


def test_the_kit_and_the_peers_know_each_region_by_one_name(regions):
    names = {region.variables()["CLUSTER_MESH_NAME"] for region in regions}
    for region in regions:
        values = kit_values(region)
        peers = {peer["name"] for peer in values["clustermesh"]["config"]["clusters"]}
        assert values["cluster"]["name"] == region.variables()["CLUSTER_MESH_NAME"]
        assert peers == names - {values["cluster"]["name"]}


def test_across_zones_the_firewall_admits_the_mesh_on_a_port_that_no_host_process_holds():
    made = planned(EVERYTHING | {"regions": [entry("nbg1"), entry("sin")]})
    services = [kit_values(Rendered(r))["clustermesh"]["apiserver"]["service"] for r in made.regions]
    admitted = {(r.protocol, n) for r in firewall.node_rules(["203.0.113.1"]) for n in firewall.ports(r.port)}
    assert made.node_address == "public"
    assert services == [{"type": "NodePort", "nodePort": port} for port in (32379, 32380)]
    assert {("tcp", 32379), ("tcp", 32380), ("udp", 51871)} <= admitted


def test_an_autoscaler_is_told_the_network_firewall_and_key(regions):
    data = regions[1].secrets()["flux-system/cloud-credentials"]["stringData"]
    assert data["hcloud-network-name"] == "catalyst-test-example-com-net"
    assert data["hcloud-firewall-name"] == "catalyst-test-example-com-fw"
    assert data["hcloud-ssh-key-name"].startswith("catalyst-test-example-com-")


def test_a_wipe_finds_every_region_by_the_dotted_label_and_by_the_prefix(regions):
    for region in (region.region for region in regions):
        assert labels.of_region(region, "a", "a")["catalyst.openova.io/sovereign"] == "test.example.com"
        named = (*region.servers, region.load_balancer)
        assert all(thing.name.startswith("catalyst-test-example-com-") for thing in named)


def test_lists_in_variables_are_one_line_and_read_the_same_as_yaml_and_as_json(regions):
    variables = regions[0].variables()
    for name in ("SOVEREIGN_REGIONS_JSON", "SOVEREIGN_CONFIGURED_REGIONS_YAML"):
        assert yaml.safe_load(f"a: {variables[name]}") == {"a": json.loads(variables[name])}
        assert yaml.safe_load(f"a: '{variables[name]}'") == {"a": variables[name]}
    assert yaml.safe_load(variables["PARENT_DOMAINS_YAML"])[1] == {"name": "example.net", "role": "sme-pool"}


def test_the_clone_has_time_for_a_large_repository(regions):
    assert regions[0].of_kind("GitRepository")["openova"]["spec"]["timeout"] == "20m"


def test_the_kits_own_csi_driver_may_reach_the_metadata_service():
    assert planned(EVERYTHING).config.cilium.metadata_access == {"hcloud-csi": ("hcloud-csi",)}

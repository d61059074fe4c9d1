import base64

import pytest

from sovereign.merging import merge
from sovereign.plan import firewall
from sovereign.render.addons import cilium
from sovereign.render.kube import UNMANAGED
from tests.render.support import HA, MESH, load, render

THREE = (HA, {"location": "hel1"}, {"location": "nbg1"})


def final(rendered):
    """As k3s layers them."""
    config = rendered.all("HelmChartConfig").get("cilium", {"spec": {"valuesContent": "{}"}})
    values = merge(rendered.values("cilium"), load(config["spec"]["valuesContent"]))
    assert values == cilium.final_values(rendered.region, rendered.material)
    return values


def test_boot_has_the_final_identity_and_no_mesh_api():
    for index, name in enumerate(["t-fsn", "t-hel", "t-nbg"]):
        rendered = render(*THREE, index=index, **MESH)
        values = rendered.values("cilium")
        assert values["cluster"] == {"name": name, "id": index + 1}
        assert values["ipam"] == {"mode": "kubernetes"}
        assert rendered.k3s("cp1")["cluster-cidr"] == f"10.{42 + index}.0.0/16"
        assert "clustermesh" not in values


def test_the_mesh_api_comes_in_one_upgrade_with_the_shared_ca():
    rendered = render(*THREE, **MESH)
    names = [entry.name for entry in rendered.entries if not entry.boot]
    assert names.index("Secret/kube-system/sovereign-mesh-ca") < names.index(
        "HelmChartConfig/kube-system/cilium"
    )
    (source,) = rendered.all("HelmChartConfig")["cilium"]["spec"]["valuesSecrets"]
    ca = load(rendered.all("Secret")[source["name"]]["stringData"][source["keys"][0]])["tls"]["ca"]
    assert tuple(base64.b64decode(ca[part]).decode() for part in ("cert", "key")) == rendered.material.mesh_ca
    mesh = final(rendered)["clustermesh"]
    assert (mesh["useAPIServer"], mesh["config"]["enabled"]) == (True, True)
    assert mesh["apiserver"]["service"] == {"type": "NodePort", "nodePort": 32379}
    assert mesh["apiserver"]["tls"]["auto"]["method"] == "cronJob"


def test_in_one_zone_peers_are_listed_at_all_their_private_addresses():
    values = final(render(*THREE, index=1, **MESH))
    assert values["clustermesh"]["config"]["clusters"] == [
        {"name": "t-fsn", "port": 32379, "ips": ["10.0.1.2", "10.0.1.3", "10.0.1.4"]},
        {"name": "t-nbg", "port": 32379, "ips": ["10.0.11.2"]},
    ]
    assert (values["MTU"], values["encryption"]) == (1450, {"enabled": True, "type": "wireguard"})


def test_across_zones_peers_are_listed_at_their_public_addresses():
    rendered = render(HA, {"location": "ash"}, index=1, **MESH)
    values = final(rendered)
    (peer,) = values["clustermesh"]["config"]["clusters"]
    assert peer["ips"] == [
        rendered.material.public_ips[s.name] for s in rendered.region.peers[0].control_plane
    ]
    assert len(set(peer["ips"])) == 3
    assert (values["MTU"], values["encryption"]) == (1500, {"enabled": True, "type": "wireguard"})


def test_a_further_region_changes_only_the_peer_list():
    before, after = render(*THREE[:2], **MESH), render(*THREE, **MESH)
    changed = [new.name for old, new in zip(before.entries, after.entries, strict=True) if old != new]
    assert changed == ["HelmChartConfig/kube-system/cilium"]
    values = final(after)
    assert values["clustermesh"]["config"]["clusters"].pop()["name"] == "t-nbg"
    assert values == final(before)


def test_an_unmeshed_sovereign_gets_none_of_the_mesh():
    rendered = render(*THREE)
    assert final(rendered)["cluster"] == {"name": "default", "id": 0}
    assert not final(rendered).keys() & {"clustermesh", "tls"}


@pytest.mark.parametrize(
    ("settings", "encryption"),
    [
        ({}, {"enabled": True, "type": "wireguard"}),
        ({"encryptPodTraffic": False}, None),
        ({"cilium": {"values": {"encryption": {"enabled": False}}}}, {"enabled": False}),
        ({"cilium": {"values": {"encryption": {"enabled": True}}}}, {"enabled": True}),
    ],
)
def test_a_new_cluster_encrypts_pod_traffic_unless_the_file_has_its_own_choice(settings, encryption):
    assert final(render(**settings)).get("encryption") == encryption


@pytest.mark.parametrize("mesh", [{}, MESH])
def test_hubbles_certificates_are_renewed_from_a_ca_that_lasts(mesh):
    rendered = render(**mesh)
    assert final(rendered)["hubble"]["tls"]["auto"]["method"] == "cronJob"
    (source,) = rendered.all("HelmChartConfig")["cilium"]["spec"]["valuesSecrets"]
    assert source["name"] in rendered.all("Secret")


@pytest.mark.parametrize("hubble", [{"enabled": False}, {"tls": {"auto": {"method": "certmanager"}}}])
def test_the_operators_own_choice_for_hubble_stays(hubble):
    rendered = render(cilium={"values": {"hubble": hubble}})
    assert final(rendered)["hubble"] == hubble and rendered.all("HelmChartConfig") == {}


@pytest.mark.parametrize(
    "balancer", [{}, {"proxyProtocol": True}, {"services": [{"port": 443, "nodePort": 31443}]}]
)
def test_every_default_load_balancer_port_has_a_listener(balancer):
    rendered = render(HA, loadBalancer=balancer)
    ingress = rendered.values("cilium")["ingressController"]
    assert (ingress["enabled"], ingress["loadbalancerMode"], ingress["service"]["type"]) == (
        True,
        "shared",
        "NodePort",
    )
    proxied = ingress["enableProxyProtocol"]
    assert {(s.port, s.node_port, s.proxy_protocol) for s in rendered.region.load_balancer.services} == {
        (80, ingress["service"]["insecureNodePort"], proxied),
        (443, ingress["service"]["secureNodePort"], proxied),
    }


@pytest.mark.parametrize("ingress", ["nodePorts", "none"])
def test_cilium_leaves_the_node_ports_alone_when_it_is_not_the_ingress(ingress):
    assert not render(ingress=ingress).values("cilium").get("ingressController")


def test_the_operators_values_go_over_our_defaults():
    values = render(HA, cilium={"values": {"operator": {"replicas": 3}}}).values("cilium")
    assert (values["operator"]["replicas"], values["operator"]["rollOutPods"]) == (3, True)


def test_no_taint_keeps_cilium_from_being_installed_or_mended():
    assert [render(region).values("cilium")["operator"]["replicas"] for region in THREE[:2]] == [2, 1]
    rendered = render(HA)
    assert rendered.values("cilium")["operator"]["setNodeTaints"] is False
    assert all(chart["spec"]["bootstrap"] for chart in rendered.all("HelmChart").values())
    assert "disable-cloud-controller" not in rendered.k3s("cp1")


@pytest.mark.parametrize(("version", "policy"), [("v1.36.4+k3s1", "retry"), ("v1.35.5+k3s1", "abort")])
def test_no_failure_uninstalls_a_release(version, policy):
    rendered = render(k3sVersion=version, storage="longhorn", **MESH)
    bodies = [*rendered.all("HelmChart").values(), *rendered.all("HelmChartConfig").values()]
    assert [body["spec"]["failurePolicy"] for body in bodies] == [policy] * 5
    charts = (entry for entry in rendered.entries if entry.body["kind"] == "HelmChart")
    assert [entry.stage for entry in charts if not entry.keep] == ["reboots"]


def test_pulumi_leaves_a_kits_release_unmanaged():
    rendered = render(*THREE, cilium={"helmRelease": {"name": "cilium"}}, **MESH)
    charts = [entry.final["metadata"] for entry in rendered.entries if entry.body["kind"] == "HelmChart"]
    assert {c["name"]: c["annotations"] for c in charts if "annotations" in c} == {
        "cilium": {UNMANAGED: "true"}
    }
    assert rendered.all("HelmChartConfig") == {}


@pytest.mark.parametrize(
    ("namespace", "app", "denied"),
    [
        ("default", None, True),
        ("default", "hcloud-csi", True),
        ("kube-system", None, True),
        ("kube-system", "another", True),
        ("kube-system", "hcloud-csi", False),
        ("kube-system", "scaler", False),
        ("storage", "driver", False),
        ("storage", "scaler", True),
        ("storage", None, True),
        ("default", "driver", True),
        ("emptied", "driver", True),
        pytest.param(None, None, False, id="the ingress, which is no pod"),
    ],
)
def test_no_pod_but_the_csi_driver_and_those_named_reaches_the_metadata_service(namespace, app, denied):
    labels = {"k8s:io.kubernetes.pod.namespace": namespace, "k8s:app.kubernetes.io/name": app}

    def holds(key, operator, values=()):
        return {"In": labels[key] in values, "NotIn": labels[key] not in values, "Exists": labels[key]}[
            operator
        ]

    access = {"storage": ["driver"], "kube-system": ["scaler"], "emptied": []}
    rules = render(cilium={"metadataAccess": access}).all("CiliumClusterwideNetworkPolicy")[
        "sovereign-metadata"
    ]["specs"]
    assert (
        any(all(holds(**term) for term in r["endpointSelector"]["matchExpressions"]) for r in rules) == denied
    )
    for rule in rules:
        assert all(term.get("values") != [] for term in rule["endpointSelector"]["matchExpressions"])
        assert rule["egressDeny"] == [{"toCIDR": ["169.254.169.254/32"]}]
        assert rule["enableDefaultDeny"] == {"ingress": False, "egress": False}


@pytest.mark.parametrize("adopted", ["cilium", "flux"])
@pytest.mark.parametrize(("version", "known"), [("v1.36.4+k3s1", True), ("v1.35.5+k3s1", False)])
def test_a_release_that_a_kit_adopts_is_installed_client_side_where_k3s_has_the_field(
    adopted, version, known
):
    charts = render(k3sVersion=version, **{adopted: {"helmRelease": {"name": "theirs"}}}).all("HelmChart")
    found = {name: c["spec"]["serverSide"] for name, c in charts.items() if "serverSide" in c["spec"]}
    assert found == ({adopted: "false"} if known else {})


@pytest.mark.parametrize(
    ("version", "ports"),
    [("1.18.12", [32379, 32380, 32403]), ("1.19.0", [32379] * 3), ("1.19.0-rc.1", [32379] * 3)],
)
def test_each_mesh_api_has_its_own_port_where_cilium_needs_that(version, ports):
    regions = (HA, {"location": "hel1"}, {"location": "ash", "slot": 24})
    expected = dict(zip(["t-fsn", "t-hel", "t-ash"], ports, strict=True))
    for index in range(3):
        values = final(render(*regions, index=index, cilium={"version": version}, **MESH))
        own = {values["cluster"]["name"]: values["clustermesh"]["apiserver"]["service"]["nodePort"]}
        assert own | {p["name"]: p["port"] for p in values["clustermesh"]["config"]["clusters"]} == expected
    rules = firewall.node_rules(["203.0.113.1"])
    assert set(ports) <= {n for rule in rules if rule.protocol == "tcp" for n in firewall.ports(rule.port)}

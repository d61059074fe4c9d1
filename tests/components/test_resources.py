"""What the Foundation and each Region declare."""

import base64
import json
import random
from collections import Counter
from pathlib import Path

import pulumi
import pulumi_hcloud as hcloud
import pytest
import yaml

from sovereign import Sovereign, SovereignConfig
from sovereign.plan import labels, names
from tests.components.mocks import TOKEN, attempt, declare, is_secret, run
from tests.review.world import HA, MESH, P, stack
from tests.support import KEY

FULL = stack(
    HA | {"pools": {"db": {"size": "cax21", "taints": ["dedicated=db:NoSchedule"]}}},
    {"location": "ash", "workers": {}, "storage": "hcloud-volumes"},
    **MESH,
    sshPublicKeys=[f"{KEY} ops"],
    gitops={"url": "https://git.example.org/fleet", "token": "the-git-token"},
    secrets=[{"name": "app", "data": {"all": {"generate": 32}, "own": {"generate": 32, "perRegion": True}}}],
)
CATALYST = "catalyst.openova.io/"


@pytest.fixture(scope="module")
def full():
    return declare(FULL)


def short(resources):
    return sorted(name.removeprefix(f"{P}-") for name in resources)


def urns(preview):
    return sorted(resource.urn.split("::", 2)[2] for resource in preview.resources)


def test_urns_are_a_stored_format(full):
    """A line that changes here deletes that resource from every running Sovereign. Add an alias instead."""
    assert urns(full) == Path(__file__).with_name("urns.txt").read_text().splitlines()


def test_a_first_preview_lists_every_resource_although_it_knows_no_output(full):
    assert urns(declare(FULL, known=False)) == urns(full)


def test_ids_have_the_types_that_the_provider_takes(full):
    def ids(kind):
        return {resource.id for resource in full.all(kind).values()}

    def numbers(kind):
        return set(map(int, ids(kind)))

    for server in full.all("Server").values():
        assert server["firewallIds"] == [int(full.all("Firewall")[f"{P}-fw"].id)]
        assert server["placementGroupId"] in numbers("PlacementGroup")
        assert server["networks"][0]["subnetId"] in ids("NetworkSubnet")
        assert set(server["sshKeys"]) == ids("SshKey")
    assert {s["publicNets"][0]["ipv4"] for s in full.all("Server").values() if "-cp" in s.name} == numbers(
        "PrimaryIp"
    )
    for kind, key, expected in [
        ("NetworkSubnet", "networkId", numbers("Network")),
        ("LoadBalancerNetwork", "loadBalancerId", numbers("LoadBalancer")),
        ("LoadBalancerTarget", "loadBalancerId", numbers("LoadBalancer")),
        ("LoadBalancerService", "loadBalancerId", ids("LoadBalancer")),
    ]:
        assert {resource[key] for resource in full.all(kind).values()} == expected


def test_names_and_labels_are_those_that_openovas_wipe_selects_by(full):
    assert short(full.all("Server")) == ["ash-cp1", "ash-w1", "cp1", "cp2", "cp3", "db1", "w1", "w2"]
    assert short(full.all("Network")) == ["net", "us-east-net"]
    assert short(full.all("LoadBalancer")) == ["ash-lb", "lb"]
    for _, state in full.cloud():
        assert state["name"].startswith(P)
        assert state["labels"][f"{CATALYST}sovereign"] == "t.example.org"

    def theirs(server):
        found = full.all("Server")[f"{P}-{server}"]["labels"].items()
        return {key.removeprefix(CATALYST): value for key, value in found if key.startswith(CATALYST)}

    assert theirs("cp1") == {"sovereign": "t.example.org", "role": "control-plane"}
    assert theirs("ash-w1") == {
        "sovereign": "t.example.org",
        "role": "worker",
        "region": "ash",
        "region-id": "ash",
    }


def test_what_has_a_fixed_name_is_deleted_before_it_is_replaced(full):
    assert all(r.options.deleteBeforeReplace for r in full.resources if r.options.type.startswith("hcloud:"))


def test_control_plane_addresses_are_fixed_and_outlive_their_servers(full):
    servers = full.all("Server")
    fixed = {name: s["networks"][0]["ip"] for name, s in servers.items() if "ip" in s["networks"][0]}
    assert fixed == {
        f"{P}-cp1": "10.0.1.2",
        f"{P}-cp2": "10.0.1.3",
        f"{P}-cp3": "10.0.1.4",
        f"{P}-ash-cp1": "10.0.10.2",
    }
    assert servers[f"{P}-db1"]["networks"][0]["subnetId"].endswith("-10.0.128.0/24")
    for name, address in full.all("PrimaryIp").items():
        assert (address["autoDelete"], address["location"]) == (False, servers[name]["location"])


def test_ssh_is_closed_unless_allowed(full):
    def ssh(preview):
        return [
            rule["sourceIps"]
            for rule in preview.all("Firewall")[f"{P}-fw"]["rules"]
            if rule.get("port") == "22"
        ]

    assert ssh(full) == []
    assert ssh(declare(stack(sshAllowedCidrs=["192.0.2.0/24"]))) == [["192.0.2.0/24"]]


def test_an_ssh_key_that_the_project_has_is_used_and_not_owned():
    theirs = {"id": 77, "name": "laptop", "fingerprint": names.fingerprint(KEY)}
    preview = declare(stack(sshPublicKeys=[KEY, f"{KEY} again"]), cloud=[("SshKey", theirs)])
    assert preview.all("SshKey") == {}
    assert preview.one("Server")["sshKeys"] == ["77"]


def test_two_sovereigns_in_one_program_make_their_key_once_on_every_run():
    def program():
        for name in ("a", "b"):
            Sovereign(
                name, SovereignConfig.model_validate(stack(fqdn=f"{name}.example.org", sshPublicKeys=[KEY]))
            )

    first = run(program)
    assert [server["sshKeys"] for server in first.all("Server").values()] == [[first.one("SshKey").id]] * 2
    second = run(program, cloud=first.cloud())
    assert (second.error, urns(second)) == (None, urns(first))


def test_placement_groups_hold_ten_in_the_order_of_the_servers_numbers():
    preview = declare(stack({"location": "fsn1", "workers": {"count": 25}}))
    group = {
        int(group.id): name.removeprefix(f"{P}-") for name, group in preview.all("PlacementGroup").items()
    }
    placed = {name: group[server["placementGroupId"]] for name, server in preview.all("Server").items()}
    assert Counter(placed.values()) == {"cp-pg1": 1, "w-pg1": 10, "w-pg2": 10, "w-pg3": 5}
    assert (placed[f"{P}-w10"], placed[f"{P}-w11"]) == ("w-pg1", "w-pg2")
    assert preview.one("LoadBalancer")["loadBalancerType"] == "lb21"


@pytest.mark.parametrize("count", [1, 3, 5])
def test_one_server_founds_and_the_others_join_it(count):
    servers = declare(stack({"location": "fsn1", "controlPlane": {"count": count}, "workers": {}})).all(
        "Server"
    )
    assert [name for name, server in servers.items() if server.boot["MAY_FOUND"] == "true"] == [f"{P}-cp1"]
    control_plane = {f"10.0.1.{2 + index}" for index in range(count)}
    for name, server in servers.items():
        assert set(server.boot["JOIN_ADDRESSES"].split()) == control_plane - {server["networks"][0].get("ip")}
        assert ("key-of-" in "".join(server.files.values())) == (name == f"{P}-cp1")


def test_a_worker_is_one_resource():
    one, two = (set(urns(declare(stack({"location": "fsn1", "workers": {"count": n}})))) for n in (1, 2))
    assert [urn.rpartition(":Server::")[2] for urn in two ^ one] == [f"{P}-w2"]


def test_no_server_waits_for_another(full):
    for server in full.all("Server").values():
        needed = {resource.kind for resource in full.needs(server)}
        assert "NetworkSubnet" in needed and "Server" not in needed


def test_user_data_is_secret_never_replaces_a_server_and_holds_no_later_credential(full):
    for server in full.all("Server").values():
        assert is_secret(server.wire["userData"])
        assert set(server.options.ignoreChanges) == {"userData", "image", "sshKeys", "placementGroupId"}
        assert not server.options.replaceOnChanges
        text = "".join(server.files.values())
        assert not [secret for secret in (TOKEN, "the-git-token", "key-of-s-mesh-ca") if secret in text]


def test_no_secret_is_an_input_in_clear(full):
    def clear(value):
        if isinstance(value, dict | list):
            items = () if is_secret(value) else value.values() if isinstance(value, dict) else value
            return " ".join(map(clear, items))
        return str(value)

    for resource in full.resources:
        assert not [
            word for word in (TOKEN, "the-git-token", "key-of-", "random-") if word in clear(resource.wire)
        ]
    assert all(is_secret(secret.wire["data"]) for secret in full.all("Secret").values())
    assert all(is_secret(provider.wire["kubeconfig"]) for provider in full.all("kubernetes").values())


def test_the_load_balancer_checks_and_serves_its_own_regions_nodes(full):
    assert {balancer["loadBalancerType"] for balancer in full.all("LoadBalancer").values()} == {"lb11"}
    for port, node_port in ((80, 30080), (443, 30443)):
        service = full.all("LoadBalancerService")[f"{P}-lb-{port}"]
        assert (service["listenPort"], service["destinationPort"], service["proxyprotocol"]) == (
            port,
            node_port,
            True,
        )
        assert service["healthCheck"].keys() == {"protocol", "port", "interval", "timeout", "retries"}
        assert service["healthCheck"]["port"] == node_port
    target, attachment = (
        full.all(kind)[f"{P}-ash-lb"] for kind in ("LoadBalancerTarget", "LoadBalancerNetwork")
    )
    selector = dict(term.split("=") for term in target["labelSelector"].split(","))
    chosen = [
        name for name, server in full.all("Server").items() if selector.items() <= server["labels"].items()
    ]
    assert short(chosen) == ["ash-cp1", "ash-w1"]
    assert target["usePrivateIp"] and attachment in full.needs(target)
    assert attachment["ip"] == "10.0.10.254"


def test_further_services_and_the_proxy_protocol_are_settings():
    services = [{"port": 5000 + n, "nodePort": 31000 + n} for n in range(4)]
    preview = declare(stack(loadBalancer={"proxyProtocol": True, "services": services}))
    proxied = {int(s["listenPort"]): s["proxyprotocol"] for s in preview.all("LoadBalancerService").values()}
    assert proxied == {80: True, 443: True, **dict.fromkeys(range(5000, 5004), False)}
    assert preview.one("LoadBalancer")["loadBalancerType"] == "lb21"


def test_deletion_protection_is_both_pulumis_and_hetzners(full):
    assert not [r.urn for r in full.resources if r.options.protect or r.state.get("deleteProtection")]
    preview = declare(stack(**MESH, deletionProtection=True))
    in_cloud = {"Server", "Network", "PrimaryIp", "LoadBalancer"}
    assert {r.kind for r in preview.resources if r.state.get("deleteProtection")} == in_cloud
    protected = [resource for resource in preview.resources if resource.options.protect]
    assert {r.kind for r in protected} - in_cloud == {
        "DeletionProtection",
        "Firewall",
        "PrivateKey",
        "SelfSignedCert",
        "RandomPassword",
        "PlacementGroup",
    }
    assert preview.one("Server")["rebuildProtection"]
    # It is replaced whenever it is renewed.
    assert preview.one("LocallySignedCert") not in protected


def test_the_shared_ca_is_in_each_cluster_before_its_mesh_api(full):
    configs, secrets = full.all("HelmChartConfig").values(), full.all("Secret").values()
    assert len(configs) == 2
    for config in configs:
        (ca,) = (
            r for r in full.needs(config) if r in secrets and r["metadata"]["name"] == "sovereign-mesh-ca"
        )
        assert ca.options.provider == config.options.provider
        key = yaml.safe_load(base64.b64decode(ca["data"]["values.yaml"]))["tls"]["ca"]["key"]
        assert base64.b64decode(key) == b"key-of-s-mesh-ca."
    assert not [
        chart for chart in full.all("HelmChart").values() if "useAPIServer" in json.dumps(chart.state)
    ]


def test_a_generated_value_is_shared_unless_it_is_per_region(full):
    first, second = (s["data"] for s in full.all("Secret").values() if s["metadata"]["name"] == "app")
    assert first["all"] == second["all"] and first["own"] != second["own"]


def test_objects_go_with_their_cluster_so_destroy_needs_no_living_one(full):
    objects = [resource for resource in full.resources if resource.options.type.startswith("kubernetes:")]
    assert {r.options.deletedWith.rpartition("::")[2] for r in objects} == {
        f"{P}-server-ca",
        f"{P}-ash-server-ca",
    }
    assert {provider["clusterIdentifier"] for provider in full.all("kubernetes").values()} == {P, f"{P}-ash"}


def test_a_provider_of_your_own_reaches_every_cloud_resource():
    def program():
        opts = pulumi.ResourceOptions(providers=[hcloud.Provider("own", token="t" * 64)])
        Sovereign("s", SovereignConfig.model_validate(stack()), opts)

    preview = run(program, config={})
    used = {
        r.options.provider.split("::")[-2] for r in preview.resources if r.options.type.startswith("hcloud:")
    }
    assert (preview.error, used) == (None, {"own"})


NOISE = base64.b64encode(random.Random(0).randbytes(40_000)).decode()
TOFU = [("Network", {"id": 1, "name": f"{P}-net", "labels": {labels.FQDN: "t.example.org"}})]


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (stack("fsn1", "hel1", clusterMeshName="t", clusterMeshId=255), {}, "would be 256"),
        (stack(), {"config": {}}, "no Hetzner API token"),
        (stack(), {"cloud": TOFU}, "tofu"),
        (stack({"location": "ash", "workers": {"size": "cax11"}}), {}, "no cax11"),
        (stack(nodeFiles=[{"path": "/etc/big", "content": NOISE}]), {}, "bytes packed"),
        (stack(), {"replace": ["nobody"]}, "no node nobody"),
    ],
)
def test_a_refusal_comes_before_any_child_is_registered(data, options, words):
    preview = attempt(data, **options)
    assert words in preview.error
    assert {resource.kind for resource in preview.resources} <= {"Sovereign"}

"""The simulated cloud controller and autoscaler follow the objects that were applied."""

import base64
import gzip
import json
from pathlib import Path

import pytest
import yaml

from sovereign.errors import SovereignError
from sovereign.render.kube import make
from sovereign.sandbox import Sandbox
from sovereign.sandbox.client import TOKEN
from sovereign.sandbox.controllers import HELM
from sovereign.sandbox.elastic import CLEANUP, EXCLUDED, STATUS
from sovereign.sandbox.hetzner.client import ProjectClient
from tests.sandbox.support import PREFIX, add, add_server, apply, command, nodes, remove

CONTROLLER, AUTOSCALER = "hcloud-cloud-controller-manager", "cluster-autoscaler"
KEY, OTHER_KEY = "ssh-ed25519 AAAA one", "ssh-ed25519 BBBB two"
SECRET = {"name": "s", "key": "token"}
# The fallback comes first, so that only the priorities can put it last.
GROUPS = {"spare": "cax21", "first": "cx33"}


def chart(name, values):
    spec = {"chart": name, "valuesContent": json.dumps(values)}
    return make(HELM, "HelmChart", "kube-system", name, spec=spec)


def controller():
    settings = {"LOCATION": "nbg1", "PRIVATE_SUBNET_IP_RANGE": "10.0.192.0/24"}
    settings |= dict.fromkeys(("USE_PRIVATE_IP", "DISABLE_PRIVATE_INGRESS"), "true")
    env = {f"HCLOUD_LOAD_BALANCERS_{name}": {"value": value} for name, value in settings.items()}
    env |= {"HCLOUD_NETWORK": {"value": "n"}, "HCLOUD_TOKEN": {"valueFrom": {"secretKeyRef": SECRET}}}
    return chart(CONTROLLER, {"env": env})


def autoscaler(least=0, total=4, **env):
    groups = [
        {
            "name": name,
            "instanceType": size,
            "region": "hel1",
            "minSize": least * (name == "first"),
            "maxSize": 2,
        }
        for name, size in GROUPS.items()
    ]
    env = {"CLUSTER_CONFIG_FILE": "/c/config", "NETWORK": "n", "FIREWALL": "f", "SSH_KEY": "k"} | env
    values = {
        "fullnameOverride": AUTOSCALER,
        "autoscalingGroups": groups,
        "extraArgs": {"enforce-node-group-min-size": True, "max-nodes-total": total, "expander": "priority"},
        "expanderPriorities": {"10": ["^first$"], "9": ["^spare$"]},
        "extraEnv": {f"HCLOUD_{name}": value for name, value in env.items()},
        "extraEnvSecrets": {"HCLOUD_TOKEN": SECRET},
        "extraVolumeSecrets": {"c": {"name": "s", "mountPath": "/c"}},
    }
    return chart(AUTOSCALER, values)


def secret():
    files = {
        "/etc/rancher/k3s/config.yaml": json.dumps({"token": f"{PREFIX}node:pw"}),
        "/etc/sovereign/boot.env": "ROLE=agent K3S_VERSION=v1 JOIN_ADDRESSES=10.0.0.2",
    }
    listed = [{"path": path, "content": content} for path, content in files.items()]
    text = json.dumps({"write_files": listed, "ssh_authorized_keys": [KEY, OTHER_KEY]})
    group = {"cloudInit": base64.b64encode(gzip.compress(text.encode())).decode()}
    group |= {"labels": {"sovereign/pool": "burst"}, "serverLabels": {"a": "b"}}
    config = {
        "imagesForArch": {"amd64": "ubuntu-24.04", "arm64": "debian-13"},
        "defaultSubnetIPRange": "10.0.1.0/24",
        "nodeConfigs": dict.fromkeys(GROUPS, group),
    }
    return make("v1", "Secret", "kube-system", "s", stringData={"token": TOKEN, "config": json.dumps(config)})


def service(name, namespace="default", port=80, **spec):
    spec = {"type": "LoadBalancer", "ports": [{"port": port}]} | spec
    return make("v1", "Service", namespace, name, spec=spec)


def cloud(sandbox):
    return ProjectClient.over_http(sandbox.env()["HCLOUD_ENDPOINT"], TOKEN)


def balancers(sandbox):
    return list(cloud(sandbox).all("load_balancers"))


def scaled(sandbox):
    return list(cloud(sandbox).all("servers", label_selector=["hcloud/node-group"]))


def sizes(sandbox):
    return [server["server_type"]["name"] for server in scaled(sandbox)]


def status(sandbox):
    text = sandbox.get("cp1", f"configmap/{STATUS}", "-nkube-system")["data"]["status"]
    return {group["name"]: group for group in yaml.safe_load(text)["nodeGroups"]}


def ready(sandbox, name):
    return sandbox.get("cp1", f"deployment/{name}", "-nkube-system")["status"].get("readyReplicas", 0)


def set_replicas(sandbox, name, count):
    sandbox.kubectl("cp1", "scale", f"deployment/{name}", "-nkube-system", f"--replicas={count}")
    sandbox.settle()


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        network = int(sandbox.add_foreign("Network", name="n", ipRange="10.0.0.0/16"))
        for third in (0, 1, 192, 200):
            subnet = {"type": "cloud", "networkZone": "eu-central", "ipRange": f"10.0.{third}.0/24"}
            sandbox.add_foreign("NetworkSubnet", networkId=network, **subnet)
        sandbox.add_foreign("Firewall", name="f")
        sandbox.add_foreign("SshKey", name="k", publicKey=KEY)
        add(sandbox, "cp1", "10.0.0.2", MAY_FOUND="true")
        apply(sandbox, secret(), controller(), autoscaler())
        yield sandbox


def test_a_service_has_a_balancer_that_follows_its_ports_and_the_nodes(sandbox):
    def targets():
        return [
            (str(each["server"]["id"]), each["use_private_ip"]) for each in balancers(sandbox)[0]["targets"]
        ]

    apply(sandbox, service("web"), service("other", loadBalancerClass="example.org/other"))
    (balancer,), web = balancers(sandbox), sandbox.get("cp1", "service/web")
    uid, own = web["metadata"]["uid"], (sandbox.servers()["cp1"]["id"], True)
    assert (balancer["name"], balancer["labels"]) == (
        f"a{uid.replace('-', '')[:31]}",
        {"hcloud-ccm/service-uid": uid},
    )
    assert (balancer["location"]["name"], balancer["private_net"][0]["ip"]) == ("nbg1", "10.0.192.1")
    assert web["metadata"]["finalizers"] == [CLEANUP]
    public = [balancer["public_net"][family]["ip"] for family in ("ipv4", "ipv6")]
    assert [each["ip"] for each in web["status"]["loadBalancer"]["ingress"]] == public
    worker = add(sandbox, "w1")
    assert targets() == [own, (worker["id"], True)]
    sandbox.kubectl("cp1", "label", "node/w1", f"{EXCLUDED}=")
    apply(sandbox, service("web", port=443))
    assert targets() == [own]
    node_port = sandbox.get("cp1", "service/web")["spec"]["ports"][0]["nodePort"]
    ports = [(each["listen_port"], each["destination_port"]) for each in balancers(sandbox)[0]["services"]]
    assert ports == [(443, node_port)]
    sandbox.delete("w1")
    remove(sandbox, "service/web", "service/other")
    assert balancers(sandbox) == []


def test_a_stopped_controller_keeps_a_service_and_its_namespace_from_going(sandbox):
    apply(sandbox, make("v1", "Namespace", None, "shop"), service("web", "shop"))
    set_replicas(sandbox, CONTROLLER, 0)
    remove(sandbox, "namespace/shop", "--wait=false")
    assert (ready(sandbox, CONTROLLER), len(balancers(sandbox))) == (0, 1)
    assert sandbox.get("cp1", "namespace/shop")
    set_replicas(sandbox, CONTROLLER, 1)
    assert (ready(sandbox, CONTROLLER), balancers(sandbox), sandbox.get("cp1", "namespace/shop")) == (
        1,
        [],
        {},
    )


def test_a_balancer_that_fails_leaves_its_service_pending_with_an_event(sandbox):
    with sandbox.inject(fail_actions=["attach_to_network"]):
        apply(sandbox, service("web"))
        assert sandbox.get("cp1", "service/web")["status"]["loadBalancer"] == {}
        events = sandbox.get("cp1", "events", "--field-selector=involvedObject.name=web")["items"]
        assert [event["reason"] for event in events] == ["SyncLoadBalancerFailed"]
    assert sandbox.get("cp1", "service/web")["status"]["loadBalancer"]["ingress"]
    apply(sandbox, service("web", type="ClusterIP"))
    assert balancers(sandbox) == []
    remove(sandbox, "service/web")


def test_a_node_is_deleted_when_its_server_is_gone_but_not_when_it_is_off(sandbox):
    add(sandbox, "w2")
    sandbox.power_off("w2")
    assert "w2" in nodes(sandbox)
    sandbox.delete("w2")
    assert "w2" not in nodes(sandbox)


def test_a_pool_grows_by_priority_within_its_limits_and_its_servers_join(sandbox):
    names = sandbox.scale("cp1", "burst", 9)["servers"]
    assert sizes(sandbox) == ["cx33", "cx33", "cax21"]
    assert nodes(sandbox).keys() == {"cp1", *names}
    first, _, spare = scaled(sandbox)
    assert first["labels"] == {"a": "b", "hcloud/node-group": "first"}
    assert (first["location"]["name"], first["private_net"][0]["ip"]) == ("hel1", "10.0.1.1")
    assert (first["image"]["name"], spare["image"]["name"]) == ("ubuntu-24.04", "debian-13")
    assert first["public_net"]["firewalls"]
    root = Path(sandbox.servers()[names[0]]["root"])
    assert (root / "root/.ssh/authorized_keys").read_text().splitlines() == [KEY, OTHER_KEY]
    instance = json.loads((root / "run/cloud-init/instance-data-sensitive.json").read_text())
    assert instance["v1"]["public_ssh_keys"] == [KEY]
    health = status(sandbox)["first"]["health"]
    assert (health["cloudProviderTarget"], health["nodeCounts"]["registered"]["ready"]) == (2, 2)
    sandbox.scale(names[0], "burst", 0)
    assert (scaled(sandbox), list(nodes(sandbox))) == ([], ["cp1"])


def test_a_refused_size_is_in_backoff_and_the_next_one_is_taken(sandbox):
    with sandbox.inject(sold_out=["cx33"]):
        sandbox.scale("cp1", "burst", 1)
        failed = status(sandbox)["first"]["scaleUp"]
        assert (sizes(sandbox), failed["status"]) == (["cax21"], "Backoff")
        assert "resource_unavailable" in failed["backoffInfo"]["errorMessage"]
    assert status(sandbox)["first"]["scaleUp"] == {"status": "NoActivity"}
    with sandbox.inject(fail_actions=["attach_to_network"]):
        assert len(sandbox.scale("cp1", "burst", 2)["errors"]) == 2
    assert sizes(sandbox) == ["cax21"]
    sandbox.scale("cp1", "burst", 0)


def test_a_group_keeps_its_minimum_and_private_servers_join_through_the_gateway(sandbox):
    network = int(sandbox.resources("Network")[0]["id"])
    add_server(sandbox, "gateway", "#cloud-config", "10.0.0.99")
    sandbox.add_foreign("NetworkRoute", networkId=network, destination="0.0.0.0/0", gateway="10.0.0.99")
    apply(sandbox, autoscaler(least=1, PUBLIC_IPV4="false", PUBLIC_IPV6="false", FIREWALL=""))
    (name,) = sandbox.scale("cp1", "burst", 0)["servers"]
    assert (sandbox.servers()[name]["public"], name in nodes(sandbox)) == ("", True)
    sandbox.delete(name)
    assert sizes(sandbox) == ["cx33"]
    apply(sandbox, autoscaler())
    sandbox.scale("cp1", "burst", 0)


def test_only_a_running_autoscaler_takes_a_demand_and_it_is_not_kept(sandbox):
    set_replicas(sandbox, AUTOSCALER, 0)
    with pytest.raises(SovereignError, match="No autoscaler runs"):
        sandbox.scale("cp1", "burst", 1)
    apply(sandbox, autoscaler(total=5))
    assert (ready(sandbox, AUTOSCALER), scaled(sandbox)) == (1, [])
    with sandbox.inject(revoked_tokens=["*"]):
        assert ready(sandbox, AUTOSCALER) == 0
    assert ready(sandbox, AUTOSCALER) == 1


def test_the_command_scales_and_names_what_it_does_not_know(sandbox):
    assert command(sandbox.dir, "scale", "burst", "1") == "The pool burst has 1 server.\n"
    assert "has 0 servers" in command(sandbox.dir, "scale", "burst", "0", "--region", "cp1")
    assert "Use one of: burst." in command(sandbox.dir, "scale", "other", "1", status=1)
    assert "one of: cp1." in command(sandbox.dir, "scale", "burst", "1", "--region", "mars", status=2)

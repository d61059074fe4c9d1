"""The cloud controller and the autoscaler, as Pulumi is asked to apply them."""

import base64
import gzip
import json

import pytest
import yaml

from sovereign.plan import labels
from tests.components.mocks import TOKEN, declare, is_secret
from tests.review.world import NEXT, P, stack
from tests.support import KEY, OTHER_KEY

POOL = {"autoscale": {"max": 3}, "labels": {"tier": "batch"}, "taints": ["batch=yes:NoSchedule"]}
DATA = stack(
    {"location": "fsn1", "pools": {"burst": POOL}},
    k3sVersion=NEXT,
    storage="longhorn",
    sshPublicKeys=[KEY, OTHER_KEY],
)


@pytest.fixture(scope="module")
def elastic():
    return declare(DATA)


def values(preview, chart):
    return yaml.safe_load(
        preview.all("HelmChart")[f"{P}/HelmChart/kube-system/{chart}"]["spec"]["valuesContent"]
    )


def group(preview):
    secret = preview.all("Secret")[f"{P}/Secret/kube-system/sovereign-autoscaler"]
    (found,) = json.loads(base64.b64decode(secret["data"]["config.json"]))["nodeConfigs"].values()
    return found, yaml.safe_load(gzip.decompress(base64.b64decode(found["cloudInit"])))


def test_a_new_node_has_its_pools_labels_taints_and_keys_and_can_only_join(elastic):
    config, user_data = group(elastic)
    files = {file["path"]: file["content"] for file in user_data["write_files"]}
    k3s = yaml.safe_load(files["/etc/rancher/k3s/config.yaml"])
    assert config["labels"].pop("kubernetes.io/os") == "linux", "a pod that asks for it must wake the pool"
    assert {f"{key}={value}" for key, value in config["labels"].items()} <= set(k3s["node-label"])
    assert config["labels"]["tier"] == "batch" and k3s["node-taint"] == POOL["taints"]
    assert user_data["ssh_authorized_keys"] == [KEY, OTHER_KEY]
    assert "server-token" not in str(files) and "MAY_FOUND=false" in files["/etc/sovereign/boot.env"]


def test_the_ingress_balancer_selects_the_autoscalers_servers(elastic):
    selector = dict(term.split("=") for term in elastic.one("LoadBalancerTarget")["labelSelector"].split(","))
    own = group(elastic)[0]["serverLabels"]
    assert selector.items() <= own.items()
    assert own[labels.OWNER] == elastic.all("Server")[f"{P}-cp1"]["labels"][labels.OWNER]


def test_longhorn_makes_disks_only_on_the_fixed_nodes(elastic):
    (label,) = labels.LONGHORN_DISK
    assert values(elastic, "longhorn")["defaultSettings"]["createDefaultDiskLabeledNodes"] is True
    assert label in elastic.all("Server")[f"{P}-cp1"].files["/etc/rancher/k3s/config.yaml"]
    assert label not in group(elastic)[0]["labels"]


def test_private_servers_get_no_firewall():
    data = stack({"location": "fsn1", "workers": POOL | {"publicAddress": False}}, k3sVersion=NEXT)
    env = values(declare(data), "cluster-autoscaler")["extraEnv"]
    assert env["HCLOUD_PUBLIC_IPV4"] == env["HCLOUD_PUBLIC_IPV6"] == "false" and "HCLOUD_FIREWALL" not in env


def test_no_token_is_in_a_chart_or_in_clear(elastic):
    def clear(value):
        if isinstance(value, dict):
            return "" if is_secret(value) else " ".join(map(clear, value.values()))
        return " ".join(map(clear, value)) if isinstance(value, list) else str(value)

    hidden = (TOKEN, "-token.", group(elastic)[0]["cloudInit"][:60])
    for each in elastic.resources:
        text = str(each.state) if each.kind == "HelmChart" else clear(each.wire)
        assert not any(secret in text for secret in hidden), each.name


def test_a_new_token_restarts_both_controllers(elastic):
    later = declare(DATA, config={"hcloud:token": "another"})
    for chart in ("cluster-autoscaler", "hcloud-cloud-controller-manager"):
        assert values(later, chart)["podAnnotations"] != values(elastic, chart)["podAnnotations"]


def test_the_sweeper_goes_after_the_control_plane_and_before_the_network(elastic):
    sweeper = elastic.one("Sweeper")
    assert sweeper in elastic.needs(elastic.all("Server")[f"{P}-cp1"])
    needed = {
        each["ipRange"] if each.kind == "NetworkSubnet" else each.kind for each in elastic.needs(sweeper)
    }
    assert {"10.0.128.0/24", "10.0.192.0/24", "Firewall"} <= needed

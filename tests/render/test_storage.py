import subprocess

import pytest

from sovereign.render.addons import storage
from sovereign.render.inputs import ClusterHistory
from tests.render.support import render

TAINT = "node-role.kubernetes.io/control-plane=true:NoSchedule"
SKIP = f"{storage.MANIFESTS}/{storage.SKIP_FILE}"
SHAPES = {
    "solo": ({"location": "fsn1"}, 1),
    "1 + 1": ({"location": "fsn1", "workers": {"count": 1}}, 2),
    "1 + 2": ({"location": "fsn1", "workers": {"count": 2}}, 3),
    "3 tainted + 1": ({"location": "fsn1", "controlPlane": {"count": 3}, "workers": {"count": 1}}, 3),
}
shapes = pytest.mark.parametrize(("region", "replicas"), SHAPES.values(), ids=SHAPES)


def defaults(rendered):
    """The classes that claim to be the default after k3s has started on a server made now."""
    charts, found = rendered.all("HelmChart"), []
    if "local-storage" not in rendered.k3s("cp1")["disable"] and SKIP not in rendered.files("cp1"):
        found.append("local-path")
    if "longhorn" in charts and rendered.values("longhorn")["persistence"]["defaultClass"]:
        found.append("longhorn")
    if "hcloud-csi" in charts:
        found += [
            c["name"] for c in rendered.values("hcloud-csi")["storageClasses"] if c["defaultStorageClass"]
        ]
    return found


@shapes
@pytest.mark.parametrize("choice", ["local-path", "longhorn", "hcloud-volumes"])
def test_the_chosen_class_is_the_only_default_and_is_installed_at_boot(choice, region, replicas):
    rendered = render(region, storage=choice)
    assert defaults(rendered) == [choice]
    found = [e for e in rendered.entries if (e.stage, e.body["kind"]) == ("storage", "HelmChart")]
    charts = [(e.body["metadata"]["name"], e.boot, e.keep) for e in found]
    assert charts == ([] if choice == "local-path" else [(storage.CHARTS[choice], True, True)])
    assert ("sovereign-hcloud" in rendered.all("Secret")) == (choice == "hcloud-volumes")
    assert rendered.k3s("cp1").get("node-taint") == ([TAINT] if "workers" in region else None)
    for server in rendered.servers:
        assert {"open-iscsi", "nfs-common"} <= set(rendered.files(server)["/etc/sovereign/packages"].split())


@shapes
def test_longhorn_keeps_a_replica_per_node_up_to_three_and_tolerates_the_control_plane(region, replicas):
    values = render(region, storage="longhorn").values("longhorn")
    assert values["persistence"]["defaultClassReplicaCount"] == replicas
    assert values["persistence"]["volumeBindingMode"] == "Immediate"
    assert values["defaultSettings"]["taintToleration"] == TAINT
    assert ["{key}={value}:{effect}".format(**each) for each in values["global"]["tolerations"]] == [TAINT]


def test_longhorn_tolerates_every_pools_taints_in_both_settings():
    pools = {"a": {"taints": ["d=db:NoSchedule", "e=:NoExecute"]}, "b": {"taints": ["d=db:NoSchedule"]}}
    values = render({"location": "fsn1", "pools": pools}, storage="longhorn").values("longhorn")
    assert values["defaultSettings"]["taintToleration"].split(";") == [
        TAINT,
        "d=db:NoSchedule",
        "e:NoExecute",
    ]
    assert values["global"]["tolerations"][1:] == [
        {"key": "d", "operator": "Equal", "value": "db", "effect": "NoSchedule"},
        {"key": "e", "operator": "Exists", "effect": "NoExecute"},
    ]


def test_longhorns_network_policies_do_not_cut_off_iscsi():
    assert render(storage="longhorn").values("longhorn")["networkPolicies"] == {
        "restrictInternalTraffic": False
    }


def test_the_csi_driver_reads_the_token_from_the_secret_that_we_deliver():
    rendered = render({"location": "hel1", "storage": "hcloud-volumes"})
    controller = rendered.values("hcloud-csi")["controller"]
    wanted = controller["hcloudToken"]["existingSecret"]
    secret = rendered.all("Secret")[wanted["name"]]
    assert secret["stringData"][wanted["key"]] == rendered.material.hcloud_token
    assert (
        secret["metadata"]["namespace"] == rendered.all("HelmChart")["hcloud-csi"]["spec"]["targetNamespace"]
    )
    assert controller["hcloudVolumeDefaultLocation"] == "hel1"


@pytest.mark.parametrize("now", ["local-path", "longhorn", "hcloud-volumes"])
def test_after_a_change_old_provisioners_stay_and_only_the_new_class_is_the_default(now):
    history = ClusterHistory(founded=True, first_storage="local-path", addons=frozenset(storage.CHARTS))
    rendered = render(storage=now, history=history)
    assert defaults(rendered) == [now]
    assert set(storage.CHARTS.values()) <= rendered.all("HelmChart").keys()
    assert "local-storage" not in rendered.k3s("cp1")["disable"]


@pytest.mark.parametrize("choice", ["longhorn", "local-path"])
def test_running_servers_get_the_skip_file_and_lose_it_on_the_way_back(tmp_path, choice):
    rendered = render(
        storage=choice, history=ClusterHistory(first_storage="local-path", addons=frozenset({"longhorn"}))
    )
    (container,) = rendered.all("DaemonSet")[storage.LOCAL_STORAGE_SKIP.name]["spec"]["template"]["spec"][
        "containers"
    ]
    if choice == "local-path":
        (tmp_path / storage.SKIP_FILE).touch()
    *shell, script = container["command"]
    script = script.replace("/manifests/", "./").replace("exec sleep", "true")
    environment = {each["name"]: each["value"] for each in container["env"]}
    subprocess.run([*shell, script], cwd=tmp_path, env=environment, check=True, timeout=60)
    assert (tmp_path / storage.SKIP_FILE).exists() == (choice == "longhorn")


def test_only_longhorns_own_pods_and_the_nodes_reach_longhorn():
    spec = render(storage="longhorn").all("CiliumClusterwideNetworkPolicy")["sovereign-longhorn"]["spec"]
    own = {"matchLabels": {"k8s:io.kubernetes.pod.namespace": "longhorn-system"}}
    pods, nodes = spec["ingress"]
    assert (spec["endpointSelector"], pods) == (own, {"fromEndpoints": [own]})
    assert set(nodes["fromEntities"]) == {"host", "remote-node", "kube-apiserver"}
    assert "egress" not in spec, "Longhorn must reach its backup target"

"""The simulated k3s is as strict as the real one. These tests share a cluster, and each restores it."""

import json
import socket

import pytest

from sovereign.render.kube import make
from sovereign.sandbox import Sandbox, charts
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.controllers import HELM, UNMANAGED
from sovereign.sandbox.fleet import OFFLINE
from tests.sandbox.support import add, add_server, apply, found, nodes, remove


def listens(address, port):
    with socket.socket() as connection:
        return connection.connect_ex((address, port)) == 0


def answers(sandbox, name):
    return listens(sandbox.servers()[name]["public"], 6443)


def defaults(sandbox):
    classes = [each["metadata"] for each in sandbox.get("cp1", "storageclasses")["items"]]
    return [
        c["name"]
        for c in classes
        if c["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"
    ]


def chart(name, **metadata):
    return make(HELM, "HelmChart", "kube-system", name, metadata=metadata, spec={"chart": name})


def test_the_cluster_script_is_retried_until_it_succeeds(sandbox):
    wait_for("the script", lambda: sandbox.servers()["cp1"]["booted"], 30)
    assert sandbox.get("cp1", "configmap/sandbox-download", "-nkube-system")


def test_a_wrong_token_does_not_join(sandbox):
    assert add(sandbox, "stranger", password="other")["waiting"] == "its token is not the cluster's"
    assert sorted(nodes(sandbox)) == ["cp1", "cp2", "cp3", "w1"]


def test_the_api_needs_a_running_server_and_a_majority(sandbox):
    before = nodes(sandbox)["cp2"]["status"]["nodeInfo"]["bootID"]
    sandbox.power_off("cp2")
    assert [answers(sandbox, name) for name in ("cp1", "cp2", "w1")] == [True, False, False]
    assert nodes(sandbox)["cp2"]["status"]["conditions"][0]["status"] == "Unknown"
    sandbox.power_off("cp3")
    assert not answers(sandbox, "cp1")
    sandbox.power_on("cp2")
    sandbox.power_on("cp3")
    assert answers(sandbox, "cp1")
    assert nodes(sandbox)["cp2"]["status"]["nodeInfo"]["bootID"] != before


def test_a_rebuilt_founder_joins_its_peers_once_its_old_node_is_deleted(sandbox):
    sandbox.delete("cp1")
    server = add(sandbox, "cp1", "10.0.0.2", MAY_FOUND="true")
    assert (server["cluster"], server["joined"]) == (sandbox.servers()["cp2"]["cluster"], False)
    assert not answers(sandbox, "cp1")
    remove(sandbox, "node/cp1")
    assert nodes(sandbox)["cp1"]["spec"]["providerID"] == f"hcloud://{server['id']}"
    assert answers(sandbox, "cp1")


def test_a_deleted_node_comes_back_only_when_its_server_starts_again(sandbox):
    assert add(sandbox, "w2")["joined"]
    remove(sandbox, "node/w2")
    assert "w2" not in nodes(sandbox)
    sandbox.power_off("w2")
    sandbox.power_on("w2")
    assert "w2" in nodes(sandbox)
    remove(sandbox, "node/w2")


@pytest.mark.parametrize(
    ("files", "failed"),
    [
        (None, False),
        ({"sovereign/boot.env": "A=b"}, False),
        ({"sovereign/boot.env": "ROLE=agent"}, True),
        ({"rancher/k3s/config.yaml": "token: a"}, True),
    ],
)
def test_a_server_without_k3s_is_no_failed_node_unless_it_has_half_of_it(sandbox, files, failed):
    listed = [{"path": f"/etc/{path}", "content": content} for path, content in (files or {}).items()]
    server = add_server(sandbox, "other", json.dumps({"write_files": listed}) if files else "#cloud-config")
    sandbox.delete("other")
    assert (server["role"], bool(server["waiting"])) == ("", failed)


def test_a_private_server_needs_a_route_to_a_running_gateway_only_to_join(sandbox):
    network = int(sandbox.resources("Network")[0]["id"])
    add_server(sandbox, "gateway", "#cloud-config", "10.0.0.99")
    assert add(sandbox, "private", public=False)["waiting"] == OFFLINE
    sandbox.power_off("gateway")
    sandbox.add_foreign("NetworkRoute", networkId=network, destination="0.0.0.0/0", gateway="10.0.0.99")
    assert sandbox.servers()["private"]["waiting"] == OFFLINE
    sandbox.delete("gateway")
    add_server(sandbox, "gateway", "#cloud-config", "10.0.0.99", public=False)
    assert sandbox.servers()["private"]["waiting"] == OFFLINE
    sandbox.delete("gateway")
    add_server(sandbox, "gateway", "#cloud-config", "10.0.0.99")
    sandbox.delete("gateway")
    sandbox.power_off("cp2")
    sandbox.power_off("cp3")
    without_quorum = sandbox.servers()["private"]["waiting"]
    sandbox.power_on("cp2")
    sandbox.power_on("cp3")
    assert without_quorum == "no control-plane server answers"
    status = nodes(sandbox)["private"]["status"]
    assert status["conditions"][0]["status"] == "True"
    assert [address["type"] for address in status["addresses"]] == ["InternalIP", "Hostname"]
    sandbox.delete("private")
    remove(sandbox, "node/private")


def test_a_load_balancer_leads_to_the_api_while_one_of_its_targets_serves(sandbox):
    def open_ports():
        return [port for port in (7443, 8080) if listens(address, port)]

    id = sandbox.add_foreign("LoadBalancer", name="api", loadBalancerType="lb11", location="fsn1")
    address = sandbox.resources("LoadBalancer")[0]["outputs"]["ipv4"]
    for listen, destination in ((7443, 6443), (8080, 80)):
        ports = {"listenPort": listen, "destinationPort": destination}
        sandbox.add_foreign("LoadBalancerService", loadBalancerId=id, protocol="tcp", **ports)
    for name, expected in (("w1", []), ("cp2", [7443])):
        target = {"type": "label_selector", "labelSelector": f"name={name}"}
        sandbox.add_foreign("LoadBalancerTarget", loadBalancerId=int(id), **target)
        assert open_ports() == expected
    ask = ("cp1", f"--server=https://{address}:7443", "get", "--raw=/readyz")
    # The certificate names the balancer only if tls-san does.
    assert sandbox.kubectl(*ask, check=False) == ""
    add(sandbox, "cp4", "10.0.0.98", names=[address])
    wait_for("the new certificate", lambda: sandbox.kubectl(*ask, check=False) == "ok", 10)
    sandbox.delete("cp4")
    remove(sandbox, "node/cp4")
    sandbox.power_off("cp2")
    assert open_ports() == []
    sandbox.power_on("cp2")
    assert open_ports() == [7443]
    sandbox.delete("api", "LoadBalancer")
    assert open_ports() == []


def test_a_restart_makes_local_path_the_default_again_unless_it_is_skipped(sandbox):
    demoted = charts.storage_class("local-path", "rancher.io/local-path", default=False)
    switch = charts.workload("DaemonSet", "sovereign-local-storage", "kube-system")
    for skip, expected in (("true", []), ("false", ["local-path"])):
        container = {"name": "main", "image": "x", "env": [{"name": "SKIP", "value": skip}]}
        switch["spec"]["template"]["spec"] = {"containers": [container]}
        apply(sandbox, switch)
        apply(sandbox, demoted)
        assert defaults(sandbox) == []
        sandbox.restart_k3s("cp1")
        assert defaults(sandbox) == expected


def test_a_held_chart_installs_nothing_until_it_is_let_go(sandbox):
    def succeeded():
        return sandbox.get("cp1", "job/helm-install-cilium", "-nkube-system")["status"].get("succeeded")

    with sandbox.inject(hold_charts=["cilium@cp1"]):
        apply(sandbox, chart("cilium"))
        assert (succeeded(), sandbox.get("cp1", "daemonset/cilium", "-nkube-system")) == (None, {})
    assert succeeded() == 1
    values = {"valuesContent": "{cluster: {name: a, id: 2}, clustermesh: {useAPIServer: true}}"}
    apply(sandbox, make(HELM, "HelmChartConfig", "kube-system", "cilium", spec=values))
    config = sandbox.get("cp1", "configmap/cilium-config", "-nkube-system")["data"]
    assert config == {"cluster-name": "a", "cluster-id": "2"}
    assert (
        sandbox.get("cp1", "deployment/clustermesh-apiserver", "-nkube-system")["status"]["readyReplicas"]
        == 1
    )


def test_deleting_a_chart_uninstalls_it_unless_it_is_unmanaged(sandbox):
    apply(sandbox, chart("longhorn"), chart("hcloud-csi"))
    assert defaults(sandbox) == ["hcloud-volumes", "local-path", "longhorn"]
    apply(sandbox, chart("longhorn", annotations={UNMANAGED: "true"}))
    remove(sandbox, "helmchart", "longhorn", "hcloud-csi", "-nkube-system")
    assert defaults(sandbox) == ["local-path", "longhorn"]
    remove(sandbox, "storageclass/longhorn")


def test_agents_are_upgraded_after_servers_and_not_while_upgrades_fail(sandbox):
    def plan(name, operator, **spec):
        term = {"key": "node-role.kubernetes.io/control-plane", "operator": operator}
        spec |= {"version": "v2", "nodeSelector": {"matchExpressions": [term]}}
        return make("upgrade.cattle.io/v1", "Plan", "system-upgrade", name, spec=spec)

    controller = charts.workload("Deployment", "system-upgrade-controller", "system-upgrade")
    apply(sandbox, make("v1", "Namespace", None, "system-upgrade"), controller)
    with sandbox.inject(fail_upgrades=True):
        apply(
            sandbox,
            plan("agent", "DoesNotExist", prepare={"args": ["prepare", "server"]}),
            plan("server", "Exists"),
        )
        jobs = sandbox.get("cp1", "jobs", "-nsystem-upgrade", "-lupgrade.cattle.io/plan=server")["items"]
        assert [job["status"]["failed"] for job in jobs] == [1]
    upgraded = [entry["name"] for entry in sandbox.journal() if entry["op"] == "upgrade"]
    assert upgraded == ["cp1", "cp2", "cp3", "w1"]
    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes(sandbox).values()} == {"v2"}
    remove(sandbox, "plans", "--all", "-nsystem-upgrade")
    remove(sandbox, "namespace/system-upgrade")


def test_a_pod_finishes_terminating_only_on_a_running_node(sandbox):
    apply(sandbox, make("v1", "Pod", "default", "p", spec=charts.POD | {"nodeName": "w1"}))
    sandbox.power_off("w1")
    remove(sandbox, "pod/p", "--wait=false")
    assert sandbox.get("cp1", "pod/p")
    sandbox.power_on("w1")
    assert not sandbox.get("cp1", "pod/p")


@pytest.mark.full
def test_only_a_known_snapshot_restores_a_lost_cluster(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        found(sandbox)
        apply(sandbox, make("v1", "ConfigMap", "default", "kept"))
        snapshot = sandbox.snapshot("cp1")
        for name in ("cp1", "cp2", "cp3"):
            sandbox.delete(name)
        assert add(sandbox, "cp1", "10.0.0.2", RESTORE_SNAPSHOT="other")["cluster"] is None
        sandbox.delete("cp1")
        add(sandbox, "cp1", "10.0.0.2", RESTORE_SNAPSHOT=snapshot)
        assert answers(sandbox, "cp1")
        assert sandbox.get("w1", "configmap/kept")
        ready = {name: node["status"]["conditions"][0]["status"] for name, node in nodes(sandbox).items()}
        assert ready == {"cp1": "True", "cp2": "Unknown", "cp3": "Unknown", "w1": "True"}

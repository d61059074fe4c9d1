"""The kubernetes stand-in fails where the real provider does, and a broken cluster holds nothing up.

The tests share one real API server, which runs without the daemon.
"""

import base64
import json
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from pulumi.runtime.proto import provider_pb2

from sovereign import tools
from sovereign.render.kube import make
from sovereign.sandbox import charts, keys, processes
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.cluster import KEY, kubeconfig
from sovereign.sandbox.controllers import HELM, Controllers
from sovereign.sandbox.daemon import claim_range
from sovereign.sandbox.providers.kubernetes import KubernetesStandIn
from sovereign.sandbox.providers.protocol import UNKNOWN, Servicer, packed, plain
from sovereign.sandbox.state import RefusedError, SandboxState, write
from sovereign.sandbox.supervisor import SupervisedCluster

CA = {"isCaCertificate": True, "allowedUses": ["cert_signing"], "validityPeriodHours": 24}
HOLD = '{"metadata": {"finalizers": ["example.org/hold"]}}'


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    world = SandboxState(tmp_path_factory.mktemp("cluster"))
    (world.folder / "sessions").mkdir()
    key = keys.private_key(KEY)["privateKeyPem"]
    ca = keys.certificate(CA | {"privateKeyPem": key, "subject": {"commonName": "ca"}}, datetime.now(UTC))
    for role in ("server", "client"):
        write(world.folder / f"clusters/c/{role}-ca.key", key)
        write(world.folder / f"clusters/c/{role}-ca.crt", ca["certPem"])
    with claim_range(world), pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        machine = {"id": "1", "name": "cp1", "cluster": "c", "role": "server", "size": "cx23", "arch": "x86"}
        machine |= {"config": {}, "env": {}, "leases": [], "version": "v1", "boot": "1", "on": True}
        world.machines.save(machine, public=world.new_address(), joined=False, removed=False, booted=True)
        record = {"id": "c", "name": "cp1", "snapshot": None, "members": ["1"], "config": {}}
        world.clusters.save(record, address=world.new_address())
        cluster = SupervisedCluster(world, record, cloud=None)
        try:
            settle(cluster)
            yield cluster
        finally:
            world.clusters.drop("c")
            processes.end_all(world.folder)


def settle(cluster, seconds=120):
    cluster.world.changed()
    wait_for("the cluster to settle", lambda: cluster.seen == cluster.world.generation, seconds)


def recover(cluster):
    wait_for("the cluster to work", lambda: not cluster._failures and not connect(cluster).unreachable)
    settle(cluster)


@contextmanager
def powered_off(cluster):
    cluster.machines()[0]["on"] = False
    try:
        settle(cluster)
        yield
    finally:
        cluster.machines()[0]["on"] = True
        settle(cluster)


def connect(cluster, **config):
    provider = KubernetesStandIn(cluster.world)
    admin = kubeconfig({"cp1": cluster.admin(cluster.machines()[0]["public"])})
    provider.configure({"kubeconfig": admin, "upsertExistingObjects": "true", **config})
    return provider


@pytest.fixture
def provider(cluster):
    return connect(cluster)


@pytest.fixture
def kubectl(cluster):
    def run(*words, input=None):
        files = (f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cluster.folder / 'cache'}")
        command = [tools.pinned("kubectl"), *files, *words]
        return subprocess.run(command, input=input, check=True, capture_output=True, text=True).stdout

    return run


def settings(name, namespace="default", notes=None, **data):
    metadata = {"annotations": {f"pulumi.com/{key}": value for key, value in notes.items()}} if notes else {}
    return make("v1", "ConfigMap", namespace, name, metadata=metadata, data=data)


def stored(outputs):
    """What the engine passes back to the provider."""
    return plain(packed(outputs))


def create(provider, item):
    return stored(provider.create(item["kind"], item)[1])


def delete(provider, outputs, timeout=0):
    request = provider_pb2.DeleteRequest(properties=packed(outputs), timeout=timeout)
    Servicer(provider, "").Delete(outputs["kind"], request)


def changed(provider, outputs, old, new):
    request = provider_pb2.DiffRequest(olds=packed(outputs), old_inputs=packed(old), news=packed(new))
    return list(Servicer(provider, "").Diff(new["kind"], request).detailedDiff)


def test_a_provider_that_once_found_no_cluster_hides_every_change(cluster):
    old, new = settings("hidden", a="1"), settings("hidden", a="2")
    with powered_off(cluster):
        skipping, strict = connect(cluster, skipUpdateUnreachable="true"), connect(cluster)
    assert skipping.check("ConfigMap", "hidden", old, new) == old
    assert strict.check("ConfigMap", "hidden", old, new) == new
    assert connect(cluster, skipUpdateUnreachable="true").check("ConfigMap", "hidden", old, new) == new
    with pytest.raises(RefusedError, match="unreachable"):
        skipping.create("ConfigMap", new)


def test_an_update_and_its_preview_fail_when_the_object_is_gone(provider, kubectl):
    old, new = settings("gone", a="1"), settings("gone", a="2")
    outputs = create(provider, old)
    kubectl("delete", "configmap/gone")
    with pytest.raises(RefusedError, match='configmaps "gone" not found'):
        provider.update("ConfigMap", "", outputs, new)
    with pytest.raises(RefusedError, match='configmaps "gone" not found'):
        provider.preview("ConfigMap", outputs, old, new)


def test_an_update_drops_the_fields_of_kubectl_and_keeps_those_of_others(provider, kubectl):
    old, new = settings("shared", a="1", dropped="1"), settings("shared", a="2")
    outputs = create(provider, old)
    kubectl("patch", "configmap/shared", "-p", '{"data": {"patched": "1"}}')
    kubectl("apply", "--server-side", "-f-", input=json.dumps(settings("shared", applied="1")))
    kubectl("patch", "configmap/shared", "-p", '{"data": {"other": "1"}}', "--field-manager=other")
    kept = {"a": "2", "other": "1"}
    assert provider.preview("ConfigMap", outputs, old, new)["data"] == kept | {"patched": "1", "applied": "1"}
    assert provider.update("ConfigMap", "", outputs, new)["data"] == kept


@pytest.mark.parametrize("upsert", ["true", "false"])
def test_a_preview_is_a_dry_run_on_the_server(cluster, kubectl, upsert):
    provider = connect(cluster, upsertExistingObjects=upsert)
    assert provider.preview("ConfigMap", {}, {}, settings("dry", a="1"))["metadata"]["uid"]
    assert not kubectl("get", "configmap/dry", "--ignore-not-found")
    with pytest.raises(RefusedError, match="a valid config key"):
        provider.preview("ConfigMap", {}, {}, settings("dry", **{"not a key": "1"}))


@pytest.mark.parametrize(
    "item",
    [settings("a", "absent"), settings("a", **{"not a key": UNKNOWN}), make("a.org/v1", "Absent", None, "a")],
    ids=["namespace", "value", "kind"],
)
def test_a_preview_passes_when_the_update_has_yet_to_supply_something(provider, item):
    assert provider.preview(item["kind"], {}, {}, item) == item


@pytest.mark.parametrize(("annotated", "custom"), [("1", 0), ("20", 1)])
def test_a_deletion_waits_for_finalizers_despite_skip_await(provider, kubectl, annotated, custom):
    name = f"held-{custom}"
    outputs = create(provider, settings(name, notes={"skipAwait": "true", "timeoutSeconds": annotated}))
    kubectl("patch", "configmap", name, "-p", HOLD)
    start = time.monotonic()
    with pytest.raises(RefusedError, match=r"timed out waiting for the condition.*\(example\.org/hold\)"):
        delete(provider, outputs, custom)
    assert 1 <= time.monotonic() - start < 15


def test_skip_await_ends_the_wait_for_a_namespace(provider, kubectl):
    notes = {"annotations": {"pulumi.com/skipAwait": "true"}, "finalizers": ["example.org/hold"]}
    delete(provider, create(provider, make("v1", "Namespace", None, "held", metadata=notes)), timeout=1)
    assert "Terminating" in kubectl("get", "namespace/held")


@pytest.mark.parametrize(("given", "sent"), [("", "Foreground"), ("background", "Background")])
def test_a_deletion_is_in_the_foreground_unless_an_annotation_says_otherwise(provider, given, sent):
    outputs = create(provider, settings("policy", notes={"deletionPropagationPolicy": given}))
    request, queries = provider._request, []
    provider._request = lambda *words, **query: queries.append(query) or request(*words, **query)
    delete(provider, outputs, timeout=5)
    assert {"propagationPolicy": sent} in queries


@pytest.mark.parametrize(
    "item", [charts.workload("Deployment", "d", "default"), make(HELM, "HelmChartConfig", "default", "c")]
)
def test_the_cluster_finishes_a_foreground_deletion(provider, kubectl, item):
    create(provider, item)
    kubectl("delete", "--cascade=foreground", "--timeout=10s", "-f-", input=json.dumps(item))


def test_a_field_that_the_server_drops_shows_in_every_diff(provider):
    item = charts.workload("Deployment", "endless", "default") | {"status": {"replicas": 1}}
    assert changed(provider, create(provider, item), item, item) == ["status.replicas"]


def test_a_namespace_on_a_cluster_wide_object_is_no_change(provider):
    item = make("v1", "Namespace", "default", "wide")
    assert changed(provider, create(provider, item), item, item) == []


def test_the_state_keeps_the_annotation_of_kubectl_apply_in_clear(provider, kubectl):
    item = make("v1", "Secret", "default", "leak", stringData={"a": "ours"})
    inputs = stored(provider.check("Secret", "leak", {}, item))
    outputs = create(provider, inputs)
    assert changed(provider, outputs, inputs, inputs) == []
    kubectl("apply", "-f-", input=json.dumps(item | {"stringData": {"a": "theirs"}}))
    outputs, read = provider.read("Secret", "", outputs, inputs)
    assert "theirs" in outputs["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"]
    assert outputs["data"]["value"] == {"a": base64.b64encode(b"theirs").decode()}
    assert outputs["__inputs"]["value"] == stored(read)
    assert outputs["metadata"]["managedFields"]


def test_any_character_can_be_applied(provider):
    assert create(provider, settings("emoji", a="é \U0001f600"))["data"] == {"a": "é \U0001f600"}


def test_a_cluster_without_its_quorum_is_settled_even_while_its_thread_is_stuck(cluster, monkeypatch):
    with powered_off(cluster), monkeypatch.context() as patch:
        stuck = []
        patch.setattr(cluster, "_certify", lambda: stuck.append(True) or time.sleep(2))
        cluster.world.changed()
        wait_for("the thread to get stuck", lambda: stuck)
        settle(cluster, 0)


@pytest.mark.parametrize("error", [OSError, pytest.param(RuntimeError, marks=pytest.mark.full)])
def test_a_cluster_whose_controllers_keep_failing_is_settled(cluster, monkeypatch, error):
    async def step(self):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Controllers, "step", step)
        settle(cluster, 10)
    recover(cluster)


@pytest.mark.full
def test_a_cluster_whose_api_server_dies_is_settled_and_starts_again(cluster, kubectl):
    kubectl("create", "configmap", "kept")
    cluster._services[-1].kill()
    settle(cluster, 10)
    recover(cluster)
    assert kubectl("get", "configmap/kept")

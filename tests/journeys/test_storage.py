"""Storage choices, changing them, buckets on a real MinIO, and a restore."""

import base64
import io
import json

import pytest
from minio import Minio
from minio.error import S3Error

from tests.journeys.harness import (
    GITOPS,
    apply,
    class_of_new_claim,
    default_classes,
    nodes,
    project,
    wait_for_stage,
)

pytestmark = pytest.mark.full

P = "catalyst-s-example-org"
CP1, W1 = f"{P}-cp1", f"{P}-w1"
LAYOUTS = {
    "solo": {},
    "pair": {"workers": {"count": 2}},
    "ha": {"controlPlane": {"count": 3}, "workers": {"count": 1}},
}


@pytest.mark.parametrize("storage", ["local-path", "longhorn", "hcloud-volumes"])
def test_one_default_class_precedes_the_kit_and_survives_a_restart(tmp_path, storage):
    regions = [{"location": "fsn1", "name": name, **layout} for name, layout in LAYOUTS.items()]
    with project(tmp_path) as stack:
        stack.create(fqdn="s.example.org", storage=storage, gitops=GITOPS, regions=regions).up()
        for server in (CP1, f"{P}-pair-cp1", f"{P}-ha-cp1"):
            made = stack.sandbox.get(server, "storageclass", storage)["metadata"]["creationTimestamp"]
            kit = stack.sandbox.get(server, "kustomization", "bootstrap-kit", "-n", "flux-system")
            assert made <= kit["metadata"]["creationTimestamp"]
            stack.sandbox.restart_k3s(server)
            assert default_classes(stack.sandbox, server) == [storage]
            assert class_of_new_claim(stack.sandbox, server) == storage


@pytest.fixture
def stack(tmp_path):
    with project(tmp_path) as stack:
        s3 = stack.sandbox.s3()
        stack.create(
            fqdn="s.example.org",
            gitops=GITOPS,
            regions=[{"location": "fsn1", "workers": {"count": 1}}],
            objectStorage={
                "endpoint": s3.endpoint,
                "buckets": {"backups": {"versioning": True}, "media": {}},
                "users": {"shop": {"buckets": {"media": "readWrite"}}},
            },
            etcdSnapshots={"bucket": "backups"},
        )
        stack.set_secret("objectStorage.accessKey", s3.access_key)
        stack.set_secret("objectStorage.secretKey", "not-the-right-key")
        stack.pulumi("config", "set", "--secret", "hcloud:token", input="o" * 64)
        yield stack


def client(stack, *keys):
    s3 = stack.sandbox.s3()
    access_key, secret_key = keys or s3[1:]
    return Minio(
        s3.endpoint.removeprefix("http://"), access_key=access_key, secret_key=secret_key, secure=False
    )


def a_wrong_key_fails_before_any_server_is_made(stack):
    result = stack.pulumi("up", "--yes", "--skip-preview", check=False)
    assert result.returncode and "it does not accept the secretKey" in result.stdout
    assert stack.server_ids() == {}
    stack.set_secret("objectStorage.secretKey", stack.sandbox.s3().secret_key)


def a_missing_class_stops_the_boot_before_flux(stack):
    with stack.sandbox.inject(withhold_classes=["local-path"]):
        with stack.impatient(stage=3, boot=1):
            stack.fails()
        wait_for_stage(stack.sandbox, CP1, stage="storage", state="failed")
        with stack.impatient(boot=15):
            assert "stage storage failed: Waited 3 s for the StorageClass local-path" in stack.fails()
        assert stack.sandbox.get(CP1, "helmchart", "flux", "-n", "kube-system") == {}
    stack.up()


def a_deleted_bucket_comes_back(stack):
    client(stack).remove_bucket("backups")
    assert stack.preview()[0] == [("update", "sovereign/backups")]
    stack.up()


def a_user_reads_its_own_bucket_and_no_other(stack):
    assert client(stack).get_bucket_versioning("backups").status == "Enabled"
    data = stack.sandbox.get(CP1, "secret", "s3-shop", "-n", "flux-system")["data"]
    user = client(
        stack, *(base64.b64decode(data[k]).decode() for k in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    )
    user.put_object("media", "logo", io.BytesIO(b"png"), 3)
    assert [item.object_name for item in user.list_objects("media")] == ["logo"]
    with pytest.raises(S3Error, match="AccessDenied"):
        list(user.list_objects("backups"))
    stack.up("--expect-no-changes")


def a_new_class_becomes_the_default_and_the_old_one_stays(stack):
    affinity = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [W1]}]}
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "local-path",
        "local": {"path": "/data"},
        "claimRef": {"namespace": "shop", "name": "orders"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [affinity]}},
    }
    apply(
        stack.sandbox,
        CP1,
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec},
    )
    stack.set(storage="longhorn")
    assert "local-path stays in fsn1 for the claims left on it: shop/orders" in stack.up()
    stack.sandbox.restart_k3s(CP1)
    assert default_classes(stack.sandbox, CP1) == ["longhorn"]
    stack.set(storage="hcloud-volumes")
    stack.up()
    classes = {item["metadata"]["name"] for item in stack.sandbox.get(CP1, "storageclasses")["items"]}
    assert classes == {"local-path", "longhorn", "hcloud-volumes"}
    assert default_classes(stack.sandbox, CP1) == ["hcloud-volumes"]


def a_new_token_takes_a_plain_up_before_the_old_one_is_revoked(stack):
    stack.pulumi("config", "set", "--secret", "hcloud:token", input="n" * 64)
    with stack.sandbox.inject(revoked_tokens=["o" * 64]):
        assert "unauthorized" in stack.fails("refresh", "--preview-only")
    with stack.watching() as seen:
        stack.up()
    # The chart changes too, so that the driver restarts with the new token.
    changed = {
        (op["op"], op["type"].rpartition(":")[2]) for op in seen if op["type"].startswith(("kube", "hcloud"))
    }
    assert changed == {("update", "Secret"), ("update", "HelmChart")}
    stack.sandbox.inject(revoked_tokens=["o" * 64])
    stack.pulumi("refresh", "--yes", "--skip-preview", "--expect-no-changes")
    data = stack.sandbox.get(CP1, "secret", "sovereign-hcloud", "-n", "kube-system")["data"]
    assert base64.b64decode(data["token"]) == b"n" * 64


def a_node_with_the_only_copy_of_a_volume_needs_an_acknowledgement(stack):
    stack.set(regions=[{"location": "fsn1", "controlPlane": {"schedulable": True}}])
    with stack.watching() as seen:
        output = stack.fails()
    assert f"{W1} would be deleted with the last copy of shop/orders" in output and seen == []
    stack.run_printed(output)
    stack.up()
    assert set(stack.server_ids()) == {CP1}


def a_lost_control_plane_comes_back_only_from_a_snapshot(stack):
    stack.sandbox.kubectl(CP1, "create", "configmap", "precious")
    name = stack.sandbox.snapshot(CP1)
    client(stack).put_object("backups", f"s.example.org/fsn1/{name}", io.BytesIO(b"etcd"), 4)
    stack.set(gitops=GITOPS | {"substitute": {"SINCE": "the snapshot"}})
    stack.up()
    kubeconfig = stack.outputs()["kubeconfig"]
    stack.sandbox.delete(CP1)
    stack.run_printed(stack.fails(), "sovereign recover")
    assert "New servers could not join it" in stack.fails()
    assert name in json.dumps(json.loads(stack.sovereign("doctor", "--json").stdout))

    stack.set(regions=[{"location": "fsn1", "restore": {"snapshot": "mistyped"}}])
    output = stack.fails()
    assert "has no snapshot mistyped" in output and stack.server_ids() == {}
    stack.run_printed(output)
    stack.pulumi("up", "--yes")
    assert stack.sandbox.get(CP1, "configmap", "precious") and set(nodes(stack.sandbox, CP1)) == {CP1}
    assert stack.outputs()["kubeconfig"] == kubeconfig
    kit = stack.sandbox.get(CP1, "kustomization", "bootstrap-kit", "-n", "flux-system")
    assert kit["spec"]["postBuild"]["substitute"]["SINCE"] == "the snapshot"


def a_restore_never_fires_again(stack):
    stack.up("--expect-no-changes")
    stack.sandbox.delete(CP1)
    stack.run_printed(stack.fails(), "sovereign recover")
    assert "has been restored once" in stack.fails()
    assert stack.server_ids() == {}


def objects_survive_destroy(stack):
    stack.pulumi("destroy", "--yes", "--skip-preview", "--refresh")
    assert stack.sandbox.resources() == []
    assert [item.object_name for item in client(stack).list_objects("media")] == ["logo"]


def test_storage_buckets_and_a_restore(stack):
    a_wrong_key_fails_before_any_server_is_made(stack)
    a_missing_class_stops_the_boot_before_flux(stack)
    a_deleted_bucket_comes_back(stack)
    a_user_reads_its_own_bucket_and_no_other(stack)
    a_new_class_becomes_the_default_and_the_old_one_stays(stack)
    a_new_token_takes_a_plain_up_before_the_old_one_is_revoked(stack)
    a_node_with_the_only_copy_of_a_volume_needs_an_acknowledgement(stack)
    a_lost_control_plane_comes_back_only_from_a_snapshot(stack)
    a_restore_never_fires_again(stack)
    objects_survive_destroy(stack)

"""What the cluster itself makes in the cloud: Services' load balancers and autoscaled servers."""

from pathlib import Path

import pytest

from sovereign.plan import labels
from sovereign.sandbox.client import TOKEN, wait_for
from tests.journeys.harness import apply, nodes, project
from tests.journeys.support import outputs
from tests.support import KEY

pytestmark = pytest.mark.full
OLD, NEW = "v1.36.1+k3s1", "v1.36.4+k3s1"
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "web", "namespace": "default"},
    "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]},
}


def build(stack, prefix, pool, **settings):
    regions = [{"location": "fsn1", "pools": {"burst": pool}}]
    stack.create(fqdn=f"{prefix}.example.org", namePrefix=prefix, regions=regions, k3sVersion=OLD, **settings)
    stack.previewed_up()
    apply(stack.sandbox, f"{prefix}-cp1", SERVICE)
    wait_for(
        "a load balancer",
        lambda: stack.sandbox.get(f"{prefix}-cp1", "service", "web")["status"]["loadBalancer"],
    )


def scaled(stack, prefix, count):
    def joined():
        found = nodes(stack.sandbox, f"{prefix}-cp1")
        return len(found) == count + 1 and found

    return {name: node for name, node in wait_for("the nodes", joined).items() if "burst" in name}


def everything(stack):
    return {(each["kind"], each["id"]) for each in stack.sandbox.resources()}


def test_destroy_leaves_no_bill_although_the_cluster_is_dead(tmp_path):
    with project(tmp_path) as stack:
        sandbox, neighbour = stack.sandbox, stack.sibling("neighbour")
        build(neighbour, "n", {"autoscale": {"min": 1, "max": 1}})
        scaled(neighbour, "n", 1)
        theirs = everything(stack)

        build(stack, "t", {"autoscale": {"max": 3}})
        sandbox.scale("t-cp1", "burst", 2)
        names = scaled(stack, "t", 2).keys()
        with stack.watching() as changes:
            assert stack.preview()[0] == []
            stack.up()
        assert changes == []
        stack.sovereign("doctor", check=True)

        stack.set(k3sVersion=NEW, sshPublicKeys=[KEY])
        stack.previewed_up()
        sandbox.scale("t-cp1", "burst", 3)
        found = scaled(stack, "t", 3)
        assert names < found.keys()
        assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in found.values()} == {NEW}
        for name in found:
            assert KEY in Path(sandbox.servers()[name]["root"], "root/.ssh/authorized_keys").read_text()
        assert TOKEN not in stack.pulumi("stack", "export").stdout

        owner = outputs(stack, "Server")["t-cp1"]["labels"][labels.OWNER]
        volume = {"name": "pvc-db", "size": 10, "location": "fsn1", "labels": labels.of_volume(owner, "fsn1")}
        kept = ("Volume", sandbox.add_foreign("Volume", **volume))
        sandbox.power_off("t-cp1")
        output = stack.pulumi("destroy", "--yes", "--skip-preview").stdout
        assert "EUR 0.57 a month" in output and "pvc-db" in output
        assert everything(stack) == theirs | {kept}


def test_a_removed_pool_is_drained_and_a_retired_region_names_its_volumes(tmp_path):
    with project(tmp_path) as stack:
        sandbox = stack.sandbox
        build(stack, "t", {"autoscale": {"min": 2, "max": 3}, "publicAddress": False})
        scaled(stack, "t", 2)

        stack.set(regions=[{"location": "fsn1"}])
        stack.run_printed(stack.fails("preview"))
        assert stack.get("cloudController") and "then delete it" in stack.previewed_up()
        assert list(stack.server_ids()) == list(nodes(sandbox, "t-cp1")) == ["t-cp1"]
        assert stack.preview()[0] == []

        spec = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
        spec["csi"] = {"driver": "csi.hetzner.cloud", "volumeHandle": "1001"}
        apply(
            sandbox,
            "t-cp1",
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pvc-db"}, "spec": spec},
        )
        stack.set(regions=[{"location": "nbg1", "slot": 1}], retire=["fsn1"], cloudController=None)
        assert "pvc-db (id 1001, 10 GB)" in stack.previewed_up()
        assert [each["name"] for each in sandbox.resources("LoadBalancer")] == ["t-nbg1-lb"]

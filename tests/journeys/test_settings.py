"""Settings reach running nodes, also those that the last release built."""

import re
from pathlib import Path

import pytest
import yaml

from tests.journeys.frozen import frozen
from tests.journeys.harness import GITOPS, project

pytestmark = pytest.mark.full
KEYS = "root/.ssh/authorized_keys"
MIRROR = {"mirrors": {"docker.io": {"endpoints": ["https://mirror.example.org"]}}}
SNAPSHOTS = {"bucket": "backups", "schedule": "0 3 * * *"}


def restarts(changes):
    """Each Job's node, in order, and how often it restarted k3s."""
    return [(op["name"].rpartition("-org-")[2], op["restarts"]) for op in changes if op["op"] == "settings"]


def leftovers(sandbox, server):
    return sandbox.kubectl(server, "get", "jobs,secrets", "-A", "-l", "sovereign/settings", "-oname").split()


def test_a_released_stack_loses_a_key_and_gains_a_mirror_and_snapshots(tmp_path):
    with frozen(tmp_path, "mesh") as stack:
        ids, s3 = stack.server_ids(), stack.sandbox.s3()
        stayer, leaver = (key.rpartition(" ")[0] for key in stack.get("sshPublicKeys"))
        roots = {name: Path(server["root"]) for name, server in stack.sandbox.servers().items()}
        assert roots.keys() == ids.keys() and all(
            leaver in (root / KEYS).read_text() for root in roots.values()
        )
        storage = {"endpoint": s3.endpoint, "buckets": {"backups": {}}}
        stack.set(sshPublicKeys=[stayer], registries=MIRROR, objectStorage=storage, etcdSnapshots=SNAPSHOTS)
        stack.set_secret("objectStorage.accessKey", s3.access_key)
        stack.set_secret("objectStorage.secretKey", s3.secret_key)
        assert re.search(
            r"give w1 new settings \(.*registry mirrors.*SSH keys.*; k3s restarts", stack.preview()[1]
        )
        with stack.watching() as changes:
            stack.up()
        assert stack.server_ids() == ids
        assert [each for each in restarts(changes) if "hel1" not in each[0]] == [
            (name, 1) for name in ("cp1", "cp2", "cp3", "w1")
        ]
        for name, root in roots.items():
            assert (root / KEYS).read_text() == f"{stayer}\n"
            mirrors = yaml.safe_load((root / "etc/rancher/k3s/registries.yaml").read_text())["mirrors"]
            assert mirrors == {"docker.io": {"endpoint": ["https://mirror.example.org"]}}
            config = yaml.safe_load((root / "etc/rancher/k3s/config.yaml").read_text())
            assert config.get("etcd-snapshot-schedule-cron") == ("0 3 * * *" if "-cp" in name else None)
        assert leftovers(stack.sandbox, min(ids)) == []
        steps, warnings = stack.preview()
        assert steps == [] and "this update will" not in warnings


def test_a_fatal_flag_stops_at_the_first_node_and_a_node_that_is_down_follows_later(tmp_path):
    with project(tmp_path) as stack:
        regions = [{"location": "fsn1", "workers": {"count": 2}}]
        stack.create(fqdn="t.example.org", gitops=GITOPS, regions=regions).up()
        cp1, w1, _ = sorted(stack.server_ids())
        stack.set(k3s={"all": {"kubelet-arg": ["no-such-flag=1"]}})
        with stack.sandbox.inject(fatal_settings=["no-such-flag"]), stack.watching() as changes:
            output = stack.fails()
        assert "k3s rejects: no-such-flag" in output and "The node has its old files" in output
        assert restarts(changes) == [("cp1", 2)] and leftovers(stack.sandbox, cp1) == []

        stack.set(k3s={"all": {"kubelet-arg": ["max-pods=50"]}})
        stack.sandbox.power_off(w1)
        with stack.watching() as changes:
            assert f"keep their old settings: {w1}." in stack.up()
        assert restarts(changes) == [("cp1", 1), ("w2", 1)]

        stack.sandbox.power_on(w1)
        with stack.watching() as changes:
            stack.up()
        assert restarts(changes) == [("w1", 1)]

        canary = {"canary": {"k3s": {"kubelet-arg": ["max-pods=30"]}, "packages": ["htop"]}}
        stack.set(regions=[regions[0] | {"pools": {"canary": {}}}])
        stack.up()
        stack.set(regions=[regions[0] | {"pools": canary}])
        with stack.watching() as changes:
            stack.up()
        assert restarts(changes) == [("canary1", 1)]
        root = Path(stack.sandbox.servers()[cp1.replace("cp1", "canary1")]["root"])
        config = (root / "etc/rancher/k3s/config.yaml").read_text()
        assert "max-pods=30" in config and "max-pods=50" not in config

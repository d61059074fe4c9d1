"""A released cluster's Secrets are encrypted by `pulumi up`, which is killed at each stage."""

import json

import pytest

from sovereign.live.kube.nodes import ENCRYPTION
from tests.journeys.frozen import frozen
from tests.journeys.harness import nodes
from tests.journeys.support import in_etcd, kill_when, password, recover

pytestmark = pytest.mark.full

# Each run gets as far as the Job of this stage, and is killed while that waits.
KILLS = {
    "unpinned": ["enable@*cp1", "flag@*cp1", "rotate@*cp1", "reload@*cp1", "purge@*cp1"],
    "longhorn": [
        "enable@*cp1",
        "flag@*cp1",
        "flag@*cp3",
        "rotate@*cp1",
        "reload@*cp1",
        "reload@*cp3",
        "purge@*cp2",
    ],
}


def snapshot(sandbox, server):
    return (sandbox.dir / "snapshots" / sandbox.snapshot(server)).read_bytes()


def waits(sandbox, server, held):
    stage, _, node = held.partition("@*")
    found = sandbox.kubectl(server, "get", "configmaps", "-A", "-lsovereign/settings", "-ojson", check=False)
    bundles = (json.loads(each["data"]["bundle.json"]) for each in json.loads(found or "{}").get("items", ()))
    return any(each["stage"] == stage and each["name"].endswith(node) for each in bundles)


def drop_jobs(sandbox, server):
    """Otherwise the Job that the killed run left does its stage once the fault is lifted. Both must work."""
    sandbox.kubectl(server, "delete", "jobs,configmaps", "-nkube-system", "-lsovereign/settings")


@pytest.mark.parametrize("name", KILLS)
def test_the_next_update_finishes_an_encryption_that_was_killed_at_each_stage(tmp_path, name):
    with frozen(tmp_path, name) as stack:
        sandbox, ids = stack.sandbox, stack.server_ids()
        server = f"catalyst-{name}-example-org-cp1"
        value = password(sandbox, server)
        assert value in in_etcd(sandbox) and value in snapshot(sandbox, server)
        for held in KILLS[name]:
            with sandbox.inject(hold_encryption=[held]):
                assert kill_when(stack, f"the Job for {held}", lambda held=held: waits(sandbox, server, held))
                if name == "unpinned":
                    drop_jobs(sandbox, server)
            recover(stack)
        stack.up()
        assert value not in in_etcd(sandbox) and b"k8s:enc:aescbc" in in_etcd(sandbox)
        assert value not in snapshot(sandbox, server), "a snapshot also has etcd's history and its free pages"
        assert (password(sandbox, server), stack.server_ids()) == (value, ids)
        servers = (node["metadata"] for each, node in nodes(sandbox, server).items() if "-cp" in each)
        (mark,) = {each["annotations"][ENCRYPTION] for each in servers}
        assert mark.startswith("reencrypt_finished")
        steps, warnings = stack.preview()
        assert steps == [] and "this update will" not in warnings

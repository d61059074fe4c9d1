"""Edits that would lose data or evict pods are refused, and go through once the printed fix is applied."""

import pytest

from tests.journeys.harness import GITOPS, apply, nodes, project
from tests.journeys.support import in_etcd, password

pytestmark = pytest.mark.full

CP1, W1 = "t-cp1", "t-w1"


def secrets(length):
    return [{"name": "database", "namespace": "shop", "data": {"password": {"generate": length}}}]


def test_a_new_source_a_new_password_and_an_evicting_taint(tmp_path, monkeypatch):
    (temp := tmp_path / "temp").mkdir()
    with project(tmp_path) as stack:
        monkeypatch.setenv("TMPDIR", str(temp))
        sandbox, regions = stack.sandbox, [{"location": "fsn1", "workers": {}}]
        stack.create(
            fqdn="t.example.org", namePrefix="t", gitops=GITOPS, regions=regions, secrets=secrets(32)
        ).up()
        old = password(sandbox, CP1)
        assert old not in in_etcd(sandbox), "a new cluster encrypts from its first start"
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "orders"}}
        apply(sandbox, CP1, claim | {"spec": spec})

        regions[0]["workers"] = {"taints": ["a=b:NoExecute"]}
        stack.set(gitops=GITOPS | {"path": "./typo"}, secrets=secrets(40), regions=regions)
        for words in ("nowhere to run", "generate changes from 32 to 40", "default/orders"):
            with stack.watching() as seen:
                output = stack.fails()
            assert words in output and password(sandbox, CP1) == old
            # By the last refusal, the new password has been confirmed.
            assert [op for op in seen if "orders" not in words or "random" not in op["type"]] == []
            stack.run_printed(output)

        story = stack.previewed_up()
        assert all(words in story for words in ("drain w1, then taint it", "on cp1, remove the taint"))
        assert len(password(sandbox, CP1)) == 40
        assert {name: node["spec"].get("taints") for name, node in nodes(sandbox, CP1).items()} == {
            CP1: None,
            W1: [{"key": "a", "value": "b", "effect": "NoExecute"}],
        }
        # Only the real kubernetes provider makes such copies.
        assert [
            file for file in temp.rglob("*") if file.is_file() and b"client-key-data" in file.read_bytes()
        ] == []

"""Nodes leave and are rebuilt, and updates that stop halfway are reverted."""

import pytest

from tests.journeys.harness import GITOPS, nodes, project

pytestmark = pytest.mark.full

P = "catalyst-r-example-org"
CP1, CP2, CP3, CP4, CP5 = (f"{P}-cp{number}" for number in range(1, 6))
W1, W2, W3 = (f"{P}-w{number}" for number in range(1, 4))
OLD, NEW = "v1.35.5+k3s1", "v1.36.4+k3s1"
# An update of this alone runs the program, and Pulumi then deletes nothing.
NO_DELETES = ("--target", f"**::{P}-founded")


def resize(stack, servers, workers):
    pool = {"count": workers, "maxUnavailable": 2}
    stack.set(regions=[{"location": "fsn1", "controlPlane": {"count": servers}, "workers": pool}])


def assert_whole(stack, count):
    servers, found = stack.sandbox.servers(), nodes(stack.sandbox, CP1)
    assert len(servers) == count and servers.keys() == found.keys()
    assert all(server["on"] and server["joined"] for server in servers.values())
    assert not any(node["spec"].get("unschedulable") for node in found.values())


def rebuilt(stack, before):
    return {name for name, id in stack.server_ids().items() if before[name] != id}


def test_rebuilds_take_one_run_and_a_reverted_removal_converges(tmp_path, monkeypatch):
    with project(tmp_path) as stack:
        stack.create(fqdn="r.example.org", gitops=GITOPS, k3sVersion=OLD)
        resize(stack, 3, 3)
        stack.previewed_up()

        stack.set(k3sVersion=NEW)
        resize(stack, 5, 3)
        # kured has this timeout too, and the targeted update below could not give it a new one.
        with stack.impatient(drain=2):
            stack.previewed_up()
        assert_whole(stack, 8)

        before = stack.server_ids()
        resize(stack, 3, 2)
        with stack.sandbox.inject(ignore_shutdown=[W3]), stack.impatient(drain=2):
            stack.up(*NO_DELETES)
        assert {name for name, server in stack.sandbox.servers().items() if not server["on"]} == {
            CP4,
            CP5,
            W3,
        }
        assert set(nodes(stack.sandbox, CP1)) == {CP1, CP2, CP3, W1, W2}
        resize(stack, 5, 3)
        stack.sandbox.kubectl(CP1, "delete", "node", W2)
        story = stack.previewed_up()
        assert all(line in story for line in ("switch w3 on again", "rebuild cp4", "restart w2"))
        assert rebuilt(stack, before) == {CP4, CP5}
        assert_whole(stack, 8)

        before = stack.server_ids()
        with monkeypatch.context() as patch, stack.watching() as seen:
            patch.setenv("SOVEREIGN_REPLACE", f"{W1} {W2} {W3} {CP1} {CP2}")
            assert "3. drain w1, w2, then rebuild them" in stack.previewed_up()
        order = [(op["op"], op["name"]) for op in seen if op["type"].endswith(":Server")]
        assert order[:4] == [(op, name) for name in (CP1, CP2) for op in ("delete", "create")]
        # The sandbox removes a member a moment after its Node, so that has no fixed place in the order.
        assert [op["op"] for op in seen if op["type"] == "Etcd"] == ["leave", "leave"]
        assert rebuilt(stack, before) == {CP1, CP2, W1, W2, W3}
        assert_whole(stack, 8)
        assert stack.preview()[0] == []

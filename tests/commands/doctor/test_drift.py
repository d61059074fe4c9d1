"""What was changed outside Pulumi."""

from dataclasses import replace

from tests.commands.doctor import healthy

KIND = "hcloud:index/server:Server"
STATE = {"resources": [{"type": KIND, "urn": f"urn:a::b::{KIND}::w1", "id": "7", "inputs": {}}]}


def found(seen):
    checked = healthy.judge(replace(seen, deployment=STATE))
    return {f.check: (f.status, f.message) for f in checked if f.check in ("resources", "objects")}


def test_a_deleted_server_and_a_deleted_secret_are_failures(seen):
    results = found(replace(healthy.with_servers(seen, []), changed_objects=["Secret shop/db was deleted"]))
    assert {status for status, _ in results.values()} == {"failure"}
    assert "Server/w1 was deleted" in results["resources"][1] and "shop/db" in results["objects"][1]


def test_what_could_not_be_compared_is_never_fine(seen):
    results = found(replace(seen, project="Hetzner did not answer.", cluster="No answer."))
    assert [status for status, _ in results.values()] == ["not run", "unknown"]
    assert found(replace(seen, state=None, cluster="It is not built.")) == {}

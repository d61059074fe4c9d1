"""Hetzner, or its provider, fails halfway."""

import socket

import pytest

from sovereign.sandbox.client import TOKEN
from tests.journeys.harness import GITOPS, nodes, project

pytestmark = pytest.mark.full

CP1, W1 = "catalyst-h-example-org-cp1", "catalyst-h-example-org-w1"
UP = ("up", "--yes", "--skip-preview")


@pytest.fixture
def stack(tmp_path):
    with project(tmp_path) as stack:
        yield stack.create(fqdn="h.example.org", gitops=GITOPS, regions=[{"location": "fsn1"}])


def statuses(stack):
    return {server["name"]: server["outputs"]["status"] for server in stack.sandbox.resources("Server")}


@pytest.mark.parametrize(("server", "pool"), [(CP1, "controlPlane"), (W1, "workers")], ids=["lone", "worker"])
def test_a_server_is_on_again_after_a_refused_resize(stack, server, pool):
    region = {"location": "fsn1", "controlPlane": {"count": 1}, "workers": {"count": int(server == W1)}}
    stack.set(regions=[region])
    stack.up()
    stack.set(regions=[region | {pool: {"count": 1, "size": "cpx42"}}])
    with stack.sandbox.inject(refuse_servers=[server]):
        assert "resource_unavailable" in stack.fails()
    stack.set(regions=[region])
    with stack.impatient(probe=3):
        result = stack.pulumi(*UP, check=False)
    assert (result.returncode, set(statuses(stack).values())) == (0, {"running"}), result.stdout
    assert not nodes(stack.sandbox, CP1)[server]["spec"].get("unschedulable")


def test_a_server_whose_network_was_not_attached_joins_at_the_next_up(stack):
    stack.set(regions=[{"location": "fsn1", "workers": {"count": 1}}])
    with stack.sandbox.inject(fail_actions=[f"attach_to_network@{W1}"]):
        assert "action_failed" in stack.fails()
    with stack.impatient(nodes=10):
        result = stack.pulumi(*UP, check=False)
    assert result.returncode == 0, result.stdout
    assert set(nodes(stack.sandbox, CP1)) == {CP1, W1}
    assert stack.preview()[0] == []


def test_a_revoked_token_is_named_with_its_fix(stack):
    with stack.sandbox.inject(revoked_tokens=[TOKEN]):
        output = stack.fails("preview")
    assert "pulumi config set --stack test --secret hcloud:token" in output


def test_an_update_works_after_a_refresh_that_hetzner_refused(stack):
    stack.up()
    with stack.sandbox.inject(revoked_tokens=[TOKEN]):
        assert "unauthorized" in stack.fails("refresh", "--yes", "--skip-preview")
    result = stack.pulumi(*UP, check=False)
    assert result.returncode == 0, result.stdout
    assert stack.preview()[0] == []


def test_a_stack_with_an_endpoint_of_its_own_reaches_only_the_sandbox(stack):
    with socket.create_server(("127.0.0.1", 0)) as other:
        for key in ("hcloud:endpoint", "hcloud:endpointHetzner"):
            stack.pulumi("config", "set", key, f"http://127.0.0.1:{other.getsockname()[1]}/v1")
        stack.pulumi(*UP, timeout=200)
        assert statuses(stack) == {CP1: "running"}
        stack.pulumi("destroy", "--yes", "--skip-preview", timeout=200)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_a_sandbox_whose_cluster_is_down_starts_and_runs_commands(stack):
    stack.set(regions=[{"location": "fsn1", "controlPlane": {"count": 3}}])
    stack.up()
    for name in (CP1, CP1.replace("cp1", "cp2")):
        stack.sandbox.power_off(name)
    stack.sandbox.stop()
    stack.sandbox.start()
    command = ("sovereign", "sandbox", "run", "--dir", stack.sandbox.dir, "--", "echo", "ran")
    assert stack.sandbox.run(*command, check=True, timeout=60).stdout == "ran\n"
    stack.sandbox.power_on(CP1)
    assert len(nodes(stack.sandbox, CP1)) == 3


def test_an_update_that_goes_on_after_errors_ends_with_their_cause(stack):
    stack.set(regions=[{"location": "fsn1", "workers": {"count": 1}}])
    with stack.sandbox.inject(refuse_servers=[W1]):
        output = stack.fails(*UP, "--continue-on-error")
    assert "resource_unavailable" in output and "If it shows an error for them" in output
    stack.up()
    stack.sandbox.delete(W1)
    assert f"Server/{W1}=stale" in stack.fails(*UP, "--continue-on-error")

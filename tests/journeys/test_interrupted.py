"""`pulumi up` is killed at several points of one build."""

import pytest

from tests.journeys import sweep
from tests.journeys.harness import GITOPS, nodes, project
from tests.journeys.support import kill_when, recover

pytestmark = pytest.mark.full

P = "catalyst-k-example-org"
SETTINGS = {
    "fqdn": "k.example.org",
    "gitops": GITOPS,
    "regions": [{"location": "fsn1", "workers": {"count": 2}}],
}


def test_a_killed_up_is_finished_with_no_duplicate_and_no_orphan(tmp_path):
    with project(tmp_path) as stack:
        sandbox = stack.create(**SETTINGS).sandbox
        assert kill_when(stack, "the network", lambda: sandbox.resources("Network"))
        recover(stack)

        with sandbox.inject(create_seconds=30):
            assert kill_when(stack, "a server", lambda: sandbox.resources("Server"))
        assert recover(stack), "a server was made that the state does not know"
        made = stack.server_ids()

        with sandbox.inject(hold_charts=["flux"]):
            assert kill_when(
                stack, "the record", lambda: f"{P}-founded" in [r["name"] for r in sandbox.resources()]
            )
        recover(stack)

        stack.up()
        assert made.items() <= stack.server_ids().items()
        assert (
            set(nodes(sandbox, f"{P}-cp1")) == set(stack.server_ids()) == {f"{P}-cp1", f"{P}-w1", f"{P}-w2"}
        )
        assert stack.preview()[0] == []
        stack.pulumi("destroy", "--yes", "--skip-preview")
        assert sandbox.resources() == []


def test_a_region_that_has_no_server_yet_can_move_and_a_tofu_deployment_is_not_touched(tmp_path):
    with project(tmp_path) as stack:
        stack.create(**SETTINGS)
        stack.sandbox.add_foreign("Network", name=f"{P}-net", ipRange="10.0.0.0/16")
        assert f"already has {P}-net, made by something else" in stack.fails()
        stack.sandbox.delete(f"{P}-net", "Network")

        with stack.sandbox.inject(sold_out=["cpx32@fsn1"]):
            assert "Hetzner has no cpx32 available in fsn1" in stack.fails("preview")
        with stack.sandbox.inject(refuse_servers=["*"]):
            assert stack.pulumi("up", "--yes", "--skip-preview", check=False).returncode
        stack.set(regions=[{"location": "nbg1"}])
        stack.run_printed(stack.fails("preview"))
        stack.up()
        assert {r["inputs"].get("location", "nbg1") for r in stack.sandbox.resources()} == {"nbg1"}


def test_a_resize_is_reverted_and_a_removal_is_kept_after_a_kill(tmp_path):
    """Two cases of `make kill-sweep`."""
    with project(tmp_path) as stack:
        before, after = sweep.EDITS["resize"]
        expected = sweep.reach(sweep.found(stack), before)
        assert sweep.kill_after(stack, after, 3).endswith("/change_type")
        sweep.resume(stack, before, expected)

        sweep.reach(stack, sweep.EDITS["removal"][0])
        assert sweep.kill_after(stack, before, 3).startswith("DELETE")
        assert sweep.resume(stack, before, expected)

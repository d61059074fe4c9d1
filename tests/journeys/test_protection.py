"""`deletionProtection: exceptWorkers`, and the drain of a node whose pods cannot all move."""

import pytest

from sovereign.render.kube import make
from tests.journeys.harness import apply, nodes, project
from tests.journeys.support import outputs

pytestmark = pytest.mark.full


def workers(count):
    return [{"location": "fsn1", "workers": {"count": count}}]


def test_one_update_removes_a_worker_and_destroy_deletes_nothing(tmp_path):
    with project(tmp_path) as stack:
        protection = {"deletionProtection": "exceptWorkers"}
        stack.create(fqdn="t.example.org", namePrefix="t", regions=workers(2), **protection).up()
        containers = [{"name": "app", "image": "app"}]
        bare = make("v1", "Pod", "default", "bare", spec={"nodeName": "t-w2", "containers": containers})
        strict = make("policy/v1", "PodDisruptionBudget", "default", "strict", spec={"selector": {}})
        apply(stack.sandbox, "t-cp1", bare, strict)

        stack.set(regions=workers(1))
        refusal = stack.fails()
        assert "would delete default/bare" in refusal
        assert not nodes(stack.sandbox, "t-cp1")["t-w2"]["spec"].get("unschedulable")
        stack.run_printed(refusal)
        warnings = stack.preview()[1]
        assert "default/strict allows no eviction" in warnings and "default/bare for good" in warnings
        stack.sandbox.kubectl("t-cp1", "delete", "poddisruptionbudget", "strict")
        stack.up()
        protected = {name: each["deleteProtection"] for name, each in outputs(stack, "Server").items()}
        assert protected == {"t-cp1": True, "t-w1": False}

        with stack.watching() as seen:
            assert "set-deletionProtection-to-false" in stack.fails("destroy", "--yes", "--skip-preview")
        assert seen == []
        # The protection comes off even though the run fails.
        stack.sandbox.power_off("t-cp1")
        stack.set(deletionProtection=False)
        with stack.impatient(probe=2):
            assert "unreachable" in stack.fails()
        stack.pulumi("destroy", "--yes", "--skip-preview")
        assert stack.sandbox.resources() == []

import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube import upgrade
from sovereign.live.kube.client import ApiError
from sovereign.plan import labels
from sovereign.render.addons.upgrade import NAMESPACE, WANTED
from sovereign.render.inputs import ClusterHistory
from sovereign.render.kube import make
from tests.live.kube.fake import Fake, node, run
from tests.render.support import render
from tests.review.world import OLD, PIN, P, plan_of, stack

REGION = plan_of(stack({"location": "fsn1", "workers": {"count": 2}})).primary
BEGUN = {"labels": {WANTED: labels.encode(PIN)}}


def cluster_with(first):
    return Fake(node(f"{P}-cp1", release=PIN), first, node(f"{P}-w2", release=OLD))


@pytest.mark.parametrize(
    ("state", "reason"), [({"ready": False}, "it is not Ready"), ({"unschedulable": True}, "still cordoned")]
)
def test_an_upgrade_is_done_only_when_the_node_is_back_in_service(state, reason):
    cluster = cluster_with(node(f"{P}-w1", release=PIN, metadata=BEGUN, **state))
    with pytest.raises(SovereignError, match=f"{P}-w1 to reach .*{reason}"):
        run(upgrade.run(cluster, REGION, f"{P}-w1"))


def test_a_finished_upgrade_leaves_no_label():
    cluster = cluster_with(node(f"{P}-w1")).at(30, node(f"{P}-w2", release=PIN, metadata=BEGUN))
    run(upgrade.run(cluster, REGION, f"{P}-w2"))
    assert cluster.named(f"{P}-w2")["metadata"]["labels"] == {}


def test_an_upgrade_that_is_called_off_leaves_no_label_and_no_cordon():
    cluster = cluster_with(node(f"{P}-w1", metadata=BEGUN, unschedulable=True))
    run(upgrade.cancel(cluster, f"{P}-w1"))
    body = cluster.named(f"{P}-w1")
    assert (body["metadata"]["labels"], body["spec"]) == ({}, {})


class Failing(Fake):
    """A cluster whose upgrade job fails after a while. With no log, the node does not answer."""

    def __init__(self, log, reason="BackoffLimitExceeded"):
        super().__init__(node(f"{P}-w1", release=OLD))
        self.log = log
        status = {"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}
        pods = (make("v1", "Pod", NAMESPACE, name) for name in ("first", "second"))
        self.at(30, make("batch/v1", "Job", NAMESPACE, "apply", status=status), *pods)

    async def request(self, method, path, *rest, **query):
        if not path.endswith("/log"):
            return await super().request(method, path, *rest, **query)
        if self.log is None:
            raise ApiError("no route to the node", 500)
        return self.log


DATES = "Error: Current build date 2026-09-30T08:00:00Z is more recent than 2026-08-27T08:00:00Z"


@pytest.mark.parametrize(
    ("cluster", "causes"),
    [
        (
            Failing(f"+ echo '{DATES}'\n{DATES}\n+ exit 1\n"),
            [DATES, "Choose a release that was built in the same month as the running one, or later."],
        ),
        (Failing("[INFO] Comparing\n[ERROR] No k3s\n"), ["[ERROR] No k3s"]),
        (Failing(None), []),
        (
            Failing("", "DeadlineExceeded"),
            ["It ran out of time. If the node is only slow, raise sovereign:timeouts.upgrade."],
        ),
    ],
    ids=["built earlier", "another error", "no log", "deadline"],
)
def test_a_failed_upgrade_names_its_cause(cluster, causes):
    with pytest.raises(SovereignError, match=r"^The upgrade of .*-w1 failed") as error:
        run(upgrade.run(cluster, REGION, f"{P}-w1"))
    assert str(error.value).split("\n  ")[1:-1] == causes


def test_the_jobs_may_run_for_as_long_as_the_upgrade_is_waited_for():
    plans = render(history=ClusterHistory(upgrading=True), timeouts={"upgrade": 2400}).all("Plan")
    assert [plan["spec"]["jobActiveDeadlineSecs"] for plan in plans.values()] == [2400, 2400]

import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube import drain
from tests.live.kube.fake import Fake, node, pod, run

REPLICAS = {"longhorn.io/component": "instance-manager"}


@pytest.mark.parametrize("discard", [False, True])
def test_it_evicts_only_the_pods_that_can_move(discard):
    cluster = Fake(
        node("w1"),
        pod("web", ownerReferences=[{"kind": "ReplicaSet"}]),
        pod("bare"),
        pod("replicas", labels=REPLICAS),
        pod("agent", ownerReferences=[{"kind": "DaemonSet"}]),
        pod("static", ownerReferences=[{"kind": "Node"}]),
        pod("done", phase="Succeeded"),
        pod("elsewhere", on="w2"),
    )
    run(drain.drain(cluster, "w1", 60, "Fix", discard_volumes=discard))
    evicted = ["web", "bare"] if discard else ["web", "bare", "replicas"]
    assert cluster.writes == [("POST", name) for name in evicted]


def test_a_budget_or_a_pod_that_never_ends_fails_it_by_name():
    cluster = Fake(node("w1"), pod("db"), pod("stuck", deletionTimestamp="then"))
    cluster.budgeted.add("db")
    with pytest.raises(
        SovereignError, match="app/db is held by its disruption budget; app/stuck has not ended"
    ):
        run(drain.drain(cluster, "w1", 60, "Fix"))
    assert cluster.writes == []

import pytest

from sovereign.config.models import StackSettings
from sovereign.errors import Source, SovereignError
from sovereign.live.kube import drain
from tests.live.kube.fake import OWNED, Fake, node, pod, run

REPLICAS = {"longhorn.io/component": "instance-manager"}


def drained(cluster, **settings):
    run(drain.drain(cluster, "w1", StackSettings.model_validate(settings), Source()))


@pytest.mark.parametrize("discard", [[], ["w1"]])
def test_it_evicts_only_the_pods_that_can_move(discard):
    cluster = Fake(
        node("w1"),
        pod("web", **OWNED),
        pod("replicas", labels=REPLICAS, **OWNED),
        pod("agent", ownerReferences=[{"kind": "DaemonSet"}]),
        pod("static", ownerReferences=[{"kind": "Node"}]),
        pod("done", phase="Succeeded"),
        pod("elsewhere", on="w2"),
    )
    drained(cluster, discardVolumesOn=discard)
    assert cluster.writes == [("POST", name) for name in (["web"] if discard else ["web", "replicas"])]


def test_a_pod_with_no_controller_stops_it_before_any_eviction_until_that_is_allowed():
    cluster = Fake(node("w1"), pod("web", **OWNED), pod("bare"))
    with pytest.raises(SovereignError, match=r"(?s)would delete app/bare.*discardPodsOn\[0\]' w1"):
        drained(cluster)
    assert cluster.writes == []
    drained(cluster, discardPodsOn=["w1"])
    assert cluster.writes == [("POST", "web"), ("POST", "bare")]


def test_a_budget_or_a_pod_that_never_ends_fails_it_by_name():
    cluster = Fake(node("w1"), pod("db", **OWNED), pod("stuck", deletionTimestamp="then"))
    cluster.budgeted.add("db")
    with pytest.raises(
        SovereignError, match="app/db is held by its disruption budget; app/stuck has not ended"
    ):
        drained(cluster)
    assert cluster.writes == []

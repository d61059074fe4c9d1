import pytest

from sovereign.render.kube import make
from sovereign.update import steps as do
from tests.live.kube.fake import Fake, actions, run
from tests.render.support import plan_of

HA = {"controlPlane": {"count": 3}}
BY_K3S = {"objectset.rio.cattle.io/hash": "abc"}


def coredns(replicas=1, labels=BY_K3S):
    fields = {"metadata": {"labels": labels}, "spec": {"replicas": replicas}}
    return make("apps/v1", "Deployment", "kube-system", "coredns", **fields)


def synced(shape, *bodies):
    cluster = Fake(*bodies)
    run(actions(cluster, plan_of({"location": "fsn1", **shape}).primary).take(do.Sync()))
    return cluster


@pytest.mark.parametrize(
    ("shape", "replicas"),
    [
        (HA, 2),
        ({"workers": {"count": 1}}, 2),
        ({}, 1),
        ({"pools": {"db": {"count": 2, "taints": ["dedicated=db:NoSchedule"]}}}, 1),
    ],
)
def test_coredns_gets_a_second_pod_where_a_second_node_can_run_it(shape, replicas):
    assert synced(shape, coredns()).named("coredns")["spec"] == {"replicas": replicas}


@pytest.mark.parametrize(
    "bodies",
    [[coredns(2)], [coredns(5)], [coredns(0)], [coredns(labels={})], []],
    ids=["done", "scaled up", "switched off", "a kit's own", "disabled"],
)
def test_any_other_coredns_is_left_alone(bodies):
    assert synced(HA, *bodies).writes == []

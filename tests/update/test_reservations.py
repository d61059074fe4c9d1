"""A node gets its reservations without the kubelet stopping a pod."""

import pytest

from sovereign.live.kube import load
from sovereign.observed.cluster import Load
from sovereign.render import topics
from tests.live.kube.fake import merged, node, pod
from tests.review.stacks import BIG, SOLO
from tests.review.world import P, applied, built_with, digests, edited
from tests.update.support import spelled, with_settings


def unreserved(data, name, cpu=0, memory=0):
    world = built_with(data)
    return world.node(
        name,
        labels=world.nodes[f"{P}-{name}"].labels | {topics.K3S: "old"},
        load=Load(2000, 4096, cpu, memory),
    )


@pytest.mark.parametrize(
    ("requests", "drained"), [((1900, 3384), False), ((1901, 0), True), ((0, 3385), True)]
)
def test_a_node_whose_pods_would_no_longer_fit_is_drained_first(requests, drained):
    around = "wait_healthy w2; wait_replicas w1; cordon w1; drain w1; {}; uncordon w1" if drained else "{}"
    assert spelled(with_settings(unreserved(BIG, "w1", *requests), BIG)) == around.format("settings w1")


def test_a_lone_node_that_is_too_full_is_refused_until_the_operator_chooses():
    def refusals(data):
        return unreserved(SOLO, "cp1", memory=3000).review(data, digests=digests(data)).refusals

    (refusal,) = refusals(SOLO)
    assert "would no longer fit" in refusal.cause
    assert (
        refusals(applied(SOLO, refusal.edits)) == refusals(edited(SOLO, {"regions.0.workers.count": 1})) == ()
    )


def test_requests_are_counted_as_the_kubelet_counts_them():
    def asking(cpu, memory, **more):
        return {"resources": {"requests": {"cpu": cpu, "memory": memory}}, **more}

    size = {"cpu": "2", "memory": "4194304Ki"}
    bare = merged(node("w1"), {"status": {"capacity": size, "allocatable": size}})
    reserving = merged(node("w2"), {"status": {"capacity": size, "allocatable": {"memory": "3Gi"}}})
    spec = {
        "containers": [asking("250m", "100Mi"), asking("0.25", "100Mi"), {}],
        "initContainers": [asking("0", "1Gi"), asking("100m", "24Mi", restartPolicy="Always")],
    }
    pods = [merged(pod(phase, phase=phase), {"spec": spec}) for phase in ("Running", "Succeeded")]
    assert load.of_nodes([bare, reserving], pods) == {"w1": Load(2000, 4096, 600, 1048)}

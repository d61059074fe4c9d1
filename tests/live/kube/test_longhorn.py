import pytest

from sovereign.errors import SovereignError
from sovereign.render.kube import make
from sovereign.update import steps as do
from tests.live.kube.fake import Fake, actions, node, pod, run
from tests.review.world import P, plan_of, stack

REGION = plan_of(stack({"location": "fsn1", "workers": {"count": 2}}, storage="longhorn")).primary
W1, W2 = REGION.workers


def longhorn(kind, name, **fields):
    return make("longhorn.io/v1beta2", kind, "longhorn-system", name, **fields)


def cluster_with(*bodies):
    return Fake(*(node(server.name) for server in REGION.servers), pod("web", on=W1.name), *bodies)


def test_a_removed_nodes_replicas_and_disk_are_forgotten_and_no_others():
    replicas = (longhorn("Replica", f"on-{w.number}", spec={"nodeID": w.name}) for w in (W1, W2))
    cluster = cluster_with(*replicas, longhorn("Node", W1.name, spec={"allowScheduling": True}))
    run(actions(cluster, REGION).take(do.Forget([W1.name])))
    assert cluster.writes == [
        ("DELETE", W1.name),
        ("PATCH", W1.name),
        ("DELETE", "on-1"),
        ("DELETE", W1.name),
    ]


@pytest.mark.parametrize("replicas", [3, 4])
def test_no_node_is_taken_out_while_a_volume_can_still_regain_a_replica(replicas):
    volume = longhorn("Volume", "db", spec={"numberOfReplicas": replicas}, status={"robustness": "degraded"})
    cluster = cluster_with(volume)
    waiting = actions(cluster, REGION).take(do.WaitReplicas([W1.name]))
    if replicas <= len(REGION.servers):
        with pytest.raises(SovereignError, match=f"before changing {P}-w1: still degraded: db"):
            run(waiting)
    else:
        assert run(waiting) is None

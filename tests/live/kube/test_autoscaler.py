import asyncio

import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube import autoscaler
from sovereign.plan import labels
from sovereign.render.addons.autoscaler import CHART, DEPLOYMENT
from sovereign.render.kube import make
from tests.live.kube.fake import Fake, node, pinned, pod, run, volume


@pytest.mark.parametrize("replicas", [0, 1])
def test_only_an_autoscaler_that_we_stopped_is_started_again(replicas):
    cluster = Fake(make(*DEPLOYMENT, spec={"replicas": replicas}))
    run(autoscaler.stop(cluster))
    assert cluster.named(CHART)["spec"]["replicas"] == 0
    run(autoscaler.resume(cluster))
    assert cluster.named(CHART)["spec"]["replicas"] == replicas


@pytest.mark.parametrize("seconds", [1, 1000], ids=["fails", "hangs"])
def test_work_on_a_node_is_dropped_only_if_the_node_has_gone(seconds):
    async def work(cluster, leaves):
        if leaves:
            cluster.objects.clear()
        await asyncio.sleep(seconds)
        raise SovereignError("it did not work")

    async def timed(cluster, leaves):
        await autoscaler.unless_gone(cluster, "a", work(cluster, leaves))
        return asyncio.get_running_loop().time()

    assert run(timed(Fake(node("a")), leaves=True)) <= autoscaler.WATCH_SECONDS
    with pytest.raises(SovereignError, match="did not work"):
        run(timed(Fake(node("a")), leaves=False))


def test_it_has_not_stopped_while_its_pod_runs():
    cluster = Fake(make(*DEPLOYMENT, spec={"replicas": 1}), pod("autoscaler", on="cp1"))
    with pytest.raises(SovereignError, match="its pod on cp1 has not ended"):
        run(autoscaler.stop(cluster))


@pytest.mark.parametrize("phase", ["Failed", "Succeeded"])
def test_a_pod_that_a_reboot_left_behind_does_not_count(phase):
    cluster = Fake(make(*DEPLOYMENT, spec={"replicas": 1}), pod("autoscaler", on="cp1", phase=phase))
    run(autoscaler.stop(cluster))
    assert cluster.named(CHART)["spec"]["replicas"] == 0


def test_a_node_with_the_only_copy_of_a_volume_is_kept_until_that_is_gone():
    def kept():
        run(autoscaler.protect_volumes(cluster))
        nodes = (cluster.named(name)["metadata"] for name in ("a", "b", "theirs", "w1"))
        return [each["name"] for each in nodes if autoscaler.NO_SCALE_DOWN in each.get("annotations", {})]

    group, theirs = (
        {"labels": {labels.NODE_GROUP: "burst"}},
        {"annotations": {autoscaler.NO_SCALE_DOWN: "true"}},
    )
    cluster = Fake(
        *(node(name, metadata=group) for name in "ab"),
        node("theirs", metadata=group | theirs),
        node("w1"),
        *(
            volume(on, "local-path", local={}, nodeAffinity=pinned("kubernetes.io/hostname", on))
            for on in ("a", "w1")
        ),
    )
    assert kept() == ["a", "theirs"]
    del cluster.objects["/api/v1/persistentvolumes/pv-a"]
    assert kept() == ["theirs"]

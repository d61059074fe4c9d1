"""The steps that switch servers on and off."""

import pytest

from sovereign.errors import SovereignError
from sovereign.plan import labels
from sovereign.update import steps as do
from tests.live.hetzner.bodies import server
from tests.live.kube.fake import Fake, actions, node, pod, run
from tests.review.world import HA, NEXT, P, plan_of, stack

REGION = plan_of(stack(HA)).primary
CP3, W1 = f"{P}-cp3", f"{P}-w1"


class Hetzner:
    def __init__(self, age=0):
        self.calls, self.seconds = [], age

    async def age(self, id):
        return self.seconds

    async def power_off(self, name, id, patience=None):
        self.calls.append("off")

    async def power_on(self, name, id):
        self.calls.append("on")

    async def list_of(self, path, label_selector):
        assert (path, label_selector) == ("/servers", f"{labels.OWNER}=prod,{labels.REGION}=fsn1")
        return self.listed

    async def delete(self, server):
        self.calls.append(server.name)


@pytest.mark.parametrize(("age", "calls"), [(0, []), (3600, ["off", "on"])])
def test_a_young_server_gets_time_to_join_before_it_is_restarted(age, calls):
    cluster, cloud = Fake(node(CP3)).at(200, node(W1)), Hetzner(age)
    run(actions(cluster, REGION, cloud).take(do.Rejoin([W1])))
    assert cloud.calls == calls


def latecomer(*, ready=True, **settings):
    """A server of a dropped node group, whose pod never ends, beside two servers that must stay."""
    data = stack({"location": "fsn1", "pools": {"burst": {"autoscale": {"max": 3}}}}, k3sVersion=NEXT)
    region, cloud = plan_of(data | settings).primary, Hetzner()
    found = [
        ("late", "old", "autoscaler"),
        ("kept", region.groups[0].name, "autoscaler"),
        ("x", "old", "other"),
    ]
    cloud.listed = [
        server(name, name, labels={labels.NODE_GROUP: group, labels.MANAGED_BY: manager})
        for name, group, manager in found
    ]
    cluster = Fake(node("late", ready=ready), pod("db", on="late", deletionTimestamp="now"))
    return actions(cluster, region, cloud), cloud


def test_a_server_that_was_made_during_the_run_is_drained_before_it_is_deleted():
    live, cloud = latecomer()
    with pytest.raises(SovereignError, match="late to drain"):
        run(live.take(do.DeleteLatecomers()))
    assert cloud.calls == [] and live.client.named("late")["spec"]["unschedulable"]


@pytest.mark.parametrize("given", [{"ready": False}, {"forceRemove": ["late"]}])
def test_a_latecomer_that_is_down_or_forced_goes_without_a_drain(given):
    live, cloud = latecomer(**given)
    run(live.take(do.DeleteLatecomers()))
    assert cloud.calls == ["late"]

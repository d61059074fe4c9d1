"""The steps that switch servers on and off."""

import pytest

from sovereign.errors import SovereignError
from sovereign.observed.region import Server
from sovereign.plan import labels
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

    async def servers(self, selector, stored):
        assert selector == f"{labels.OWNER}=prod,{labels.REGION}=fsn1"
        return self.listed

    async def delete(self, kind, name, id):
        self.calls.append(name)


def test_without_a_token_a_control_plane_server_is_not_left_running_to_rejoin_etcd():
    with pytest.raises(SovereignError, match="would join etcd again"):
        run(actions(Fake(node(CP3)), REGION).power_off([CP3]))


@pytest.mark.parametrize(("age", "calls"), [(0, []), (3600, ["off", "on"])])
def test_a_young_server_gets_time_to_join_before_it_is_restarted(age, calls):
    cluster, cloud = Fake(node(CP3)).at(200, node(W1)), Hetzner(age)
    run(actions(cluster, REGION, cloud).rejoin([W1]))
    assert cloud.calls == calls


def test_without_a_token_the_operator_is_told_what_to_do_by_hand():
    cluster = Fake(node(W1))
    run(actions(cluster, REGION).power_off([W1]))
    assert "switch it off in the console" in cluster.warnings[0].fix
    with pytest.raises(SovereignError, match="Switch it on in the Hetzner console"):
        run(actions(cluster, REGION).power_on([W1]))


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
        Server(
            "Server", name, name, {labels.NODE_GROUP: group}, size="", disk=0, public_ip="", manager=manager
        )
        for name, group, manager in found
    ]
    cluster = Fake(node("late", ready=ready), pod("db", on="late", deletionTimestamp="now"))
    live = actions(cluster, region, cloud)
    live.owner = "prod"
    return live, cloud


def test_a_server_that_was_made_during_the_run_is_drained_before_it_is_deleted():
    live, cloud = latecomer()
    with pytest.raises(SovereignError, match="late to drain"):
        run(live.delete_latecomers(()))
    assert cloud.calls == [] and live.client.named("late")["spec"]["unschedulable"]


@pytest.mark.parametrize("given", [{"ready": False}, {"forceRemove": ["late"]}])
def test_a_latecomer_that_is_down_or_forced_goes_without_a_drain(given):
    live, cloud = latecomer(**given)
    run(live.delete_latecomers(()))
    assert cloud.calls == ["late"]

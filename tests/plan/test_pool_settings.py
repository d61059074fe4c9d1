"""`k3s`, `image` and `packages` of one pool."""

import pytest

from sovereign.errors import ConfigError
from sovereign.render import host, k3s, topics
from sovereign.render.addons import autoscaler
from sovereign.render.inputs import stand_in
from tests.review.world import NEXT, edited, plan_of, stack

BASE = stack(
    {"location": "fsn1", "workers": {"count": 1}, "pools": {"db": {}}},
    k3s={"all": {"kubelet-arg": ["max-pods=110", "v=2"]}, "agent": {"debug": True}},
    packages=["htop"],
)


def with_pool(**settings):
    region = plan_of(edited(BASE, {"regions.0.pools.db": settings})).primary
    return region, {pool.name: pool for pool in region.pools}


@pytest.mark.parametrize(
    ("settings", "topic"),
    [
        ({"k3s": {"debug": False}}, topics.K3S),
        ({"image": "ubuntu-26.04"}, topics.IMAGE),
        ({"packages": ["nfs-common"]}, topics.PACKAGES),
    ],
)
def test_a_setting_is_due_on_that_pools_nodes_and_on_no_others(settings, topic):
    def digests(region, pools):
        return {
            (name, key, value)
            for name, pool in pools.items()
            for key, value in topics.digests(region, stand_in(region), pool).items()
        }

    changed = digests(*with_pool(**settings)) - digests(*with_pool())
    assert {name for name, _, _ in changed} == {"db"} and topic in {key for _, key, _ in changed}


def test_a_pools_values_go_over_the_sovereigns_and_its_lists_add_to_them():
    region, pools = with_pool(k3s={"debug": False, "kubelet-arg": ["max-pods=30"]}, packages=["zsh"])
    assert k3s.chosen(region, pools["db"]) == {"debug": False, "kubelet-arg": ["v=2", "max-pods=30"]}
    assert host.packages(region, pools["db"])[-2:] == ["htop", "zsh"]


@pytest.mark.parametrize("flag", ["token", "node-ip", "cluster-cidr"])
def test_a_flag_that_no_agent_may_have_is_refused_at_the_pool(flag):
    with pytest.raises(ConfigError) as refusal:
        with_pool(k3s={flag: "x"})
    assert [each.path for each in refusal.value.problems] == [("regions", 0, "pools", "db", "k3s", flag)]


def test_the_autoscaler_gets_the_image_of_each_pool():
    pools = {"new": {"autoscale": {"max": 2}, "image": "ubuntu-26.04"}, "old": {"autoscale": {"max": 2}}}
    region = plan_of(stack({"location": "fsn1", "pools": pools}, k3sVersion=NEXT)).primary
    groups = autoscaler.config(region, stand_in(region))["nodeConfigs"]
    assert [each.get("imagesForArch", {}).get("amd64") for each in groups.values()] == ["ubuntu-26.04", None]

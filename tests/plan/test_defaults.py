"""A setting that is left out follows the cluster's record."""

import pytest

from sovereign import pins
from sovereign.errors import ConfigError
from sovereign.plan import defaults, labels, loading
from tests.render.support import HA, MESH, plan_of

SOLO = {"location": "fsn1"}
ELASTIC = {"location": "fsn1", "pools": {"burst": {"autoscale": {"max": 3}}}}
# What commit 035dd0d recorded of these settings.
RELEASED = {labels.K3S: "v1.36.4_k3s1", labels.CILIUM: "1.20", labels.FIRST_STORAGE: "local-path"}


def choices(record, region=SOLO, **settings):
    plan = plan_of(region, **settings)
    return loading.following(plan, {} if record is None else {"fsn1": record}).primary.choices


def switches(found):
    return found.encrypt_pod_traffic, found.proxy_protocol, found.encrypted_from_birth


def test_a_new_cluster_gets_todays_defaults():
    found = choices(None)
    assert (found.k3s, found.cilium, found.flux) == (pins.K3S, pins.CILIUM, pins.FLUX_CHART)
    assert switches(found) == (True, True, True)


@pytest.mark.parametrize("record", [{}, RELEASED])
def test_a_cluster_of_the_release_keeps_its_switches_and_gets_ciliums_patch(record):
    assert switches(choices(record)) == (False, False, False)
    assert choices(record).cilium == pins.CILIUM != "1.20.2"


@pytest.mark.parametrize("region", [SOLO, HA, ELASTIC])
@pytest.mark.parametrize("first", [None, RELEASED])
def test_what_is_recorded_is_chosen_again(first, region):
    made = choices(first, region)
    assert choices(defaults.recorded(made), region) == made


def test_a_named_value_wins_and_stays_when_it_is_left_out_again():
    named = choices(
        RELEASED, encryptPodTraffic=True, loadBalancer={"proxyProtocol": True}, storage="longhorn"
    )
    assert (*switches(named), named.storage) == (True, True, False, "longhorn")
    assert choices(defaults.recorded(named)) == named


@pytest.mark.parametrize(
    ("has", "pin", "gets"),
    [
        ("v1.36.4+k3s1", "v1.36.10+k3s1", "v1.36.10+k3s1"),
        ("v1.36.4+k3s1", "v1.36.4+k3s2", "v1.36.4+k3s2"),
        ("v1.36.4+k3s1", "v1.37.0+k3s1", "v1.36.4+k3s1"),
        ("v1.36.10+k3s1", "v1.36.9+k3s1", "v1.36.10+k3s1"),
        ("v1.37.0+k3s1", "v1.36.9+k3s1", "v1.37.0+k3s1"),
    ],
    ids=["a patch", "a build", "no minor", "no earlier patch", "no earlier minor"],
)
def test_a_later_package_brings_only_its_patch(monkeypatch, has, pin, gets):
    monkeypatch.setattr(pins, "K3S", pin)
    assert (choices({labels.K3S: labels.encode(has)}).k3s, choices(None).k3s) == (gets, pin)


def test_later_pins_move_no_minor_release_of_a_cluster_without_a_record(monkeypatch):
    for name in ("CILIUM", "FLUX_CHART", "LONGHORN"):
        monkeypatch.setattr(pins, name, "9.0.0")
    found = choices(RELEASED)
    assert (found.cilium, found.flux, found.longhorn) == ("1.20.2", "2.18.3", "1.12.1")


def test_a_chart_that_flux_manages_gets_no_patch():
    assert choices(RELEASED, cilium={"helmRelease": {"name": "cilium"}}).cilium == "1.20.2"


def test_each_region_follows_its_own_record():
    plan = loading.following(plan_of(SOLO, {"location": "hel1"}), {"fsn1": RELEASED})
    assert [region.choices.proxy_protocol for region in plan.regions] == [False, True]


def test_another_ingress_that_was_given_the_proxy_header_keeps_it():
    record = defaults.recorded(choices(None, ingress="nodePorts", loadBalancer={"proxyProtocol": True}))
    assert choices(record, ingress="nodePorts").proxy_protocol


@pytest.mark.parametrize("record", [None, {labels.PROXY_PROTOCOL: "true", labels.INGRESS: "cilium"}])
def test_another_ingress_gets_no_proxy_header_unasked(record):
    assert not choices(record, ingress="nodePorts").proxy_protocol


def test_a_mesh_is_always_encrypted():
    assert choices(RELEASED, **MESH).encrypt_pod_traffic
    with pytest.raises(ConfigError, match="cannot be off"):
        choices(None, encryptPodTraffic=False, **MESH)


def test_ciliums_own_value_must_not_contradict_the_setting():
    with pytest.raises(ConfigError, match="contradicts"):
        choices(None, encryptPodTraffic=True, cilium={"values": {"encryption": {"enabled": False}}})


@pytest.mark.parametrize("record", [None, RELEASED])
def test_beside_an_autoscaled_pool_the_default_class_outlives_a_node(record):
    assert choices(record, ELASTIC).storage == "hcloud-volumes"
    assert choices({labels.STORAGE: "longhorn"}, ELASTIC).storage == "longhorn"


def test_a_running_control_plane_keeps_its_taint_or_its_lack_of_one():
    assert (choices(None).schedulable, choices(None, HA).schedulable) == (True, False)
    assert choices(defaults.recorded(choices(None)), HA).schedulable
    with pytest.raises(ConfigError, match="nowhere to run"):
        choices(defaults.recorded(choices(None, HA)))


def test_a_released_cluster_that_had_the_flag_was_encrypted_from_its_first_start():
    flag = {"k3s": {"server": {"secrets-encryption": True}}}
    with_flag = {labels.K3S_SHARED: labels.digest("secrets-encryption=true")}
    assert choices(with_flag, **flag).encrypted_from_birth and choices(with_flag).encrypted_from_birth
    assert not choices({labels.K3S_SHARED: labels.digest()}, **flag).encrypted_from_birth


@pytest.mark.parametrize(
    "flags", [{"secrets-encryption": False}, {"kube-apiserver-arg": ["encryption-provider-config=/etc/keys"]}]
)
def test_an_operator_may_turn_k3ss_encryption_off_or_bring_their_own(flags):
    assert not choices(None, k3s={"server": flags}).encrypted_from_birth

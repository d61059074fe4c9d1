import pytest

from sovereign import pins, plan
from sovereign.errors import ConfigError
from tests.plan.support import STACKS
from tests.render.support import MESH, plan_of

TWO = ({"location": "fsn1"}, {"location": "hel1"})


def refused(*regions, **settings):
    with pytest.raises(ConfigError) as error:
        plan_of(*regions, **settings)
    return [".".join(map(str, problem.path)) for problem in error.value.problems]


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"autoDirectNodeRoutes": True}, "autoDirectNodeRoutes"),
        ({"installNoConntrackIptablesRules": True}, "installNoConntrackIptablesRules"),
        ({"loadBalancer": {"mode": "hybrid"}}, "loadBalancer.mode"),
        ({"bpf": {"lbModeAnnotation": True}}, "bpf.lbModeAnnotation"),
    ],
)
def test_a_value_that_stops_the_agents_in_a_tunnel_is_refused(values, key):
    assert refused(cilium={"values": values}) == [f"cilium.values.{key}"]


@pytest.mark.parametrize("mode", ["snat", None])
def test_a_value_that_suits_the_tunnel_is_taken(mode):
    plan_of(cilium={"values": {"autoDirectNodeRoutes": False, "loadBalancer": {"mode": mode}}})


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"firewall": [{"port": 32380}]}, "firewall.0.port"),
        ({"loadBalancer": {"services": [{"port": 25, "nodePort": 32380}]}}, "loadBalancer.services.0"),
        (
            {"k3s": {"server": {"service-node-port-range": "30000-32379"}}},
            "k3s.server.service-node-port-range",
        ),
    ],
)
def test_a_second_mesh_port_is_protected_only_while_it_is_in_use(settings, key):
    old = {"cilium": {"version": "1.18.6"}}
    assert refused(*TWO, **MESH, **old, **settings) == [key]
    plan_of(*TWO, **MESH, **settings)
    plan_of(*TWO, **old, **settings)


def test_the_operator_may_open_hubbles_port():
    plan_of(firewall=[{"port": 4244, "sources": ["192.0.2.0/24"]}])


def test_a_file_without_a_version_gets_the_pin_and_no_warning():
    assert (plan_of().primary.choices.cilium, plan_of().warnings) == (pins.CILIUM, ())


@pytest.mark.parametrize("file", STACKS, ids=lambda file: file.name)
def test_the_examples_get_the_pinned_version(file):
    assert plan.load(file).regions[0].choices.cilium == pins.CILIUM


@pytest.mark.parametrize(("group", "key"), [("hostFirewall", "enabled"), ("encryption", "nodeEncryption")])
@pytest.mark.parametrize(
    ("on", "mesh", "warned"), [(True, MESH, True), (False, MESH, False), (True, {}, False)]
)
def test_a_value_that_can_keep_a_mesh_from_connecting_gets_a_warning(group, key, on, mesh, warned):
    made = plan_of(cilium={"values": {group: {key: on}}}, **mesh)
    assert [warning.path for warning in made.warnings] == [("cilium", "values", group, key)] * warned

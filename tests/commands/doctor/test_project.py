"""The checks of the gateway, the DNS records and the API's balancer, with Hetzner's part on loopback."""

import json
import socket
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from sovereign.observed.stack import CloudAccess
from tests.commands.doctor.world import World
from tests.live.hetzner import bodies
from tests.live.hetzner.bodies import REFUSAL, server
from tests.live.loopback import Answer, serve

THREE = {"count": 3, "locations": ["fsn1", "nbg1", "hel1"]}
PRIVATE = {"location": "fsn1", "controlPlane": THREE, "workers": {"count": 2, "publicAddress": False}}
SETTINGS = {
    "namePrefix": "a",
    "gitops": None,
    "apiEndpoint": "dns",
    "dns": {"zone": "example.com"},
    "regions": [PRIVATE, {"location": "hel1"}],
}


def record(name, type, *values):
    return {"name": name, "type": type, "records": [{"value": value} for value in values]}


class Project:
    """Holds what a stack with SETTINGS leaves at Hetzner, and lists five things to a page."""

    def __init__(self, stack, monkeypatch, **changes):
        self.world = world = World(stack, monkeypatch, **SETTINGS | changes)
        self.refused = ()
        self.gateway = server(90, "a-gateway") | {"labels": {}}
        self.network = {
            "id": 2,
            "name": "a-net",
            "routes": [{"destination": "0.0.0.0/0", "gateway": self.next_hop}],
        }
        nodes = [server(1, s.name, r.name) for r in world.plan.regions for s in r.servers]
        self.held = {
            "servers": [*nodes, self.gateway],
            "networks": [{"id": 1, "name": "other", "routes": []}, self.network],
            "zones": [{"id": 7, "name": "example.com", "mode": "primary"}],
            "load_balancers": [],
            "rrsets": [record("@", "MX", "10 mail.example.com.")],
        }
        for name, balancer, domains, api, n in (
            ("fsn1", "a-lb", ("a", "fsn1.a"), "k8s.a", 1),
            ("hel1", "a-hel1-lb", ("hel1.a",), "k8s.hel1.a", 2),
        ):
            self.held["load_balancers"].append(bodies.balancer(n, balancer, f"192.0.2.{n}", f"2001:db8::{n}"))
            for each in (*domains, *(f"*.{domain}" for domain in domains)):
                self.held["rrsets"] += [
                    record(each, "A", f"192.0.2.{n}"),
                    record(each, "AAAA", f"2001:0db8:0::{n}"),
                ]
            if state := world.states.get(name):
                own = [state.public_ips[s.name] for s in world.regions[name].seen.region.control_plane]
                self.held["rrsets"].append(record(api, "A", *reversed(own)))
                world.states[name] = replace(state, cloud=CloudAccess("token", None, "ours", frozenset("1")))
        url, self.requests = stack.enter_context(serve(self.answer))
        monkeypatch.setenv("HCLOUD_ENDPOINT", url)

    @property
    def next_hop(self):
        return next((gateway.private_ip for gateway in self.world.plan.gateways), "")

    def answer(self, request):
        url = urlsplit(request.path)
        kind, query = url.path.rpartition("/")[2], parse_qs(url.query)
        if kind in self.refused:
            return REFUSAL
        found = self.held.get(kind, [])
        page = int(query["page"][0])
        meta = {"pagination": {"next_page": page + 1 if 5 * page < len(found) else None}}
        return Answer(200, json.dumps({kind: found[5 * page - 5 : 5 * page], "meta": meta}))

    def record(self, name, type):
        return next(each for each in self.held["rrsets"] if (each["name"], each["type"]) == (name, type))

    def amiss(self, check=None):
        self.world.examine()
        found = (f for f in self.world.findings if f.status != "ok" and check in (None, f.check))
        return [(f.region, f.check, f.status, f.message) for f in found]


@pytest.fixture
def build(monkeypatch):
    with ExitStack() as stack:
        yield lambda **changes: Project(stack, monkeypatch, **changes)


def test_a_healthy_private_cluster_with_no_flux_passes_the_checks_that_apply(build):
    project = build()
    assert project.amiss() == []
    new = {"gateway", "dns", "api-balancer", "flux", "variables"}
    assert {(f.region, f.check) for f in project.world.findings if f.check in new} == {
        ("fsn1", "gateway"),
        ("fsn1", "dns"),
        ("hel1", "dns"),
    }
    assert {request.method for request in project.requests} == {"GET"}


def test_the_smoke_test_needs_no_flux(build):
    assert {status for steps in build().world.smoke().values() for status in steps.values()} == {"ok"}


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda p: p.held["servers"].remove(p.gateway), "a-gateway does not exist."),
        (lambda p: p.gateway.update(status="off"), "a-gateway is off."),
        (lambda p: p.gateway.update(private_net=[]), "a-gateway has no private network."),
        (lambda p: p.network["routes"][0].update(destination="10.9.0.0/24"), "a-net has no default route."),
        (lambda p: p.network["routes"][0].update(gateway="10.0.9.9"), "The default route of a-net leads to"),
    ],
)
def test_a_broken_way_out_fails_only_the_region_with_private_workers(build, spoil, said):
    spoil(project := build())
    [(*finding, message)] = project.amiss()
    assert finding == ["fsn1", "gateway", "failure"] and message.startswith(said)


@pytest.mark.parametrize(
    ("spoil", "region", "said"),
    [
        (
            lambda p: p.held["rrsets"].remove(p.record("*.a", "A")),
            "fsn1",
            "The zone lacks *.a.example.com A.",
        ),
        (lambda p: p.record("k8s.a", "A")["records"].pop(), "fsn1", "k8s.a.example.com A is "),
        (
            lambda p: p.record("a", "A")["records"].append({"value": "192.0.2.9"}),
            "fsn1",
            "a.example.com A is ",
        ),
        (
            lambda p: p.record("hel1.a", "AAAA").update(records=[{"value": "2001:db8::1"}]),
            "hel1",
            "hel1.a.example.com AAAA is 2001:db8::1, and not 2001:db8::2.",
        ),
    ],
)
def test_a_record_that_differs_fails_its_region(build, spoil, region, said):
    spoil(project := build())
    [(*finding, message)] = project.amiss()
    assert finding == [region, "dns", "failure"] and message.startswith(said)


@pytest.mark.parametrize("gone", ["zones", "load_balancers"])
def test_records_fail_without_their_zone_or_their_target(build, gone):
    (project := build()).held[gone].clear()
    assert {found[:3] for found in project.amiss()} == {(name, "dns", "failure") for name in ("fsn1", "hel1")}


@pytest.mark.parametrize(("kind", "check"), [("networks", "gateway"), ("rrsets", "dns")])
def test_what_hetzner_refuses_to_list_is_not_run(build, kind, check):
    (project := build()).refused = [kind]
    assert {found[1:3] for found in project.amiss()} == {(check, "not run")}


def test_the_token_of_another_project_fails_nothing(build):
    for listed in (project := build()).held.values():
        listed.clear()
    assert {found[1:3] for found in project.amiss()} == {(c, "not run") for c in ("nodes", "gateway", "dns")}


def test_a_server_in_a_fallback_size_is_fine_and_is_named(build):
    workers = {"count": 2, "size": "cx33", "fallbackSizes": ["cx43", "cpx22"]}
    project = build(regions=[{"location": "fsn1", "workers": workers}], dns=None)
    project.held["servers"][1]["server_type"] = {"name": "cx33"}
    assert project.amiss() == []
    assert [f.message for f in project.world.findings if f.check == "nodes"][1:] == [
        "On the fallback size cpx22, in place of cx33: a-w2."
    ]


def balanced(build, address):
    project = build(apiEndpoint="loadBalancer", dns=None, regions=[{"location": "fsn1"}])
    project.world.states["fsn1"] = replace(project.world.states["fsn1"], api_address=address)
    return project


def test_the_api_answers_through_its_balancer(build):
    project = balanced(build, "127.0.0.1")
    assert project.amiss("api-balancer") == project.amiss("leftovers") == []
    assert project.world.message("fsn1", "api-balancer") == "The API answers at 127.0.0.1."


def test_a_dead_balancer_fails_although_the_servers_answer(build):
    project = balanced(build, "127.0.0.2")
    with socket.socket() as held:
        held.bind(("127.0.0.2", urlsplit(project.world.regions["fsn1"].url).port))
        [(*finding, message)] = project.amiss("api-balancer")
    assert finding == ["fsn1", "api-balancer", "failure"] and "127.0.0.2" in message


def test_the_balancer_is_not_blamed_for_a_dead_cluster(build):
    project = balanced(build, "127.0.0.1")
    project.world.regions["fsn1"].refuses = lambda request: True
    assert project.world.examine()["fsn1", "api-balancer"] == "unknown"


@pytest.mark.parametrize("address", [None, "localhost"])
def test_a_balancer_that_is_not_built_yet_is_not_dialled(build, address):
    assert balanced(build, address).amiss("api-balancer") == [
        ("fsn1", "api-balancer", "failure", "The stack has not built it. Run `pulumi up`.")
    ]

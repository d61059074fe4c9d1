"""Hetzner against Pulumi's state. `tests/journeys/test_drift.py` sends the repairs to the sandbox's API."""

from dataclasses import replace

import pytest

from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import RecordSet, Resource, Server, Zone
from sovereign.plan import labels
from sovereign.review import drift

OWN = {labels.OWNER: "prod", labels.ROLE: "worker"}
BODY = {"private_net": [{"network": 3}], "public_net": {"firewalls": []}}
SERVER = Server("Server", "7", "w1", OWN, "cpx22", 80, "", body=BODY)
NETWORK = Resource("Network", "3", "net", {}, body={"subnets": []})
ZONE = Zone("Zone", "6", "example.org", {}, "primary")
APEX = RecordSet("ZoneRrset", "@/SOA", "@", {}, "SOA", "example.org", ("soa",))


def state(kind, id, **inputs):
    token = f"hcloud:index/x:{kind}"
    return {"resources": [{"type": token, "urn": f"urn:a::b::{token}::it", "id": id, "inputs": inputs}]}


def project(*resources):
    return ObservedProject("prod", "prod", resources)


def found(stored, *resources):
    return [(each.what, *map(tuple, each.repair)) for each in drift.differences(stored, project(*resources))]


def test_what_has_an_id_of_its_own_cannot_be_put_back():
    assert found(state("Server", "7", name="w1", labels=OWN)) == [("was deleted",)]


def test_what_someone_has_added_stays():
    more = replace(SERVER, labels=OWN | {"team": "shop"}, protected=True)
    assert found(state("Server", "7", name="w1", labels=OWN), more) == []


def test_a_lost_label_comes_back_beside_the_added_ones_and_the_review_already_sees_it():
    stored, bare = state("Server", "7", name="w1", labels=OWN), replace(SERVER, labels={"team": "shop"})
    ((_, request),) = found(stored, bare)
    assert request == ("PUT", "/servers/7", {"labels": OWN | {"team": "shop"}})
    assert drift.repaired(stored, project(bare)).resources[0].labels == OWN | {"team": "shop"}


def test_a_label_that_a_killed_update_wrote_is_newer_than_the_state():
    stored = state("PlacementGroup", "7", labels={labels.K3S: "old", labels.RESIZE: "a"})
    assert found(stored, Resource("PlacementGroup", "7", "record", {labels.K3S: "new"})) == []
    assert found(stored, Resource("PlacementGroup", "7", "record", {}))[0][0].endswith(labels.K3S)


def test_a_lost_protection_and_a_lost_network_come_back():
    networks = [{"subnetId": "3-10.0.0.0/24", "ip": "10.0.0.2"}]
    stored = state("Server", "7", labels=OWN, deleteProtection=True, networks=networks)
    assert [
        each[1][1:] for each in found(stored, replace(SERVER, body=BODY | {"private_net": []}), NETWORK)
    ] == [
        ("/servers/7/actions/change_protection", {"delete": True, "rebuild": True}),
        ("/servers/7/actions/attach_to_network", {"network": 3, "ip": "10.0.0.2"}),
    ]


def test_a_subnet_comes_back_and_a_route_that_leads_elsewhere_is_replaced():
    wrong = {"destination": "0.0.0.0/0", "gateway": "10.0.0.9"}
    network = Resource("Network", "3", "net", {}, body={"subnets": [], "routes": [wrong]})
    subnet = state("NetworkSubnet", "3-x", networkId=3, type="cloud", networkZone="z", ipRange="10.0.0.0/24")
    assert found(subnet, network)[0][1][1] == "/networks/3/actions/add_subnet"
    route = state("NetworkRoute", "3-x", networkId=3, destination="0.0.0.0/0", gateway="10.0.0.1")
    ((what, delete, add),) = found(route, network)
    assert (what, delete[2], add[2]["gateway"]) == ("leads to 10.0.0.9", wrong, "10.0.0.1")


@pytest.mark.parametrize(("own", "repairs"), [(OWN, 1), ({}, 0)])
def test_a_record_set_without_our_label_is_never_overwritten(own, repairs):
    stored = state("ZoneRrset", "t/A", zone="example.org", records=[{"value": "127.0.0.1"}])
    other = RecordSet("ZoneRrset", "t/A", "t", own, "A", "example.org", ("127.0.0.9",))
    assert len(found(stored, ZONE, APEX, other)) == repairs


def test_nothing_is_put_back_into_what_is_gone():
    server = state("Server", "7", labels=OWN, networks=[{"subnetId": "4-10.0.0.0/24"}], firewallIds=[5])
    assert found(server, replace(SERVER, body=BODY | {"private_net": []})) == []
    subnet = state("NetworkSubnet", "3-x", networkId=3, type="cloud", networkZone="z", ipRange="10.0.0.0/24")
    assert found({"resources": subnet["resources"] + server["resources"]}, NETWORK) == [("was deleted",)] * 2


def test_a_balancer_is_not_attached_to_the_deleted_network_of_another_stack():
    stored = state("LoadBalancerNetwork", "5-4", loadBalancerId=5, subnetId="4-10.0.1.0/24")
    assert found(stored, Resource("LoadBalancer", "5", "lb", {}, body={"private_net": []})) == [
        ("was deleted",)
    ]


@pytest.mark.parametrize(("source", "repairs"), [("127.0.0.7", 0), ("127.0.0.8", 1)])
def test_a_node_that_a_killed_update_admitted_is_not_cut_off_but_a_stranger_is(source, repairs):
    rule, applied = {"direction": "in", "protocol": "icmp"}, [{"label_selector": {"selector": "a"}}]
    inputs = {"rules": [rule | {"sourceIps": ["127.0.0.1/32"]}], "applyTos": [{"labelSelector": "a"}]}
    body = {"rules": [rule | {"source_ips": ["127.0.0.1/32", f"{source}/32"]}], "applied_to": applied}
    listed = Resource("Firewall", "5", "nodes", {}, body=body), replace(SERVER, public_ip="127.0.0.7")
    assert len(found(state("Firewall", "5", **inputs), *listed)) == repairs


def test_the_review_sees_the_protection_and_the_restore_that_come_back():
    stored = state("Server", "7", labels={labels.RESTORE: "a"}, deleteProtection=True)
    (server,) = drift.repaired(stored, project(SERVER)).resources
    assert (server.protected, server.labels[labels.RESTORE]) == (True, "a")


def test_a_new_firewall_covers_each_public_server_of_ours_once():
    public = replace(SERVER, public_ip="127.0.0.7")
    planned = drift.uncovered("5", [SERVER, public, replace(public, id="8", manager="other")], [])
    assert [str(each) for each in planned] == ["Server/w1 lacks its firewall"]
    assert drift.uncovered("5", [public], planned) == []

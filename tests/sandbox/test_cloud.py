"""The hcloud stand-in and the API behind it refuse what the real ones refuse, and fail where they do."""

import base64

import pytest

from sovereign.sandbox import hetzner
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.hetzner.project import selects
from sovereign.sandbox.providers.hcloud import own_calls
from sovereign.sandbox.providers.hcloud.provider import HcloudStandIn, resource_of, schemas
from sovereign.sandbox.providers.protocol import UNKNOWN, UnfinishedError
from sovereign.sandbox.state import RefusedError, SandboxState

KEY = "ssh-ed25519 " + base64.b64encode(b"k" * 51).decode()
SERVER = {"name": "s", "serverType": "cx33", "image": "ubuntu-24.04", "location": "fsn1"}
RULE = {"direction": "in", "protocol": "tcp", "port": "80", "sourceIps": ["0.0.0.0/0"]}

RRSET = {"zone": "example.org", "name": "*.a", "type": "A", "records": [{"value": "192.0.2.1"}]}
PRIVATE = [{"ipv4Enabled": False, "ipv6Enabled": False}]


class Project:
    """One of each thing that a server can use."""

    def __init__(self, folder):
        self.world = SandboxState(folder)
        self.world.remember(range="127.16.0.0/20")
        self.api = hetzner.open_project(self.world)
        self.calls, self.made = [], {}
        self.hcloud = HcloudStandIn(self.world)
        self.hcloud.api = ProjectClient(self.send)
        self.network = int(self.make("Network", name="n", ipRange="10.0.0.0/16"))
        self.subnet = self.make_subnet("10.0.0.0/24")
        self.key = self.make("SshKey", name="k", publicKey=KEY)
        self.ip = int(self.make("PrimaryIp", name="ip", type="ipv4", location="fsn1"))
        self.group = int(self.make("PlacementGroup", name="g", type="spread"))
        self.firewall = int(self.make("Firewall", name="f"))
        self.lb = self.make("LoadBalancer", name="lb", loadBalancerType="lb11", location="fsn1")
        self.make("Zone", name="example.org", mode="primary")

    def send(self, method, path, body=None, **query):
        self.calls += [path.rpartition("/")[2]] if method != "GET" else []
        return self.api.handle(method, path, body, **query)

    def make(self, kind, **inputs):
        id, outputs = self.hcloud.create(kind, self.hcloud.check(kind, "x", {}, inputs))
        self.made[id] = kind, outputs
        return id

    def make_subnet(self, cidr, zone="eu-central"):
        return self.make(
            "NetworkSubnet", networkId=self.network, type="cloud", networkZone=zone, ipRange=cidr
        )

    def server(self, **inputs):
        return self.make("Server", **SERVER | inputs)

    def servers(self, count, **inputs):
        return [self.server(name=f"s{number}", **inputs) for number in range(count)]

    def resize(self, id, size, **inputs):
        return self.hcloud.update("Server", id, self.made[id][1], SERVER | {"serverType": size} | inputs)

    def act(self, id, verb, **body):
        self.hcloud.api.act("servers", id, verb, **body)

    def service(self, port):
        ports = {"listenPort": port, "destinationPort": 80}
        return self.make("LoadBalancerService", loadBalancerId=self.lb, protocol="tcp", **ports)

    def target(self, **inputs):
        inputs |= {"type": "label_selector", "labelSelector": "a"}
        return self.make("LoadBalancerTarget", loadBalancerId=int(self.lb), **inputs)

    def route(self, destination, gateway="10.0.0.9"):
        return self.make("NetworkRoute", networkId=self.network, destination=destination, gateway=gateway)

    def rrset(self, **inputs):
        return self.make("ZoneRrset", **RRSET | inputs)

    def delete(self, id):
        kind, outputs = self.made[str(id)]
        self.hcloud.delete(kind, str(id), outputs)


@pytest.fixture
def p(tmp_path):
    return Project(tmp_path)


REFUSALS = {
    "firewallIds: expected int": lambda p: p.server(firewallIds=[str(p.firewall)]),
    "sshKeys: expected str": lambda p: p.server(sshKeys=[int(p.key)]),
    "publicNets.ipv4: expected int": lambda p: p.server(publicNets=[{"ipv4": str(p.ip)}]),
    "loadBalancerId: expected str": lambda p: p.make("LoadBalancerService", loadBalancerId=int(p.lb)),
    "exactly one of location": lambda p: p.make("PrimaryIp", type="ipv4"),
    "datacenter": lambda p: p.server(datacenter="fsn1-dc14"),
    "label value": lambda p: p.server(labels={"k3s": "v1.36.4+k3s1"}),
    "label key": lambda p: p.server(labels={"hetzner.cloud/x": ""}),
    "must be equal": lambda p: p.server(deleteProtection=True),
    "Missing Hetzner Cloud API token": lambda p: HcloudStandIn(p.world).configure({}),
    "exactly 64 characters": lambda p: HcloudStandIn(p.world, "short").configure({}),
    "name s is already used": lambda p: (p.server(), p.server()),
    "not a valid hostname": lambda p: p.server(name="a_b"),
    "over 32 KiB": lambda p: p.server(userData="é" * (16 * 1024 + 1)),
    "unsupported location": lambda p: p.server(serverType="cpx21"),
    "resource_unavailable": lambda p: (p.world.set_faults({"sold_out": ["cx33@fsn1"]}), p.server()),
    "placement of s": lambda p: (p.world.set_faults({"refuse_servers": ["s"]}), p.server()),
    "ssh key 1 not found": lambda p: p.server(sshKeys=["1"]),
    "same fingerprint": lambda p: p.make("SshKey", name="other", publicKey=f"{KEY} comment"),
    "in one zone": lambda p: p.make_subnet("10.0.1.0/24", "us-east"),
    "networks_overlap": lambda p: p.make_subnet("10.0.0.128/25"),
    "does not fit": lambda p: p.make_subnet("10.1.0.0/24"),
    "no subnet in us-east": lambda p: p.server(
        location="ash", serverType="cpx21", networks=[{"subnetId": p.subnet}]
    ),
    "10.0.0.1 is in use": lambda p: p.server(networks=[{"subnetId": p.subnet, "ip": "10.0.0.1"}]),
    "10.0.0.2 is in use": lambda p: p.servers(2, networks=[{"subnetId": p.subnet, "ip": "10.0.0.2"}]),
    "100 servers": lambda p: p.servers(101, networks=[{"subnetId": p.subnet}]),
    "placement_error": lambda p: p.servers(11, placementGroupId=p.group),
    "server_not_stopped": lambda p: p.resize(p.server(), "cx33", placementGroupId=p.group),
    "primary_ip_assigned": lambda p: p.servers(2, publicNets=[{"ipv4": p.ip}]),
    "no ipv4 address in hel1": lambda p: p.server(location="hel1", publicNets=[{"ipv4": p.ip}]),
    "another architecture": lambda p: p.resize(p.server(), "cax31"),
    "smaller than 80 GB": lambda p: p.resize(p.server(), "cx23"),
    "50 rules": lambda p: p.make("Firewall", rules=[RULE] * 51),
    "1 to 100 ranges": lambda p: p.make("Firewall", rules=[RULE | {"sourceIps": ["::/0"] * 101}]),
    "500 effective": lambda p: p.make("Firewall", rules=[RULE | {"sourceIps": ["::/0"] * 100}] * 6),
    "host bits": lambda p: p.make("Firewall", rules=[RULE | {"sourceIps": ["10.0.0.1/8"]}]),
    "bad port": lambda p: p.make("Firewall", rules=[RULE | {"protocol": "icmp"}]),
    "5 firewalls": lambda p: (
        p.server(labels={"a": ""}),
        [p.make("Firewall", applyTos=[{"labelSelector": "a"}]) for _ in range(6)],
    ),
    "5 services": lambda p: [p.service(port) for port in range(1, 7)],
    "port 80 is in use": lambda p: (p.service(80), p.service(80)),
    "25 targets": lambda p: (p.servers(26, labels={"a": ""}), p.target()),
    "not_attached_to_network": lambda p: p.target(usePrivateIp=True),
    "delete protected": lambda p: p.delete(p.server(deleteProtection=True, rebuildProtection=True)),
    "resource_in_use": lambda p: (
        p.server(firewallIds=[p.firewall]),
        p.send("DELETE", f"/firewalls/{p.firewall}"),
    ),
    "servers are attached to it": lambda p: (
        p.server(networks=[{"subnetId": p.subnet}]),
        p.delete(p.subnet),
    ),
    "server with ID": lambda p: [p.delete(id) for id in [p.server()] * 2],
    "private_net_only_server": lambda p: p.make(
        "Firewall", applyTos=[{"server": int(p.server(publicNets=PRIVATE))}]
    ),
    "overlaps 0.0.0.0/0": lambda p: (p.route("0.0.0.0/0"), p.route("10.9.0.0/24")),
    "overlaps 10.0.0.0/24": lambda p: p.route("10.0.0.0/25"),
    "neither a private range": lambda p: p.route("192.0.2.0/24"),
    "cannot be a gateway": lambda p: p.route("0.0.0.0/0", "10.0.0.1"),
    "no lower-case domain": lambda p: p.make("Zone", name="a.example.org", mode="primary"),
    "zone example.com not found": lambda p: p.rrset(zone="example.com"),
    "incorrect_zone_mode": lambda p: p.rrset(zone=p.make("Zone", name="example.co.uk", mode="secondary")),
    "already exists .uniqueness_error": lambda p: (p.rrset(), p.rrset()),
    "only record set of b": lambda p: (p.rrset(name="b"), p.rrset(name="b", type="CNAME")),
    "only record set of c": lambda p: (p.rrset(name="c", type="CNAME"), p.rrset(name="c")),
    "60 or more": lambda p: p.rrset(ttl=59),
    "relative to the zone": lambda p: p.rrset(name="a.example.org."),
    "distinct values": lambda p: p.rrset(records=RRSET["records"] * 2),
    "1 to 50": lambda p: p.rrset(records=[]),
    "invalid input.*192.0.2.1": lambda p: p.rrset(type="AAAA"),
    "only with its zone": lambda p: p.send("DELETE", "/zones/example.org/rrsets/@/SOA"),
    "image ubuntu-9 not found": lambda p: p.server(image="ubuntu-9"),
    "servers are attached": lambda p: (p.server(networks=[{"subnetId": p.subnet}]), p.delete(p.subnet)),
    "needs a name": lambda p: p.send("POST", "/networks", {"name": None, "ip_range": "10.0.0.0/16"}),
    "label selector 'a,b c'": lambda p: p.make("Firewall", applyTos=[{"labelSelector": "a,b c"}]),
    "label selector 'b c'": lambda p: p.make(
        "LoadBalancerTarget", loadBalancerId=int(p.lb), type="label_selector", labelSelector="b c"
    ),
    "placement_group limit of 50": lambda p: [p.make("PlacementGroup", type="spread") for _ in range(50)],
    "rebuild protection must be equal": lambda p: p.act(p.server(), "change_protection", delete=True),
    "needs a public interface": lambda p: p.server(
        firewallIds=[p.firewall], publicNets=[{"ipv4Enabled": False, "ipv6Enabled": False}]
    ),
    "server_already_attached": lambda p: p.act(
        p.server(networks=[{"subnetId": p.subnet}]), "attach_to_network", network=p.network
    ),
    "target_already_defined": lambda p: (p.target(), p.target()),
    "volume v is attached": lambda p: p.send(
        "DELETE",
        f"/volumes/{p.send('POST', '/volumes', {'name': 'v', 'server': int(p.server())})['volume']['id']}",
    ),
    "must_be_unassigned": lambda p: (p.server(publicNets=[{"ipv4": p.ip}]), p.delete(p.ip)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refuses(p, message):
    with pytest.raises(RefusedError, match=message):
        REFUSALS[message](p)


def test_the_limits_themselves_are_allowed(p):
    p.servers(100, networks=[{"subnetId": p.subnet}])
    for number in range(10):
        p.server(name=f"g{number}", placementGroupId=p.group, userData="x" * 32 * 1024)
    servers = p.hcloud.invoke("getServers", {})["servers"]
    assert len({network["ip"] for server in servers for network in server["networks"]}) == 100
    assert len({server["ipv4Address"] for server in servers}) == 110


def test_a_kept_disk_lets_a_server_shrink_again(p):
    id = p.server()
    assert p.resize(id, "cx43", keepDisk=True)["primaryDiskSize"] == 80
    p.made[id][1]["serverType"] = "cx43"
    assert p.resize(id, "cx33", keepDisk=True)["serverType"] == "cx33"
    p.made[id][1]["serverType"] = "cx33"
    assert p.resize(id, "cx43")["primaryDiskSize"] == 160


def test_user_data_comes_back_only_as_its_hash(p):
    _, outputs = p.hcloud.create("Server", SERVER | {"userData": "abc"})
    assert outputs["userData"] == "qZk+NkcGgWq6PiVxeFDCbJzQ2J0="


def test_user_data_replaces_a_server_and_its_size_does_not(p):
    changed = SERVER | {"userData": "new", "serverType": "cx43", "labels": {"a": "b"}}
    assert p.hcloud.replaces("Server", {}, SERVER, changed) == ["userData"]


def test_unknown_values_pass_the_check(p):
    inputs = SERVER | {"firewallIds": [UNKNOWN], "labels": {"a": UNKNOWN}, "networks": UNKNOWN}
    assert p.hcloud.check("Server", "s", {}, inputs) == inputs


def test_deleting_a_load_balancer_takes_its_parts_and_can_be_repeated(p):
    service = p.service(80)
    p.delete(p.lb)
    p.delete(p.lb)
    assert p.hcloud.read("LoadBalancerService", service, p.made[service][1], {}) is None


def test_a_server_can_ignore_a_shutdown(p):
    ids = p.servers(2)
    p.world.set_faults({"ignore_shutdown": ["s0"]})
    for id in ids:
        p.act(id, "shutdown")
    assert [server["status"] for server in p.api.all("servers")] == ["running", "off"]


def test_the_project_survives_a_restart(p, tmp_path):
    p.server(networks=[{"subnetId": p.subnet}], publicNets=[{"ipv4": p.ip}])
    p.route("0.0.0.0/0")
    p.rrset()
    again = ProjectClient(hetzner.open_project(SandboxState(tmp_path)).handle)
    for kind in schemas():
        assert list(resource_of(kind, again).each()) == list(resource_of(kind, p.hcloud.api).each())


def test_each_class_with_calls_of_its_own_serves_a_declared_resource(p):
    written = {each for each in vars(own_calls).values() if isinstance(each, type)}
    written = {each for each in written if each.__module__ == own_calls.__name__}
    assert written <= {type(resource_of(kind, p.hcloud.api)) for kind in schemas()}


def test_the_api_serves_the_collection_of_each_declared_resource(p):
    assert {schema.path.partition("/")[0] for schema in schemas().values()} == p.api.collections.keys()


def test_a_route_is_added_and_deleted(p):
    id = p.route("0.0.0.0/0")
    assert id == f"{p.network}-0.0.0.0/0"
    assert p.api.all("networks")[0]["routes"] == [{"destination": "0.0.0.0/0", "gateway": "10.0.0.9"}]
    p.delete(id)
    assert p.hcloud.read("NetworkRoute", id, p.made[id][1], {}) is None


def test_a_record_set_changes_in_place_with_the_real_providers_calls(p):
    id, wanted = p.rrset(ttl=60, labels={"a": "b"}), RRSET | {"records": [{"value": "192.0.2.2"}]}
    outputs = p.hcloud.update("ZoneRrset", id, p.made[id][1], wanted)
    assert (id, p.calls[-3:]) == ("*.a/A", ["change_ttl", "set_records", "A"])
    assert outputs == wanted | {"ttl": None, "labels": {}, "changeProtection": False}
    assert p.hcloud.read("ZoneRrset", "example.org/*.a/A", {}, {})[0] == outputs
    assert not p.hcloud.deletes_first(RRSET, RRSET | {"name": "b"})
    p.delete(id)
    assert p.hcloud.read("ZoneRrset", id, outputs, wanted) is None


def test_listings_show_zones_record_sets_locations_and_addresses(p):
    def listed(function, key, *fields, **arguments):
        return [[each[field] for field in fields] for each in p.hcloud.invoke(function, arguments)[key]]

    p.rrset()
    p.server(location="hel1", publicNets=PRIVATE, networks=[{"subnetId": p.subnet}])
    assert listed("getZones", "zones", "name", "mode") == [["example.org", "primary"]]
    assert listed("getZoneRrsets", "rrsets", "id", zone="example.org") == [["@/SOA"], ["@/NS"], ["*.a/A"]]
    assert listed("getServers", "servers", "location", "ipv4Address", "status") == [["hel1", "", "running"]]
    assert listed("getPrimaryIps", "primaryIps", "location", "deleteProtection") == [["fsn1", False]]
    assert listed("getLoadBalancers", "loadBalancers", "ipv4") == [[p.made[p.lb][1]["ipv4"]]]


def test_volumes_are_listed_with_their_server_size_and_labels(p):
    server = int(p.server())
    p.send("POST", "/volumes", {"name": "a", "size": 20, "server": server, "labels": {"b": "c"}})
    p.send("POST", "/volumes", {"name": "b", "size": 10, "location": "fsn1"})
    volumes = p.hcloud.invoke("getVolumes", {})["volumes"]
    found = [(each.get("serverId"), each["size"], each["labels"]) for each in volumes]
    assert found == [(server, 20, {"b": "c"}), (None, 10, {})]


def test_a_refused_resize_leaves_the_server_off_and_its_old_size_in_the_state(p):
    id = p.server()
    p.world.set_faults({"refuse_servers": ["s"]})
    with pytest.raises(UnfinishedError, match="resource_unavailable"):
        p.resize(id, "cx43")
    assert p.calls[-2:] == ["poweroff", "change_type"]
    found = p.hcloud.read("Server", id, p.made[id][1], SERVER)[0]
    assert (found["status"], found["serverType"]) == ("off", "cx33")


def test_after_a_failed_attachment_only_a_refresh_shows_that_the_network_is_missing(p):
    inputs = SERVER | {"networks": [{"subnetId": p.subnet, "ip": "10.0.0.2"}]}
    p.world.set_faults({"fail_actions": ["attach_to_network@s"]})
    with pytest.raises(UnfinishedError, match="action_failed") as failure:
        p.hcloud.create("Server", inputs)
    id, p.calls = failure.value.id, []
    p.world.set_faults({"fail_actions": []})
    p.hcloud.update("Server", id, failure.value.outputs, inputs)
    assert p.calls == []
    refreshed, _ = p.hcloud.read("Server", id, failure.value.outputs, inputs)
    assert p.hcloud.update("Server", id, refreshed, inputs)["networks"][0]["ip"] == "10.0.0.2"
    assert p.calls == ["attach_to_network"]


def test_a_diff_is_against_what_was_last_read(p):
    inputs = SERVER | {"labels": {"a": "1"}, "userData": "x", "networks": [{"subnetId": p.subnet}]}
    id, outputs = p.hcloud.create("Server", inputs)
    assert p.hcloud.last_seen("Server", outputs, inputs, inputs) == inputs
    p.send("PUT", f"/servers/{id}", {"labels": {"a": "1", "ip": "by-hand"}})
    outputs, _ = p.hcloud.read("Server", id, outputs, inputs)
    assert p.hcloud.last_seen("Server", outputs, inputs, inputs)["labels"] == {"a": "1", "ip": "by-hand"}


def test_an_input_that_hetzner_shows_differently_is_a_diff_for_ever(p):
    inputs = SERVER | {"serverType": "2"}
    _, outputs = p.hcloud.create("Server", inputs)
    assert p.hcloud.last_seen("Server", outputs, inputs, inputs)["serverType"] == "cx33"


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        *((each, True) for each in ("", "a=1", "a==1,x.io/b", "!c", "c!=1", "a in (1, 2),a notin (3)")),
        *((each, False) for each in ("a=2", "a=1,c", "!a", "a!=1", "a in (2,3)", "a notin (1)")),
    ],
)
def test_label_selectors(selector, selected):
    assert selects(selector, {"a": "1", "x.io/b": ""}) is selected

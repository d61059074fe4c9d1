"""A sandbox folder of format 1 opens with every id, address and setting of its cloud."""

import gzip
import json

import pytest

from sovereign.sandbox import hetzner, migration
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.providers.hcloud.own_calls import ServerResource
from sovereign.sandbox.providers.hcloud.provider import changed, resource_of, schemas
from sovereign.sandbox.state import SandboxState, Table
from tests.journeys.frozen import RELEASED

THINGS = json.loads(gzip.decompress((RELEASED / "cloud.json.gz").read_bytes()))
WRITE_ONLY = {
    "userData",
    "sshKeys",
    "publicNets",
    "keepDisk",
    "ignoreRemoteFirewallIds",
    "subnetId",
    "networks",
}


@pytest.fixture
def world(tmp_path):
    old = Table(tmp_path / "records/cloud")
    for thing in THINGS:
        old.save(thing)
    world = SandboxState(tmp_path)
    world.remember(range="127.16.0.0/20", serial=2000)
    return world


def cloud(world):
    api = ProjectClient(hetzner.open_project(SandboxState(world.folder)).handle)
    return {id: shown for kind in schemas() for id, shown in resource_of(kind, api).each()}


def assert_whole(world):
    found = cloud(world)
    for thing in THINGS:
        now, was = found[thing["id"]], thing["inputs"] | thing["outputs"]
        # Format 1 made up IPv6 addresses from ids in another way. Nothing listens on them.
        kept = {key: value for key, value in was.items() if key not in WRITE_ONLY and "ipv6" not in key}
        # Hetzner also lists the firewalls that reach a server by a selector.
        assert set(kept.pop("firewallIds", ())) <= set(now.get("firewallIds", ()))
        assert changed(now, kept) == [], thing["name"]
        if thing["kind"] == "Server":
            assert [[str(each["networkId"]), each["ip"]] for each in now["networks"]] == thing["leases"]


def test_every_resource_keeps_its_id_addresses_and_settings(world):
    world.set_faults({"refuse_servers": ["*"]})
    migration.migrate(world)
    assert_whole(world)
    assert SandboxState(world.folder).faults.refuse_servers == world.faults.refuse_servers == ["*"]
    once = cloud(world)
    migration.migrate(world)
    assert cloud(world) == once


def test_a_server_that_was_off_stays_off_and_keeps_its_boot_id(world):
    server = next(thing for thing in THINGS if thing["kind"] == "Server")
    changes = {
        "outputs": server["outputs"] | {"status": "off"},
        "inputs": server["inputs"] | {"userData": "x"},
    }
    Table(world.folder / "records/cloud").save(server | changes)
    migration.migrate(world)
    record = hetzner.open_project(world)["servers"].get(server["id"])
    assert (record["status"], record["_boot"]) == ("off", server["boot"])
    assert record["_user_data"] == "x"


def test_a_migration_that_was_cut_off_begins_anew(world, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ServerResource, "finish", lambda *_: 1 / 0)
        migration.migrate(world)
    migration.migrate(SandboxState(world.folder))
    assert_whole(world)


def test_a_firewall_that_names_a_server_is_made_after_it(world):
    server = next(thing for thing in THINGS if thing["kind"] == "Server")
    inputs = {"name": "own", "applyTos": [{"server": int(server["id"])}]}
    Table(world.folder / "records/cloud").save(
        {"id": "1999", "kind": "Firewall", "inputs": inputs, "outputs": {}}
    )
    migration.migrate(world)
    assert 1999 in cloud(world)[server["id"]]["firewallIds"]

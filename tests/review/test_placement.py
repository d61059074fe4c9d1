"""Sizes against Hetzner's stock, servers that would move, gateways, and DNS record sets."""

from dataclasses import replace

import pytest

from sovereign.errors import key
from sovereign.observed.resources import RecordSet, Resource
from sovereign.plan import labels
from sovereign.review import gateway
from tests.review.stacks import NO_WORKERS
from tests.review.world import HA, P, World, applied, edited, edits_of, plan_of, stack
from tests.support import KEY

SPREAD = ["fsn1", "nbg1", "hel1"]
FALLING = stack({"location": "fsn1", "workers": {"count": 2, "fallbackSizes": ["cx33", "cx43"]}})
PRIVATE = stack({"location": "fsn1", "workers": {"publicAddress": False}})
DNS = stack(dns={"zone": "example.org"})


def sizes(world, data, **options):
    (rollout,) = world.review(data, **options).rollouts
    return [server.size for server in rollout.region.workers], [s.name[-2:] for s in rollout.resized]


def refused(world, data, part=None):
    """The places of the refusals. Their edits must end them."""
    refusals = world.refusals(data, part)
    if edits := edits_of(refusals):
        assert world.refusals(applied(data, edits), part) == []
    return [key(problem.path).removeprefix("sovereign:") for problem in refusals]


def test_a_new_server_takes_the_first_size_in_stock_and_then_keeps_it():
    world = World(FALLING).sell_out("cpx32", "cx33")
    grown = edited(FALLING, {"regions.0.workers.count": 3})
    assert sizes(world, grown) == (["cpx32", "cpx32", "cx43"], [])
    assert any("w3 gets cx43" in problem.cause for problem in world.advisories(grown))
    world.up(grown).sell_out("cpx32", still_in=("fsn1",))
    assert sizes(world, grown) == (["cpx32", "cpx32", "cx43"], [])
    assert sizes(world, grown, rebuild=[f"{P}-w3"]) == (["cpx32"] * 3, [])
    assert sizes(world, edited(grown, {"regions.0.workers.fallbackSizes": None})) == (["cpx32"] * 3, ["w3"])


def test_stock_is_judged_in_each_servers_own_location():
    data = edited(FALLING, {"regions.0.workers.locations": ["fsn1", "hel1"]})
    assert sizes(World().sell_out("cpx32", still_in=("fsn1",)), data)[0] == ["cpx32", "cx33"]


def test_a_resize_skips_a_fallback_whose_disk_is_too_small():
    data = edited(FALLING, {"regions.0.workers.size": "cpx42"})
    assert sizes(World(FALLING).sell_out("cpx42"), data) == (["cx43", "cx43"], ["w1", "w2"])


def test_when_every_size_is_sold_out_the_fix_adds_one_and_resizes_nothing():
    world, data = (
        World(FALLING).sell_out("cpx32", "cx33", "cx43"),
        edited(FALLING, {"regions.0.workers.count": 3}),
    )
    assert refused(world, data) == ["regions[0].workers.size"]
    assert sizes(world, applied(data, edits_of(world.refusals(data))))[1] == []


def test_one_server_grows_into_a_control_plane_over_three_locations():
    assert (
        refused(
            World(stack()), stack({"location": "fsn1", "controlPlane": {"count": 3, "locations": SPREAD}})
        )
        == []
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"controlPlane.locations": SPREAD}),
        ({"controlPlane.locations": SPREAD}, {"controlPlane.locations": None}),
        ({"workers.locations": ["nbg1", "hel1"]}, {"workers.locations": ["hel1", "nbg1", "fsn1"]}),
        ({}, {"workers.publicAddress": False}),
        ({"workers.publicAddress": False}, {"workers.publicAddress": None}),
    ],
)
def test_a_server_keeps_its_location_and_its_kind_of_address(before, after):
    running = edited(stack(HA), {f"regions.0.{name}": value for name, value in before.items()})
    changes = {f"regions.0.{name}": value for name, value in after.items()}
    assert refused(World(running), edited(running, changes)) == [f"regions[0].{name}" for name in after]


def test_a_server_that_is_gone_may_come_back_in_another_location():
    running = edited(stack(HA), {"regions.0.controlPlane.locations": SPREAD})
    moved = edited(running, {"regions.0.controlPlane.locations": ["fsn1", "nbg1", "nbg1"]})
    assert refused(World(running).lose("cp3"), moved) == []


def test_the_sovereigns_stack_does_not_move_the_addresses_of_another_stacks_servers():
    whole = stack("fsn1", {"location": "hel1", "stack": "prod-hel1"})
    world = World(whole).up(whole, {"partOf": "prod", "region": "hel1"})
    moved = edited(whole, {"regions.1.controlPlane.locations": ["nbg1"]})
    assert refused(world, moved) == ["regions[1].controlPlane.locations"]


@pytest.mark.parametrize(("before", "after"), [(None, "shop"), ("shop", None), ("shop", "store")])
def test_the_name_prefix_is_fixed(before, after):
    assert refused(World(stack(namePrefix=before)), stack(namePrefix=after)) == ["namePrefix"]


def test_writing_down_the_default_prefix_changes_nothing():
    assert refused(World(stack()), stack(namePrefix=P)) == []


def test_another_prefix_does_not_make_room_for_a_second_sovereign_of_one_domain():
    assert refused(World(stack()), stack(namePrefix="shop", owner="other")) == ["fqdn"]


def of_gateway(world, data):
    (found,) = gateway.rollouts(plan_of(data), world.deployed(plan_of(data)))
    return found.builds, found.size, found.location


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"packages": ["htop"]}, (False, "cpx12", "fsn1")),
        ({"gateway": {"size": "cx23", "fallbackSizes": ["cpx12"]}}, (False, "cpx12", "fsn1")),
        ({"sshPublicKeys": [KEY]}, (True, "cpx12", "fsn1")),
        ({"fail2ban": False}, (True, "cpx12", "fsn1")),
        ({"gateway.size": "cx23"}, (True, "cx23", "fsn1")),
        ({"gateway.location": "hel1"}, (True, "cpx12", "hel1")),
        ({"regions.0.location": "nbg1"}, (False, "cpx12", "fsn1")),
    ],
)
def test_what_rebuilds_a_gateway(change, expected):
    assert of_gateway(World(PRIVATE), edited(PRIVATE, change)) == expected


def test_a_gateway_without_its_network_is_rebuilt_and_one_that_is_off_is_named():
    world = World(PRIVATE)
    world.resources[3] = replace(world.servers[f"{P}-gateway"], running=False)
    assert any("gateway is off" in problem.cause for problem in world.advisories(PRIVATE))
    world.resources[3] = replace(world.resources[3], has_network=False)
    assert of_gateway(world, PRIVATE)[0] is True


def test_a_gateway_is_not_deleted_for_a_rebuild_that_hetzner_could_not_supply():
    world = World(PRIVATE).sell_out("cpx12")
    assert refused(world, PRIVATE) == []
    assert refused(world, PRIVATE | {"sshPublicKeys": [KEY]}) == ["gateway"]


def test_a_gateway_stays_while_another_stacks_workers_need_it():
    whole = stack("fsn1", {"location": "hel1", "stack": "prod-hel1"}, gateway={})
    part = {"partOf": "prod", "region": "hel1", "workers": {"publicAddress": False}}
    world, without = World(whole), edited(whole, {"gateway": None})
    assert any("does not come back" in problem.cause for problem in world.advisories(without))
    assert refused(world.up(whole, part), without) == ["gateway"]


@pytest.mark.parametrize(
    ("running", "change"),
    [
        (edited(PRIVATE, {"regions.0.workers.count": 0}), {"regions.0.workers": None}),
        (PRIVATE, {"gateway.location": "hel1"}),
        (stack(apiEndpoint="loadBalancer"), {"apiEndpoint": "dns"}),
    ],
)
def test_a_protected_address_is_not_given_up(running, change):
    running = running | {"deletionProtection": True}
    assert refused(World(running), running) == []
    assert refused(World(running), edited(running, change)) == ["deletionProtection"]


@pytest.mark.parametrize(
    ("name", "kind", "owner", "blocks"),
    [
        ("t", "A", None, True),
        ("*.t", "AAAA", "another-stack", True),
        ("t", "CNAME", None, True),
        ("t", "NS", None, True),
        ("t", "A", "prod", False),
        ("t", "TXT", None, False),
        ("www.t", "A", None, False),
        ("@", "NS", None, False),
    ],
)
def test_a_record_set_that_is_not_ours_is_named_and_never_overwritten(name, kind, owner, blocks):
    world = World()
    world.resources.append(
        RecordSet("ZoneRrset", "7", name, {labels.OWNER: owner} if owner else {}, kind, "example.org")
    )
    assert [f"{name} {kind}." in problem.cause for problem in world.refusals(DNS)] == [True] * blocks


def test_the_zone_must_exist_and_be_a_primary_one():
    world = World()
    assert refused(world, stack(dns={"zone": "t.example.org"})) == ["dns.zone"]
    world.resources[0] = replace(world.resources[0], mode="secondary")
    assert refused(world, DNS) == ["dns.zone"]
    world.resources.clear()
    assert "has no zone example.org" in world.refusals(DNS)[0].cause


def test_gitops_goes_only_once_flux_would_prune_nothing():
    world = World(stack())
    world.pruning = frozenset({"bootstrap-kit"})
    assert refused(world, stack(gitops=None)) == ["gitops"]
    world.pruning = frozenset()
    assert refused(world, stack(gitops=None)) == []


@pytest.mark.parametrize("protected", [False, True])
def test_a_control_plane_address_is_not_replaced_unannounced(protected):
    running = edited(stack(HA), {"regions.0.controlPlane.locations": SPREAD})
    moved = edited(running, {"regions.0.controlPlane.locations": ["fsn1", "nbg1", "nbg1"]})
    world, own = World(running).lose("cp3"), {labels.OWNER: "prod"}
    world.resources.append(Resource("PrimaryIp", "8", f"{P}-cp3", own, protected=protected, location="hel1"))
    assert not any("new address" in problem.cause for problem in world.advisories(running))
    assert refused(world, moved) == ["deletionProtection"] * protected
    assert protected or any("new address" in problem.cause for problem in world.advisories(moved))


def test_the_records_of_a_regions_own_stack_are_not_to_be_deleted_by_hand():
    whole = stack({"location": "hel1", "slot": 1, "stack": "prod-hel1"}, dns={"zone": "example.org"})
    world = World(whole).up(whole, {"partOf": "prod", "region": "hel1"})
    world.resources.append(RecordSet("ZoneRrset", "7", "t", {labels.OWNER: "prod-hel1"}, "A", "example.org"))
    (problem,) = world.refusals(edited(whole, {"regions.1": {"location": "fsn1", "slot": 0}}))
    assert "higher slot" in problem.fix
    assert refused(world, edited(whole, {"regions.1": {"location": "fsn1", "slot": 2}})) == []


def test_a_delegation_covers_whole_labels_only():
    world = World()
    world.resources.append(RecordSet("ZoneRrset", "7", "op", {}, "NS", "example.org"))
    assert refused(world, DNS | {"fqdn": "shop.example.org"}) == []


def test_a_gateway_goes_with_the_last_private_pool_of_its_zone():
    assert refused(World(PRIVATE), stack({"location": "fsn1", "controlPlane": {"schedulable": True}})) == []
    whole = stack(*PRIVATE["regions"], {"location": "ash", "stack": "prod-ash"}, gateway={})
    world = World(whole).up(whole, {"partOf": "prod", "region": "ash", "workers": {"publicAddress": False}})
    assert refused(world, edited(whole, NO_WORKERS)) == []


def test_a_new_gateway_takes_a_size_in_stock_and_a_name_that_is_free():
    data = PRIVATE | {"gateway": {"fallbackSizes": ["cx23"]}}
    world = World().sell_out("cpx12")
    assert of_gateway(world, data) == (True, "cx23", "fsn1")
    world.resources.append(Resource("PrimaryIp", "8", f"{P}-gateway", {}, protected=True, location="fsn1"))
    assert refused(world, data) == ["fqdn"]
    assert refused(world, stack()) == []


def test_a_size_must_be_in_stock_in_every_location_of_a_pool():
    data = stack({"location": "fsn1", "workers": {"count": 2, "locations": ["hel1", "fsn1"]}})
    assert refused(World().sell_out("cpx32", still_in=("fsn1",)), data) == ["regions[0].workers.size"]


def test_a_suggested_fallback_has_the_pools_architecture():
    world = World()
    world.sell_out(*(name for name in world.sizes if name.startswith("cax")))
    data = stack({"location": "fsn1", "workers": {"size": "cax21", "fallbackSizes": ["cax31"]}})
    (problem,) = world.refusals(data)
    assert not problem.edits


def test_keeping_the_size_also_drops_the_fallbacks_of_another_architecture():
    arm = edited(FALLING, {"regions.0.workers.size": "cax31", "regions.0.workers.fallbackSizes": ["cax41"]})
    assert refused(World(FALLING), arm) == ["regions[0].workers.size"]

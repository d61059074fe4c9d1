"""The changes that go through, and what is said about them."""

import re

import pytest

from sovereign.errors import Source
from sovereign.observed.resources import Resource, Server
from sovereign.plan import labels
from tests.review.stacks import BIG, CPS, FIVE, LONGHORN, PART, RESTORED, SAVED, SOLO, SPLIT, THREE
from tests.review.world import HA, MESH, P, World, applied, edited, edits_of, plan_of, stack


def moves(world, data, **options):
    verdict = world.review(data, **options)
    assert not verdict.refusals
    found = {
        kind: [s.name.removeprefix(f"{P}-") for rollout in verdict.rollouts for s in getattr(rollout, kind)]
        for kind in ("created", "resized", "leaving")
    }
    return {kind: " ".join(names) for kind, names in found.items() if names}


def pools(*names):
    return stack({"location": "fsn1", "pools": {name: {"count": 2} for name in names}})


@pytest.mark.parametrize("data", [SOLO, BIG, THREE, SPLIT, LONGHORN])
def test_an_unchanged_stack_moves_nothing_and_hears_nothing(data):
    assert moves(World(data), data) == {}
    assert World(data).advisories(data) == []


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (pools("a", "b", "c"), pools("a", "c"), {"leaving": "b1 b2"}),
        (pools("a", "b", "c"), pools("c", "b", "a"), {}),
        (pools("a"), pools("z"), {"created": "z1 z2", "leaving": "a1 a2"}),
        (pools("w"), stack({"location": "fsn1", "workers": {"count": 2}}), {}),
        (SOLO, BIG, {"created": "cp2 cp3 w1 w2"}),
        (FIVE, BIG, {"leaving": "cp4 cp5"}),
        (BIG, edited(BIG, {"regions.0.controlPlane.size": "cpx32"}), {"resized": "cp1 cp2 cp3"}),
        (stack("fsn1", "hel1", **MESH), THREE, {"created": "nbg1-cp1"}),
        (BIG, edited(BIG, {"image": "other", "gitops.substitute.A": "b", "k3s.server.etcd-arg": "x"}), {}),
        (
            THREE,
            stack(*({"location": n, "slot": s} for s, n in [(2, "nbg1"), (0, "fsn1"), (1, "hel1")]), **MESH),
            {},
        ),
        (SOLO, edited(SOLO, {"regions.0.podCidr": "10.42.0.0/16", "regions.0.name": "fsn1"}), {}),
    ],
)
def test_a_change_moves_only_the_servers_that_it_names(before, after, expected):
    assert moves(World(before), after) == expected


def test_a_grown_server_can_go_back_since_its_disk_was_kept():
    world = World(BIG).up(edited(BIG, {"regions.0.workers.size": "cpx52"}))
    assert moves(world, BIG) == {"resized": "w1 w2"}


def test_a_server_renamed_in_the_console_is_still_itself():
    assert moves(World(BIG).alter("w1", name="pet"), BIG) == {}


def test_a_lost_first_server_comes_back_without_founding():
    world = World(BIG).lose("cp1")
    assert moves(world, BIG) == {"created": "cp1"}
    assert not world.review(BIG).rollouts[0].founds


@pytest.mark.parametrize(("refused", "founds"), [("cp1", True), ("cp2", False)])
def test_a_failed_first_update_is_resumed(refused, founds):
    world = World(BIG, founded=False, refused=[refused, "w2"])
    assert moves(world, BIG) == {"created": f"{refused} w2"}
    assert world.review(BIG).rollouts[0].founds == founds


def test_a_lone_server_that_never_answered_can_be_rebuilt_for_other_storage():
    world = World(stack(storage="longhorn"), founded=False)
    verdict = world.review(stack(storage="local-path"), rebuild=[f"{P}-cp1"])
    assert not verdict.refusals
    assert (verdict.rollouts[0].founds, verdict.rollouts[0].first_storage) == (True, "local-path")


def test_servers_remember_their_storage_before_there_is_a_record():
    world = World(BIG, founded=False).up(LONGHORN)
    assert world.review(LONGHORN).rollouts[0].record[labels.FIRST_STORAGE] == "local-path"


def test_a_lone_server_can_be_rebuilt_once_the_control_plane_has_grown():
    world, rebuild = World(SOLO), [f"{P}-cp1"]
    grown = applied(SOLO, edits_of(world.refusals(SOLO, rebuild=rebuild)))
    assert "First run `pulumi up`" in world.refusals(grown, rebuild=rebuild)[0].fix
    assert moves(world.up(grown), grown, rebuild=rebuild) == {"created": "cp1"}


def test_the_printed_replace_command_changes_the_architecture_of_every_pool():
    before = stack(HA, {"location": "hel1", "workers": {}})
    arm = {"regions.0.workers.size": "cax31", "regions.0.controlPlane.size": "cax21"}
    world, data = World(before), edited(before, arm | {"regions.1.workers.size": "cax31"})
    (command,) = {re.search("`(.*)`", problem.fix)[1] for problem in world.refusals(data)}
    assert command.startswith("sovereign replace --stack prod ")
    queue = command.split()[4:]
    assert moves(world, data, rebuild=queue) == moves(world, data, outdated=True)
    world.up(data, rebuild=queue)
    assert world.refusals(data) == []


def test_a_half_rebuilt_pool_is_not_told_to_keep_a_size_that_the_other_half_cannot_take():
    data = edited(BIG, {"regions.0.workers.size": "cax31"})
    (refusal,) = World(BIG).alter("w1", size="cax31").refusals(data)
    assert refusal.fix.endswith(f"--stack prod {P}-w2`")
    assert not refusal.edits


def test_a_dead_region_does_not_hold_the_others():
    verdict = World(THREE).lose("hel1-cp1").review(edited(THREE, {"regions.1.controlPlane.size": "cx21"}))
    assert not verdict.refusals
    assert [rollout.region.name for rollout in verdict.rollouts if rollout.halted] == ["hel1"]


def test_a_restore_fires_once():
    world = World(SAVED).lose("cp1", "cp2").alter("cp3", running=False)
    accepted = RESTORED | {"discardVolumesOn": [f"{P}-cp3"]}
    assert moves(world, accepted) == {"created": "cp1 cp2 cp3"}
    world.up(accepted)
    assert moves(world, RESTORED) == {}
    assert moves(world.up(SAVED), RESTORED) == {}
    assert not world.lose("cp1").review(RESTORED).rollouts[0].restoring


def test_a_restore_that_broke_off_keeps_the_servers_that_it_made():
    world = World(SAVED).lose("cp2", "cp3")
    mark = {labels.RESTORE: labels.restore(plan_of(RESTORED).primary)}
    world.alter("cp1", labels=world.servers[f"{P}-cp1"].labels | mark)
    assert moves(world, RESTORED) == {"created": "cp2 cp3"}


def test_a_restore_may_have_a_smaller_control_plane():
    smaller = edited(RESTORED, {"regions.0.controlPlane.count": 1})
    assert moves(World(SAVED).lose(*CPS), smaller) == {"created": "cp1"}


def test_a_withdrawn_size_does_not_block_running_servers():
    world = World(BIG).sell_out("cpx22", "cpx32")
    assert world.refusals(BIG) == []
    assert "no cpx32" in world.refusals(BIG, rebuild=[f"{P}-w1"])[0].cause


def test_protection_comes_off_in_an_update_of_its_own():
    world = World(BIG | {"deletionProtection": True}).up(BIG)
    assert moves(world, edited(BIG, {"regions.0.workers.count": 1})) == {"leaving": "w2"}


def test_a_retired_primary_leaves_the_next_region_its_own_identity():
    world, data = World(THREE), edited(THREE, {"regions.0": None})
    data = applied(data, edits_of(world.refusals(data)))
    primary = plan_of(data).primary
    assert (primary.name, primary.prefix, primary.mesh_name, primary.mesh_id) == (
        "hel1",
        f"{P}-hel1",
        "t-hel",
        2,
    )
    assert moves(world, data) == {}
    deleted, handed_over = world.advisories(data)
    assert "deletes fsn1" in deleted.cause
    assert "hel1 has the lowest slot" in handed_over.cause
    assert world.up(data).advisories(data) == []
    (taken,) = world.advisories(edited(data, {"regions.2": {"location": "fsn1", "name": "new", "slot": 0}}))
    assert "outputs from hel1" in taken.cause


KIT_OWNED = stack(cilium={"helmRelease": {"name": "cilium"}}, flux={"helmRelease": {"name": "flux"}})


@pytest.mark.parametrize(
    ("before", "change", "words"),
    [
        (SOLO, MESH | {"joinMesh": "restart-all-pods"}, "takes a mesh identity"),
        (SOLO, {"ingress": "none"}, f"deletes {P}-lb"),
        (SOLO, {"bootManifests": [{"url": "https://example.org/a.yaml"}]}, "does not reach fsn1"),
        (KIT_OWNED, {"cilium.values.debug.enabled": True}, "does not reach fsn1"),
        (KIT_OWNED, {"flux.version": "2.99.0"}, "does not reach fsn1"),
        (SOLO, {"encryptPodTraffic": False}, "until every Cilium agent has restarted"),
        (SOLO, {"loadBalancer.proxyProtocol": False}, "New connections fail"),
    ],
)
def test_what_a_run_will_do_or_leave_undone_is_said_until_it_has_run(before, change, words):
    world, data = World(before), edited(before, change)
    (advisory,) = world.advisories(data)
    assert words in advisory.cause
    assert world.up(data).advisories(data) == []


def test_a_refused_run_announces_nothing():
    assert World(BIG).review(edited(BIG, {"fqdn": "u.example.org"})).advisories == ()


@pytest.mark.parametrize("key", ["forceRemove", "discardVolumesOn"])
def test_an_acknowledgement_that_has_served_is_to_be_taken_out(key):
    world, data = World(BIG), edited(BIG, {"regions.0.workers.count": 1, key: [f"{P}-w2"]})
    assert edits_of(world.advisories(data)) == []
    assert key not in applied(data, edits_of(world.up(data).advisories(data)))


def test_a_tofu_deployment_of_the_same_fqdn_is_not_adopted():
    world, theirs = World(), {labels.FQDN: "t.example.org"}
    world.resources = [
        Resource("Network", "1", f"{P}-net", theirs),
        Server("Server", "2", f"{P}-cp1", theirs | {labels.ROLE: "control-plane"}, "cpx22", 80, "127.0.0.2"),
    ]
    (refusal,) = world.refusals(SOLO)
    assert f"{P}-cp1, {P}-net" in refusal.cause and "tofu" in refusal.cause
    assert not refusal.edits
    assert world.refusals(stack(fqdn="u.example.org")) == []


def test_another_sovereign_in_the_project_is_left_alone():
    other = stack(fqdn="u.example.org", owner="other")
    assert moves(World(THREE).up(other), THREE) == {}


class TestARegionsOwnStack:
    def test_each_stack_moves_only_its_own_servers(self):
        world = World(SPLIT)
        assert moves(world, SPLIT, part=PART) == {"created": " ".join(f"hel1-cp{n}" for n in range(1, 6))}
        assert moves(world.up(SPLIT, PART), SPLIT) == moves(world, SPLIT, part=PART) == {}

    def test_the_sovereigns_stack_guards_its_identity(self):
        (refusal,) = World(SPLIT).up(SPLIT, PART).refusals(edited(SPLIT, {"regions.1.clusterMeshId": 9}))
        assert refusal.path == ("regions", 1, "clusterMeshId")

    def test_a_fix_names_the_stack_whose_file_has_the_key(self):
        data = edited(SPLIT, {"regions.1.controlPlane.count": 1})
        world, here = World(data).up(data, PART), Source(stack="prod-hel1")
        (count,) = world.refusals(data, PART, [f"{P}-hel1-cp1"])
        assert count.format(here).endswith("--stack prod --path 'sovereign:regions[1].controlPlane.count' 3")
        (size,) = world.refusals(data, PART | {"controlPlane": {"size": "cax21"}})
        assert size.format(here).endswith("--stack prod-hel1 --path sovereign:controlPlane.size cpx22")

    def test_a_renamed_one_is_told_its_former_owner(self):
        world = World(SPLIT).up(SPLIT, PART | {"owner": "former"})
        assert moves(world, SPLIT, part=applied(PART, edits_of(world.refusals(SPLIT, PART)))) == {}

    def test_it_cannot_turn_to_another_sovereign(self):
        (refusal,) = World(SPLIT).up(SPLIT, PART).refusals(SPLIT, PART | {"partOf": "other"})
        assert refusal.path == ("partOf",)

    def test_it_cannot_turn_to_another_region(self):
        data = edited(SPLIT, {"regions.2": {"location": "nbg1", "stack": "prod-nbg1"}})
        world = World(data).up(data, PART)
        (refusal,) = world.refusals(data, {"partOf": "prod", "region": "nbg1", "owner": "prod-hel1"})
        assert applied({}, refusal.edits) == {"region": "hel1"}


@pytest.mark.parametrize("founded", [True, False])
def test_starting_anew_is_offered_only_for_a_cluster_that_never_answered(founded):
    (refusal,) = World(SOLO, founded=founded).refusals(edited(SOLO, {"k3s.server.cluster-domain": "other"}))
    assert ("destroy" in refusal.fix) != founded


def test_protection_can_be_taken_off_what_is_left_of_a_lost_control_plane():
    protected = BIG | {"deletionProtection": True}
    world = World(protected).lose("cp1", "cp2")
    assert "no majority" in world.refusals(protected)[0].cause
    assert not world.review(BIG).refusals

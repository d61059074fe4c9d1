"""Every refusal, and that the edits it prints make it go with no other in its place."""

from dataclasses import dataclass, field

import pytest

from sovereign import pins
from sovereign.errors import Source, key
from tests.review.stacks import (
    BIG,
    CPS,
    FIVE,
    LONGHORN,
    NO_WORKERS,
    PART,
    RESTORED,
    SAVED,
    SOLO,
    SPLIT,
    THREE,
)
from tests.review.world import FAR, HA, MESH, NEXT, OLD, PIN, P, World, applied, edited, edits_of, stack

NAMED = stack(
    "fsn1", {"location": "hel1", "name": "dr", "clusterMeshName": "own", "clusterMeshId": 7}, **MESH
)
WIDE = stack("fsn1", "ash", **MESH)
LOCAL = THREE | {"storage": "local-path"}


@dataclass
class Case:
    running: dict
    change: dict
    """Changes by key, or whole new settings."""
    places: str
    word: str
    then: object = None
    """What has happened to the world since."""
    rebuild: str = ""
    first_up: dict = field(default_factory=dict)

    def setup(self):
        world = World(self.running, **self.first_up)
        if self.then:
            self.then(world)
        data = self.change if "gitops" in self.change else edited(self.running, self.change)
        return world, data, [f"{P}-{name}" for name in self.rebuild.split()]


def answers(world):
    """The cluster came up, although the update had failed."""
    world.nodes = World(SOLO).nodes


def runs(**charts):
    return lambda world: world.more.update(charts={"cilium": pins.CILIUM} | charts)


FAILED = {"founded": False}
NO_SERVER = {"founded": False, "refused": ["cp1"]}
CASES = {
    "fqdn": Case(THREE, {"fqdn": "u.example.org"}, "fqdn", "replaces every server"),
    "primary's mesh name": Case(THREE, {"clusterMeshName": "x"}, "clusterMeshName", "t-fsn to x"),
    "the Sovereign's mesh id": Case(THREE, {"clusterMeshId": 9}, "clusterMeshId", "1 to 9"),
    "leaving the mesh": Case(
        THREE, {"clusterMeshId": None, "clusterMeshName": None}, "clusterMeshName clusterMeshId", "embeds"
    ),
    "override added": Case(THREE, {"regions.1.clusterMeshId": 9}, "regions[1].clusterMeshId", "2 to 9"),
    "override removed": Case(NAMED, {"regions.1.clusterMeshName": None}, "regions[1].clusterMeshName", "own"),
    "base and override at once": Case(
        NAMED,
        {"clusterMeshId": 2, "regions.1.clusterMeshId": 8},
        "clusterMeshId regions[1].clusterMeshId",
        "id",
    ),
    "pod range": Case(THREE, {"regions.2.podCidr": "10.200.0.0/16"}, "regions[2].podCidr", "10.44.0.0/16"),
    "service range": Case(
        SOLO, {"regions.0.serviceCidr": "10.200.0.0/16"}, "regions[0].serviceCidr", "10.96"
    ),
    "node address": Case(THREE, {"nodeAddress": "public"}, "nodeAddress", "private to public"),
    "last far region retired": Case(WIDE, {"regions.1": None, "retire": ["ash"]}, "nodeAddress", "public to"),
    "location": Case(NAMED, {"regions.1.location": "nbg1"}, "regions[1].location", "hel1 to nbg1"),
    "location and slot": Case(
        NAMED,
        {"regions.1.location": "nbg1", "regions.1.slot": 4},
        "regions[1].location regions[1].slot",
        "dr",
    ),
    "location as name": Case(SOLO, {"regions.0.location": "nbg1"}, "regions[0]", "in the place of"),
    "renamed": Case(THREE, {"regions.1.name": "dr"}, "regions[1]", "in the place of"),
    "name taken off": Case(NAMED, {"regions.1.name": None}, "regions[1]", "in the place of"),
    "reordered": Case(
        THREE, stack("fsn1", "nbg1", "hel1", **MESH), "regions[2].slot regions[1].slot", "slot"
    ),
    "middle dropped": Case(THREE, {"regions.1": None}, "regions regions[1].slot", "hel1"),
    "middle retired": Case(THREE, {"regions.1": None, "retire": ["hel1"]}, "regions[1].slot", "2 to 1"),
    "primary dropped": Case(THREE, {"regions.0": None}, "regions regions[0].slot regions[1].slot", "fsn1"),
    "two dropped": Case(
        THREE, stack("fsn1", **MESH, retire=["old"]), "regions regions", "gone from the list"
    ),
    "inserted": Case(
        stack("fsn1", "hel1", **MESH), stack("fsn1", "nbg1", "hel1", **MESH), "regions[2].slot", "1 to 2"
    ),
    "two put in front": Case(
        stack("fsn1", "hel1"), stack("nbg1", "ash", "fsn1", "hel1"), "regions[2].slot regions[3].slot", "slot"
    ),
    "middle retired and one appended": Case(
        stack("fsn1", "hel1", "nbg1"),
        stack("fsn1", "nbg1", "ash", retire=["hel1"]),
        "regions[1].slot",
        "2 to 1",
    ),
    "two retired for two new": Case(
        stack("fsn1", "hel1", "nbg1"),
        stack("fsn1", "ash", "hil", retire=["hel1", "nbg1"]),
        "regions[1].slot regions[2].slot",
        "until that region has been deleted",
    ),
    "joining a mesh": Case(stack("fsn1", "hel1"), MESH, "joinMesh", "restarted"),
    "a second region with a mesh": Case(SOLO, stack("fsn1", "hel1", **MESH), "joinMesh", "restarted"),
    "first name": Case(SOLO, {"clusterMeshName": "t-fsn"}, "joinMesh", "restarted"),
    "handed to another stack": Case(THREE, {"regions.1.stack": "prod-hel1"}, "regions[1].stack", "handing"),
    "owner changed": Case(SOLO, {"owner": "other"}, "fqdn", "made by another stack (prod)"),
    "3 to 1": Case(BIG, {"regions.0.controlPlane.count": 1}, "regions[0].controlPlane.count", "majority"),
    "5 to 1": Case(FIVE, {"regions.0.controlPlane.count": 1}, "regions[0].controlPlane.count", "majority"),
    "5 to 3 with one lost": Case(
        FIVE, BIG, "regions[0].controlPlane.count", "majority", lambda world: world.lose("cp2")
    ),
    "architecture": Case(
        BIG, {"regions.0.workers.size": "cax31"}, "regions[0].workers.size", "architectures"
    ),
    "lone server's architecture": Case(
        SOLO, {"regions.0.controlPlane.size": "cax21"}, "regions[0].controlPlane.size", "architectures"
    ),
    "smaller disk": Case(
        BIG, {"regions.0.workers.size": "cpx22"}, "regions[0].workers.size", "cannot shrink"
    ),
    "downgrade": Case(THREE, {"k3sVersion": OLD}, "k3sVersion k3sVersion k3sVersion", "cannot be downgraded"),
    "own pin removed": Case(
        edited(THREE, {"regions.1.k3sVersion": FAR}), THREE, "k3sVersion", f"hel1 runs {FAR}"
    ),
    "skipped minor": Case(BIG, {"k3sVersion": FAR}, "k3sVersion", "skip a minor"),
    "skipped minor, half upgraded": Case(
        BIG, {"k3sVersion": FAR}, "k3sVersion", "skip a minor", lambda world: world.node("cp1", version=NEXT)
    ),
    "pin below an upgraded node": Case(
        BIG, {"k3sVersion": "v1.35.9+k3s1"}, "k3sVersion", NEXT, lambda world: world.node("cp1", version=NEXT)
    ),
    "server joining below the others": Case(
        SOLO, {"regions.0.controlPlane.count": 3}, "k3sVersion", NEXT, lambda w: w.node("cp1", version=NEXT)
    ),
    "back to local-path": Case(LONGHORN, {"storage": "local-path"}, "storage", "began with longhorn"),
    "own storage removed": Case(edited(LOCAL, {"regions.1.storage": "longhorn"}), LOCAL, "storage", "hel1"),
    "last worker removed": Case(
        BIG, {"regions.0.workers": None}, "regions[0].controlPlane.schedulable", "nowhere to run"
    ),
    "every worker tainted": Case(
        BIG, {"regions.0.workers.taints": ["a=b:NoExecute"]}, "regions[0].controlPlane.schedulable", "nowhere"
    ),
    "Cilium skips a minor": Case(SOLO, {"cilium.version": "1.22.0"}, "cilium.version", "cannot skip", runs()),
    "Cilium skips back": Case(SOLO, {"cilium.version": "1.18.1"}, "cilium.version", "cannot skip", runs()),
    "a mistyped Cilium taken out": Case(
        stack(cilium={"version": "1.30.3"}), SOLO, "cilium.version", "not installed", runs(cilium=None)
    ),
    "Cilium ahead of the record": Case(SOLO, {}, "cilium.version", "is left out", runs(cilium="1.21.1")),
    "Cilium behind the record": Case(SOLO, {}, "cilium.version", "is left out", runs(cilium="1.19.5")),
    "Flux ahead of the record": Case(SOLO, {}, "flux.version", "is left out", runs(flux="2.18.99")),
    "Longhorn skips a minor": Case(
        LONGHORN, {"versions.longhorn": "1.14.0"}, "versions.longhorn", "cannot skip", runs(longhorn="1.12.1")
    ),
    "Longhorn goes back": Case(LONGHORN, {}, "versions.longhorn", "downgraded", runs(longhorn="1.13.0")),
    "encryption turned off": Case(
        BIG, {"k3s.server.secrets-encryption": False}, "k3s.server.secrets-encryption", "could not read"
    ),
    "local volume": Case(
        BIG, {"regions.0.workers.count": 1}, "discardVolumesOn", "app/db", lambda world: world.hold(db="w2")
    ),
    "all replicas": Case(
        LONGHORN,
        {**NO_WORKERS, "discardVolumesOn": ["other"]},
        "discardVolumesOn discardVolumesOn",
        "app/db",
        lambda world: world.hold("longhorn", db="w1 w2"),
    ),
    "other replica is down": Case(
        LONGHORN,
        {"regions.0.workers.count": 1},
        "discardVolumesOn",
        f"{P}-w2 would",
        lambda world: world.hold("longhorn", db="w1 w2").node("w1", ready=False),
    ),
    "other replica's server is lost": Case(
        LONGHORN,
        {"regions.0.workers.count": 1},
        "discardVolumesOn",
        f"{P}-w2 would",
        lambda world: world.hold("longhorn", db="w1 w2").lose("w1"),
    ),
    "rebuilding a volume's node": Case(
        BIG, {}, "discardVolumesOn", "app/db", lambda w: w.hold(db="w2"), "w1 w2"
    ),
    "restore on a new region": Case(
        SAVED,
        {"regions.1": {"location": "hel1", "restore": {"snapshot": "x"}}},
        "regions[1].restore",
        "is new to this stack",
    ),
    "restore over running servers": Case(
        SAVED, RESTORED, "regions[0].restore discardVolumesOn", "still runs"
    ),
    "restore that deletes a survivor": Case(
        SAVED,
        RESTORED,
        "discardVolumesOn",
        f"{P}-cp3 would be deleted",
        lambda world: world.lose("cp1", "cp2").alter("cp3", running=False),
    ),
    "same snapshot again": Case(
        SAVED, RESTORED, "regions[0].restore", "no majority", lambda w: w.lose(*CPS).up(RESTORED).lose(*CPS)
    ),
    "restore that skips a minor": Case(
        SAVED, edited(RESTORED, {"k3sVersion": FAR}), "k3sVersion", "snapshot", lambda world: world.lose(*CPS)
    ),
    "restore that drops workers": Case(
        SAVED, edited(RESTORED, NO_WORKERS), "discardVolumesOn", "w2", lambda w: w.lose(*CPS)
    ),
    "sold out": Case(
        SOLO,
        {"regions.0.workers.count": 1},
        "regions[0].workers.size",
        "no cpx32",
        lambda w: w.sell_out("cpx32"),
    ),
    "not sold there": Case(
        SOLO,
        {"regions.1": {"location": "ash", "workers": {"size": "cax11"}}},
        "regions[1].workers.size",
        "ash",
    ),
    "withdrawn": Case(SOLO, {"regions.0.workers.size": "cx21"}, "regions[0].workers.size", "no cx21"),
    "sold out beside running servers": Case(
        BIG,
        {"regions.0.workers.count": 3},
        "regions[0].workers.size",
        "no cpx32",
        lambda w: w.sell_out("cpx32"),
    ),
    "failed: slot": Case(THREE, {"regions.2.slot": 5}, "regions[2].slot", "2 to 5", first_up=FAILED),
    "failed: fqdn": Case(SOLO, {"fqdn": "u.example.org"}, "fqdn", "replaces", first_up=FAILED),
    "failed: dropped": Case(THREE, {"regions.2": None}, "regions", "nbg1", first_up=FAILED),
    "failed: fewer servers": Case(
        BIG,
        {"regions.0.controlPlane.count": 1},
        "regions[0].controlPlane.count",
        "out of etcd",
        first_up=FAILED | {"refused": ["cp1", "cp3"]},
    ),
    "failed: storage": Case(
        LONGHORN, {"storage": "local-path"}, "storage", "began with longhorn", first_up=FAILED
    ),
    "failed: downgrade": Case(SOLO, {"k3sVersion": OLD}, "k3sVersion", PIN, answers, first_up=FAILED),
    "no server: primary moved": Case(SOLO, stack("nbg1"), "regions[0]", "still holds", first_up=NO_SERVER),
    "no server: second moved": Case(
        stack("fsn1", "hel1"), stack("fsn1", "nbg1"), "regions[1]", "still holds", first_up=NO_SERVER
    ),
    "no server: reordered": Case(
        stack("fsn1", "hel1"),
        stack("hel1", "fsn1"),
        "regions[1].slot regions[0].slot",
        "slot",
        first_up=NO_SERVER,
    ),
    "fewer addresses than another stack uses": Case(
        SPLIT,
        {"regions.1.controlPlane.count": 3},
        "regions[1].controlPlane.count",
        "hel1-cp4",
        lambda world: world.up(SPLIT, PART).lose("hel1-cp2", "hel1-cp5"),
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_printed_fix_makes_the_refusal_go(case):
    world, data, rebuild = case.setup()
    refusals = world.refusals(data, rebuild=rebuild)
    assert [key(problem.path).removeprefix("sovereign:") for problem in refusals] == case.places.split()
    assert case.word in refusals[0].cause
    assert all(problem.edits for problem in refusals)
    assert world.refusals(applied(data, edits_of(refusals)), rebuild=rebuild) == []


@pytest.mark.parametrize("name", ["own pin removed", "own storage removed"])
def test_a_fix_for_one_region_leaves_the_others_as_they_are(name):
    world, data, _ = CASES[name].setup()
    assert applied(data, edits_of(world.refusals(data))) == CASES[name].running


@pytest.mark.parametrize("name", ["downgrade", "the Sovereign's mesh id", "back to local-path"])
def test_a_setting_of_the_sovereigns_is_put_back_where_it_was(name):
    world, data, _ = CASES[name].setup()
    assert applied(data, edits_of(world.refusals(data))) == CASES[name].running


def test_removing_the_middle_region_prints_the_command_that_pins_the_last():
    world, data, _ = CASES["middle retired"].setup()
    (edit,) = edits_of(world.refusals(data))
    assert (
        edit.command(Source(stack="prod"))
        == "pulumi config set --stack prod --path 'sovereign:regions[1].slot' 2"
    )


BY_HAND = {
    "mesh across zones": Case(THREE, {"regions.3": {"location": "ash"}}, "regions", "across zones"),
    "shared k3s flag": Case(BIG, {"k3s.server.embedded-registry": True}, "k3s", "could not join"),
    "lone server lost": Case(
        SOLO, {}, "regions[0].restore", "New servers could not join it", lambda w: w.lose("cp1")
    ),
    "majority lost": Case(BIG, {}, "regions[0].restore", "1 of its 3", lambda w: w.lose("cp1", "cp3")),
    "one lost and one rebuilt": Case(
        BIG, {}, "regions[0].controlPlane.count", "majority", lambda world: world.lose("cp3"), "cp1"
    ),
    "unrecorded lone server rebuilt": Case(SOLO, {}, "", "its data", answers, "cp1", FAILED),
    "unknown node": Case(SOLO, {}, "", "no node", rebuild="w9"),
    "protected worker": Case(
        stack(HA, deletionProtection=True),
        {"regions.0.workers.count": 1, "deletionProtection": False},
        "deletionProtection",
        f"{P}-w2",
    ),
    "protected rebuild": Case(
        stack(HA, deletionProtection=True), {}, "deletionProtection", "w1", rebuild="w1"
    ),
    "protected region": Case(
        THREE | {"deletionProtection": True}, {"regions.2": None}, "retire", "protected"
    ),
    "names of another pool": Case(
        stack({"location": "fsn1", "pools": {"db": {"count": 11}}}),
        {"regions.0.pools": {"db1": {}}},
        "regions[0].pools.db1",
        "pool db in fsn1",
    ),
    "names of a retired region": Case(
        stack("fsn1", {"location": "hel1", "workers": {}}),
        {"regions.1": None, "retire": ["hel1"], "regions.0.pools": {"hel1-w": {}}},
        "regions[0].pools.hel1-w",
        "pool w in hel1",
    ),
    "nothing fits the running servers": Case(
        stack({"location": "fsn1", "workers": {"size": "cax41"}}),
        {"regions.0.workers.count": 2},
        "regions[0].workers.size",
        "no cax41",
        lambda world: world.sell_out("cax11", "cax21", "cax31", "cax41"),
    ),
    "dropped before its own stack": Case(
        SPLIT, {"regions.1": None, "retire": ["hel1"]}, "retire", "own stack", lambda w: w.up(SPLIT, PART)
    ),
    "taken from its own stack": Case(
        SPLIT, {"regions.1.stack": None}, "regions[1].stack", "another stack", lambda w: w.up(SPLIT, PART)
    ),
}


@pytest.mark.parametrize("case", BY_HAND.values(), ids=BY_HAND)
def test_a_refusal_that_no_edit_mends_says_what_to_do(case):
    world, data, rebuild = case.setup()
    (refusal,) = world.refusals(data, rebuild=rebuild)
    assert key(refusal.path).removeprefix("sovereign:") == case.places
    assert case.word in refusal.cause
    assert refusal.fix and not refusal.edits


@pytest.mark.parametrize("running", [True, False])
def test_no_one_is_told_to_retire_a_region_while_a_server_holds_its_etcd(running):
    (refusal,) = World(BIG).lose("cp1", "cp2").alter("cp3", running=running).refusals(BIG)
    assert f"Do not delete {P}-cp3" in refusal.cause and "retire" not in refusal.cause + refusal.fix
    assert "retire" in World(BIG).lose(*CPS).refusals(BIG)[0].fix


def test_a_mistyped_version_that_never_installed_can_be_corrected():
    mistyped = stack(storage="longhorn", cilium={"version": "1.30.3"}, versions={"longhorn": "1.12.11"})
    runs(cilium=None)(world := World(mistyped))
    assert (
        world.refusals(mistyped | {"cilium": {"version": "1.20.3"}, "versions": {"longhorn": "1.12.1"}}) == []
    )


def test_a_mistyped_k3s_version_is_not_kept_by_a_cluster_that_never_answered():
    world, unnamed = (
        World(stack(k3sVersion="v1.63.4+k3s1"), founded=False),
        edited(SOLO, {"k3sVersion": None}),
    )
    assert world.plan(unnamed).primary.k3s_version == pins.K3S

"""The whole command, gathering and the smoke test included, against small API servers on loopback."""

import json
import pickle
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from sovereign.commands.doctor import smoke
from sovereign.observed import queries
from tests.commands.doctor import healthy
from tests.commands.doctor.world import World, environment
from tests.live.loopback import Answer, dead, serve
from tests.support import ROOT


@pytest.fixture
def build(monkeypatch):
    with ExitStack() as stack:
        yield lambda **changes: World(stack, monkeypatch, **changes)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(smoke, "STEP_SECONDS", 1.5)


PASSED = {"volume": "ok", "ingress": "ok", "mesh": "ok", "cleanup": "ok"}
NOT_RUN = {"volume": "not run", "ingress": "not run", "mesh": "not run"}


def test_without_smoke_it_only_reads(build):
    world = build()
    assert set(world.examine().values()) == {"ok"}
    assert {request.method for fake in world.regions.values() for request in fake.requests} == {"GET"}
    assert world.fetched == []


def test_an_edit_that_was_not_applied_fails_every_region(build):
    world = build()
    world.plan = healthy.plan(packages=["htop"])
    assert {key: status for key, status in world.examine().items() if status != "ok"} == {
        ("fsn1", "settings"): "failure",
        ("hel1", "settings"): "failure",
    }


@pytest.mark.parametrize("silent", [False, True])
def test_a_dead_region_fails_and_holds_up_no_other(build, silent):
    world = build(timeouts={"probe": 1})
    with dead(silent=silent) as url:
        world.states["fsn1"] = replace(world.states["fsn1"], kubeconfig=healthy.kubeconfig(url))
        found = world.examine()
    assert found.pop(("fsn1", "api")) == "failure"
    assert {(region, status) for (region, _), status in found.items()} == {
        ("fsn1", "unknown"),
        ("hel1", "ok"),
    }


def test_an_api_that_refuses_every_read_is_a_failure(build):
    world = build()
    world.regions["hel1"].refuses = lambda request: request.path != "/readyz"
    assert world.examine()["hel1", "api"] == "failure"
    assert "denied by policy" in world.message("hel1", "api")


def test_regions_that_are_unbuilt_dropped_or_another_stacks_are_never_fine(build):
    world = build(regions=[*healthy.SETTINGS["regions"], {"location": "nbg1", "stack": "prod-nbg1"}])
    world.states["gone"] = world.states.pop("hel1")
    found = world.examine()
    assert {region: status for (region, check), status in found.items() if check == "api"} == {
        "fsn1": "ok",
        "hel1": "failure",
        "nbg1": "not run",
        "gone": "unknown",
    }
    assert {region for (region, _), status in found.items() if status == "ok"} == {"fsn1"}


def test_each_region_asks_the_bucket_for_its_own_folder(build):
    listing = (
        "<ListBucketResult><Name>etcd</Name><Contents><Key>a.example.com/fsn1/etcd-snapshot-cp1-4000000000</Key>"
        "<LastModified>2030-01-01T00:00:00.000Z</LastModified></Contents></ListBucketResult>"
    )
    empty = "<ListBucketResult><Name>etcd</Name></ListBucketResult>"
    with serve(lambda r: Answer(200, listing if "a.example.com%2Ffsn1%2F" in r.path else empty)) as (url, _):
        world = build(**healthy.backups(url))
        world.examine()
    assert "The newest, etcd-snapshot-cp1-4000000000," in world.message("fsn1", "snapshots")
    assert "etcd/a.example.com/hel1 has no snapshot" in world.message("hel1", "snapshots")


def test_the_smoke_test_passes_and_leaves_nothing(build):
    world = build()
    assert world.smoke() == {"fsn1": PASSED, "hel1": PASSED}
    assert world.left == set()
    here, there = world.regions.values()
    assert here.made("Namespace").keys() == there.made("Namespace").keys()
    assert "storageClassName" not in here.made("PersistentVolumeClaim")["volume"]["spec"]
    [call] = map(environment, here.made("Pod")["mesh"]["spec"]["containers"])
    service = urlsplit(call["URL"]).hostname
    assert (here.backend(service), there.backend(service)) == (None, call["PAGE"])
    for fake in (here, there):
        assert fake.made("Service")[service]["metadata"]["annotations"] == {
            "service.cilium.io/global": "true"
        }


def test_where_no_pod_can_run_nothing_is_made_dialled_or_passed(build):
    world = build()
    for fake in world.regions.values():
        fake.seen[queries.SCHEDULER].clear()
    assert world.smoke() == {"fsn1": NOT_RUN, "hel1": NOT_RUN}
    assert world.fetched == []
    assert {request.method for fake in world.regions.values() for request in fake.requests} == {"GET"}


@pytest.mark.parametrize(("others", "status"), [([], "not run"), ([{"location": "nbg1"}], "warning")])
def test_the_mesh_is_not_proved_while_a_peer_cannot_take_part(build, others, status):
    world = build(regions=[*healthy.SETTINGS["regions"], *others])
    world.regions["hel1"].seen[queries.SCHEDULER].clear()
    assert world.smoke()["fsn1"] == PASSED | {"mesh": status}


@pytest.mark.parametrize(("ingress", "status"), [("nodePorts", "ok"), ("none", "not run")])
def test_no_ingress_is_made_where_cilium_does_not_listen(build, ingress, status):
    world = build(ingress=ingress, clusterMeshName="", clusterMeshId=0)
    assert world.smoke()["fsn1"] == {"volume": "ok", "ingress": status, "cleanup": "ok"}
    assert world.regions["fsn1"].made("Ingress") == {}
    assert bool(world.fetched) == (status == "ok")


def test_each_step_fails_by_itself_with_its_cause_and_still_cleans_up(build, impatient):
    world = build()
    fake = world.regions["fsn1"]
    fake.page = lambda host: "somebody else's page"
    fake.pods = {
        "volume": {
            "phase": "Pending",
            "conditions": [{"reason": "Unschedulable", "message": "unbound claim"}],
        },
        "mesh": {"phase": "Running", "containerStatuses": [{"name": "slot-1", "state": {"running": {}}}]},
    }
    failed = dict.fromkeys(NOT_RUN, "failure")
    assert world.smoke() == {"fsn1": PASSED | failed, "hel1": PASSED}
    causes = {"volume": "unbound claim", "ingress": "not the test's page", "mesh": "slot-1 is running"}
    assert all(cause in world.message("fsn1", f"smoke-{step}") for step, cause in causes.items())
    assert world.left == set()


def test_a_failed_pod_and_a_refused_object_are_reported_with_no_wait(build):
    world = build()
    ended = {"name": "volume", "state": {"terminated": {"exitCode": 1, "reason": "Error"}}}
    world.regions["fsn1"].pods["volume"] = {"phase": "Failed", "containerStatuses": [ended]}
    world.regions["hel1"].refuses = lambda request: "/pods/" in request.path
    assert world.smoke() == {
        "fsn1": PASSED | {"volume": "failure"},
        "hel1": {"setup": "failure", "cleanup": "ok"},
    }
    assert world.message("fsn1", "smoke-volume") == "The pod volume failed: volume is terminated Error."
    assert world.left == set()


def test_a_namespace_that_stays_is_a_failure_with_the_command(build, monkeypatch):
    monkeypatch.setattr(smoke, "CLEANUP_SECONDS", 1.5)
    world = build()
    world.regions["hel1"].refuses = lambda request: request.method == "DELETE"
    assert world.smoke() == {"fsn1": PASSED, "hel1": PASSED | {"cleanup": "failure"}}
    [namespace] = world.regions["hel1"].made("Namespace")
    assert f"kubectl delete namespace {namespace}" in world.message("hel1", "smoke-cleanup")
    assert world.told[-1] == world.message("hel1", "smoke-cleanup")


def test_with_the_controller_a_service_is_proved_and_deleted(build):
    world = build(cloudController=True)
    world.regions["hel1"].seen[queries.SCHEDULER].clear()
    assert world.smoke() == {
        "fsn1": PASSED | {"service": "ok", "mesh": "not run"},
        "hel1": NOT_RUN | {"service": "not run"},
    }
    assert world.regions["fsn1"].made("Service")["balanced"]["spec"]["type"] == "LoadBalancer"
    assert world.left == set()


def test_a_service_with_no_balancer_or_the_wrong_page_fails_and_is_deleted(build, impatient):
    world = build(cloudController=True)
    waiting, wrong = world.regions.values()
    waiting.pods["balanced"] = {}
    waiting.seen[queries.SERVICE_EVENTS].append(
        healthy.item("a/e", involvedObject={}, message="limit reached")
    )
    wrong.backend = lambda service: "somebody else's page"
    assert [steps["service"] for steps in world.smoke().values()] == ["failure"] * 2
    assert "limit reached" in world.message("fsn1", "smoke-service")
    assert "not the test's page" in world.message("hel1", "smoke-service")
    assert world.left == set()


# The real command, with only the reading of Pulumi's state replaced.
COMMAND = """
import pickle, sys, types
from sovereign.commands import cli
from sovereign.commands.doctor import settings, smoke
from sovereign.live import state
from tests.commands.doctor import healthy

settings._with_secrets = lambda plan: plan
smoke.HTTP_PORT, regions = pickle.load(sys.stdin.buffer)
stored = dict(plan=healthy.plan(), regions=regions, records={}, deployment={})
state.read = lambda name: types.SimpleNamespace(name=name, **stored)
cli.main()
"""


def command(world, *words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(
        [sys.executable, "-c", COMMAND, "doctor", "--stack=prod", *words],
        cwd=ROOT,
        **pipes,
    )
    pickle.dump((smoke.HTTP_PORT, world.states), process.stdin)
    process.stdin.flush()
    return process


@pytest.mark.parametrize("failures", [0, 1])
def test_the_command_prints_only_json_and_exits_1_on_a_failure(build, failures):
    world = build()
    del world.regions["hel1"].seen[queries.CILIUM][:failures]
    with command(world, "--json", "--smoke") as process:
        out, _ = process.communicate(timeout=120)
    assert (process.returncode, json.loads(out)["counts"]["failure"]) == (failures, failures)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.usefixtures("ctrl_c")
def test_an_interrupted_smoke_test_cleans_up(build, sent):
    world = build()
    world.regions["fsn1"].pods["volume"] = {"phase": "Pending"}
    with command(world, "--smoke") as process:
        waited = world.regions["fsn1"].waited_on.wait(120)
        process.send_signal(sent)
        _, err = process.communicate(timeout=120)
    assert (waited, process.returncode, world.left) == (True, 128 + sent, set())
    assert b"Traceback" not in err

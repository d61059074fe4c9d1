"""An add-on that is only put on the list is rendered, probed, waited for and judged."""

import runpy
from dataclasses import replace

import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube import addons as waits
from sovereign.live.kube import probe
from sovereign.observed import queries
from sovereign.observed.queries import for_condition, for_object
from sovereign.render import addons, objects
from sovereign.render.addons.model import Addon, ObjectRef, Phase, Released, Running, Stage
from sovereign.render.inputs import ClusterHistory, stand_in
from sovereign.render.kube import StagedManifest, make
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import judge
from tests.live.kube.fake import Fake, run
from tests.render.support import render

GREETER = ObjectRef("apps/v1", "Deployment", "greeting", "greeter")
GREETING = ObjectRef("example.org/v1", "Greeting", "greeting", "hello")
MANIFESTS = [StagedManifest("greeter", make(*GREETER)), StagedManifest("greetings", make(*GREETING))]
MADE_UP = Addon(
    name="greeter",
    wanted=lambda region, history: region.location == "fsn1" or "greeter" in history.addons,
    stages=(Stage("greeter", Phase.AFTER_BOOT), Stage("greetings", Phase.AFTER_BOOT, wait_for_kinds=True)),
    manifests=lambda region, inputs: MANIFESTS,
    installed=GREETER,
    ready=(Running(GREETER, runbook="Nobody greets"),),
)
READY = {"observedGeneration": 1, "updatedReplicas": 1, "readyReplicas": 1}
CLASS = make("storage.k8s.io/v1", "StorageClass", None, "local-path")
WANTED, UNWANTED = healthy.plan().regions


@pytest.fixture
def listed(monkeypatch):
    monkeypatch.setattr(addons, "ADDONS", [*addons.ADDONS, MADE_UP])


def afresh(module):
    """The module's names as they would be had the add-on been listed at import."""
    return runpy.run_path(module.__file__)


def greeter(manager="sovereign", **status):
    return make(*GREETER, metadata={"managedFields": [{"manager": manager}]}, status=status)


def test_it_is_rendered_where_it_is_wanted_after_the_boot_and_before_an_upgrade(listed):
    fresh = afresh(objects)
    assert fresh["AFTER_BOOT"] == (*objects.AFTER_BOOT, "greeter", "greetings")
    rendered = fresh["objects"](WANTED, stand_in(WANTED))
    assert rendered[-2:] == MANIFESTS
    assert "Namespace/greeting" in [manifest.name for manifest in rendered]
    assert MANIFESTS[0] not in fresh["objects"](UNWANTED, stand_in(UNWANTED))


@pytest.mark.parametrize(("manager", "installed"), [("sovereign", {"greeter"}), ("flux", set())])
def test_it_is_probed(listed, manager, installed):
    cluster = Fake(make("v1", "Namespace", None, "kube-system", metadata={"uid": "u"}), greeter(manager))
    assert run(probe.observe(cluster)).addons == installed


@pytest.mark.parametrize("lack", READY)
def test_it_is_waited_for(listed, lack):
    starting = greeter(**READY | {lack: 0})
    with pytest.raises(SovereignError, match=r"(?s)Deployment greeting/greeter: it has no.*'Nobody greets'"):
        run(waits.wait(Fake(CLASS, starting), WANTED, MANIFESTS))
    assert run(waits.wait(Fake(CLASS, starting).at(10, greeter(**READY)), WANTED, MANIFESTS)) == []


def test_it_is_not_waited_for_after_other_stages(listed):
    assert run(waits.wait(Fake(CLASS), WANTED, MANIFESTS[1:])) == []


def test_its_own_kind_is_waited_for(listed):
    run(waits.prepare(Fake(), WANTED, MANIFESTS, MANIFESTS[0].stage))
    with pytest.raises(SovereignError, match="to know the kind Greeting"):
        run(waits.prepare(Fake(), WANTED, MANIFESTS, MANIFESTS[1].stage))


@pytest.mark.parametrize(
    ("region", "found", "fault"),
    [
        (WANTED, [greeter(**READY)], None),
        (WANTED, [], "does not exist"),
        (WANTED, [greeter()], "has no ready pod"),
        (UNWANTED, [], None),
        (UNWANTED, [greeter()], "has no ready pod"),
        (UNWANTED, [greeter("flux")], None),
    ],
)
def test_it_is_judged(listed, region, found, fault):
    query, seen = for_object(GREETER), healthy.evidence(region)
    assert query in queries.for_doctor()
    seen.cluster.answers[query] = found
    message = f"greeter: Deployment greeting/greeter {fault}. See 'Nobody greets' in the runbook."
    failures = [(f.check, f.message) for f in judge(seen) if f.status != "ok"]
    assert failures == ([("addons", message)] if fault else [])


@pytest.mark.parametrize(
    ("settings", "status"), [({}, "failure"), ({"flux": {"helmRelease": {"name": "flux"}}}, "ok")]
)
def test_a_chart_without_a_release_fails_unless_flux_has_taken_it_over(settings, status):
    seen = healthy.evidence(healthy.plan(**settings).regions[0])
    seen.cluster.answers[for_condition(Released("flux", "flux-system"))] = []
    assert [f.status for f in judge(seen) if f.check == "addons"] == [status]


def test_a_chart_is_waited_for():
    solo = render()
    with pytest.raises(SovereignError, match="Helm to release cilium: it has no deployed revision"):
        run(waits.wait(Fake(CLASS), solo.region, solo.entries))


@pytest.mark.parametrize(
    ("change", "message"), [({"stage": "flux"}, "does not declare"), ({"boot": True}, "boot does not apply")]
)
def test_a_manifest_in_the_wrong_stage_is_refused(change, message):
    wrong = replace(MADE_UP, manifests=lambda region, inputs: [replace(MANIFESTS[0], **change)])
    with pytest.raises(ValueError, match=message):
        list(wrong.render(WANTED, stand_in(WANTED)))


def test_every_chart_has_a_condition_in_its_own_namespace():
    everything = render(history=ClusterHistory(addons=frozenset(addons.markers())))
    declared = {
        c.chart: c.namespace for _, c, _ in addons.conditions(everything.entries) if isinstance(c, Released)
    }
    assert declared == {name: c["spec"]["targetNamespace"] for name, c in everything.all("HelmChart").items()}


def test_the_stages_of_the_boot_are_those_that_running_servers_know():
    boot = [stage.name for stage in addons.stages() if stage.phase is Phase.BOOT]
    assert boot == ["cilium", "policy", "storage", "flux", "source", "kustomizations"]

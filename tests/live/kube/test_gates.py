import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube import addons, charts, gates, housekeeping
from sovereign.plan import labels
from sovereign.render.inputs import ClusterHistory
from sovereign.render.kube import BOOT_RECORD, DEFAULT_CLASS, UNMANAGED, make
from tests.live.kube.fake import Fake, merged, run
from tests.render.support import render

SOLO = render()


def record(**data):
    return make("v1", "ConfigMap", "kube-system", BOOT_RECORD, data=data)


def boot(cluster, *, mend=False):
    said = []
    run(gates.boot(cluster, SOLO.entries, 100, said.append, mend=mend))
    return said


def test_it_follows_the_stages_until_the_boot_is_done():
    cluster = Fake().at(10, record(stage="cilium")).at(20, record(stage="flux")).at(30, record(state="done"))
    assert boot(cluster) == ["booting: api", "booting: cilium", "booting: flux"]
    assert cluster.writes == []


def test_a_new_attempt_does_not_hide_the_stage_that_fails():
    cluster = Fake(record(stage="storage", error="no class")).at(10, record(stage="cilium"))
    with pytest.raises(SovereignError, match="stage storage failed: no class"):
        boot(cluster)


def test_a_later_run_gives_the_stage_in_hand_todays_objects_once():
    cluster = Fake(record(stage="cilium", error="no such version")).at(50, record(state="done"))
    boot(cluster, mend=True)
    assert cluster.writes == [("PATCH", "cilium")]


def test_a_deleted_record_stalls_nothing_once_pulumi_has_taken_over():
    last = SOLO.all("Kustomization")["bootstrap-kit"]
    with pytest.raises(SovereignError, match="has not finished"):
        boot(Fake(last))
    assert (
        boot(Fake(merged(last, {"metadata": {"annotations": {"pulumi.com/patchFieldManager": "x"}}}))) == []
    )


def storage_class(name, default):
    annotations = {DEFAULT_CLASS: str(default).lower()}
    return make("storage.k8s.io/v1", "StorageClass", None, name, metadata={"annotations": annotations})


def test_the_default_moves_once_the_skip_file_is_written_and_is_never_missing():
    moved = render(storage="longhorn", history=ClusterHistory(first_storage="local-path"))
    skip = [manifest for manifest in moved.entries if manifest.body["kind"] == "DaemonSet"]
    cluster = Fake(
        storage_class("local-path", True), storage_class("longhorn", False), storage_class("nfs", True)
    )
    with pytest.raises(SovereignError, match="sovereign-local-storage: it does not exist"):
        run(addons.wait(cluster, moved.region, skip))
    assert cluster.writes == []
    counts = ("observedGeneration", "desiredNumberScheduled", "updatedNumberScheduled", "numberReady")
    cluster.put(skip[0].body | {"status": dict.fromkeys(counts, 1)})
    for _ in range(2):
        (warning,) = run(addons.wait(cluster, moved.region, skip))
        assert warning.cause.startswith("nfs is also a default")
    assert cluster.writes == [("PATCH", "longhorn"), ("PATCH", "local-path")]
    assert cluster.named("local-path") == storage_class("local-path", False)


def test_a_missing_class_takes_the_default_from_no_other():
    cluster = Fake(storage_class("longhorn", True))
    with pytest.raises(SovereignError, match="it does not exist"):
        run(gates.default_class(cluster, SOLO.region))
    assert cluster.writes == []


def test_only_a_chart_that_the_kit_no_longer_owns_is_taken_back():
    now = render(flux={"helmRelease": {"name": "flux"}}, securityUpgrades=False)
    handed_to_flux = {"metadata": {"annotations": {UNMANAGED: "true"}}}
    cluster = Fake(*(merged(chart, handed_to_flux) for chart in now.all("HelmChart").values()))
    run(charts.reclaim(cluster, now.entries))
    assert cluster.writes == [("PATCH", "cilium")]
    assert cluster.named("cilium")["metadata"]["annotations"] == {}


@pytest.mark.parametrize("flux", [{}, {"helmRelease": {"name": "flux"}}], ids=["ours", "the kit's"])
def test_flux_is_added_to_a_running_cluster_only_behind_the_storage_gate(monkeypatch, flux):
    async def released(*_):
        pass

    monkeypatch.setattr(charts, "released", released)
    found, cluster = render(flux=flux), Fake()
    with pytest.raises(SovereignError, match="the StorageClass local-path"):
        run(addons.prepare(cluster, found.region, found.entries, "flux"))
    assert cluster.writes == []
    default = {"annotations": {DEFAULT_CLASS: "true"}}
    cluster.put(make("storage.k8s.io/v1", "StorageClass", None, "local-path", metadata=default))
    for _ in range(2):
        run(addons.prepare(cluster, found.region, found.entries, "flux"))
    assert cluster.writes == [("PATCH", "flux")]
    assert UNMANAGED not in cluster.named("flux")["metadata"].get("annotations", {})


@pytest.mark.parametrize("theirs", [[], [{"key": "disk", "values": ["fast"]}]])
def test_local_path_makes_no_volume_on_a_node_that_the_autoscaler_deletes(theirs):
    def terms(region):
        run(gates.confine_local_path(cluster, region))
        return [
            term["matchLabelExpressions"] for term in cluster.named("local-path").get("allowedTopologies", [])
        ]

    given = {"allowedTopologies": [{"matchLabelExpressions": theirs}]} if theirs else {}
    cluster = Fake(storage_class("local-path", False) | given)
    elastic = render(
        {"location": "fsn1", "workers": {}, "pools": {"burst": {"autoscale": {"max": 3}}}}
    ).region
    assert terms(elastic) == terms(elastic) == [[*theirs, {"key": labels.POOL, "values": ["cp", "w"]}]]
    assert len(cluster.writes) == 1
    assert terms(SOLO.region) == [theirs] * bool(theirs)


def test_the_preview_names_a_chart_of_fluxs_only_if_its_release_is_gone_too():
    now = render(flux={"helmRelease": {"name": "flux"}})

    def pending(*bodies):
        cluster = Fake(*bodies)
        return run(housekeeping.pending(cluster, now.region, now.entries)), cluster.writes

    record = make("v1", "Secret", "flux-system", "sh.helm.release.v1.flux.v1")
    assert (pending(), pending(record)) == ((["install flux"], []), ([], []))

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from sovereign.commands.doctor import report
from sovereign.commands.doctor.checks import CHECKS, SELECTED_NODE
from sovereign.commands.doctor.report import Section
from sovereign.config import Secret
from sovereign.live.s3 import Snapshot
from sovereign.observed import queries
from sovereign.render.kube import DEFAULT_CLASS
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import (
    NOW,
    amiss,
    backups,
    certificate,
    item,
    judge,
    node,
    reconciled,
    region,
)

# These are in test_project.py, test_controller.py, test_scaling.py and test_drift.py.
OPTIONAL = ("api-balancer", "gateway", "dns", "provider-ids", "autoscaling", "resources", "objects")
USUAL = [check.name for check in CHECKS if check.name not in OPTIONAL]


def statuses(seen):
    return [finding[:2] for finding in amiss(seen)]


def test_a_healthy_region_passes_every_check(seen):
    findings = judge(seen)
    assert [(f.check, f.status) for f in findings] == [(name, "ok") for name in USUAL]
    assert all(finding.message for finding in findings)


def test_what_is_not_configured_is_not_checked():
    findings = judge(region(clusterMeshName="", clusterMeshId=0, ingress="none"))
    assert {finding.status for finding in findings} == {"ok"}
    assert set(USUAL) - {f.check for f in findings} == {
        "mesh-api",
        "mesh-peers",
        "snapshots",
    }


def test_a_dead_region_fails_and_only_its_bucket_is_known(seen):
    dead = judge(replace(seen, cluster="cp1 gives no answer"))
    known = [(f.check, f.status) for f in dead if f.status != "unknown"]
    assert known == [("api", "failure"), ("snapshots", "ok")]
    assert len(dead) == len(USUAL)


def test_what_could_not_be_read_is_unknown_and_spoils_no_other_check(seen):
    seen.cluster.answers[queries.CLAIMS] = "forbidden"
    assert amiss(seen) == [("claims", "unknown", "forbidden")]


@pytest.mark.parametrize(
    ("record", "status", "section"),
    [
        ({"stage": "cilium", "state": "failed", "error": "Waited"}, "failure", Section.BOOT),
        ({"stage": "storage", "state": "running", "error": "Waited"}, "failure", Section.STORAGE_CLASS),
        ({"stage": "flux", "state": "running", "error": ""}, "failure", Section.BOOT),
        ({}, "warning", Section.BOOT),
    ],
)
def test_an_unfinished_boot_names_its_stage_and_error(seen, record, status, section):
    seen[queries.BOOT][0]["data"] = record
    [finding] = [f for f in judge(seen) if f.status != "ok"]
    assert (finding.check, finding.status, finding.section) == ("boot", status, section)
    assert all(record.get(key, "") in finding.message for key in ("stage", "error"))


def test_nodes_are_held_against_the_plan(seen):
    control, worker = seen[queries.NODES]
    control["status"]["conditions"][0]["status"] = "Unknown"
    control["spec"] = {"unschedulable": True}
    worker["metadata"]["name"] = "stranger"
    first, second = (server.name for server in seen.region.servers)
    assert amiss(seen) == [
        ("nodes", "failure", f"Not joined: {second}."),
        ("nodes", "failure", f"Not Ready: {first}."),
        ("nodes", "warning", f"Cordoned: {first}."),
        ("nodes", "warning", "Not in the plan: stranger."),
    ]


@pytest.mark.parametrize(
    ("version", "fix"), [("v1.30.1+k3s1", "pulumi up"), ("v1.99.1+k3s1", "--stack prod")]
)
def test_drift_either_way_fails_with_its_remedy(seen, version, fix):
    worker = seen.region.workers[0].name
    seen[queries.NODES][1]["status"] = node(worker, version)["status"]
    [(check, status, message)] = amiss(seen)
    assert (check, status) == ("versions", "failure")
    assert f"{version} on {worker}" in message
    assert fix in message


def test_a_cluster_without_nodes_does_not_run_the_pin(seen):
    seen[queries.NODES].clear()
    assert statuses(seen) == [("nodes", "failure"), ("settings", "unknown"), ("versions", "unknown")]


@pytest.mark.parametrize(
    ("classes", "ending"),
    [
        ({"fast": "true"}, "local-path does not exist."),
        ({"local-path": "false"}, "is none."),
        ({"local-path": "false", "fast": "true"}, "is fast."),
        ({"local-path": "true", "fast": "true"}, "is local-path and fast."),
    ],
)
def test_the_planned_class_must_be_the_only_default(seen, classes, ending):
    seen[queries.CLASSES][:] = [
        item(name, annotations={DEFAULT_CLASS: flag}) for name, flag in classes.items()
    ]
    [(check, status, message)] = amiss(seen)
    assert (check, status, message.endswith(ending)) == ("storage-class", "failure", True)


@pytest.mark.parametrize(
    ("phase", "wanted", "minutes", "scheduled", "status"),
    [
        ("Bound", "fast", 60, False, None),
        ("Pending", None, 1, False, "failure"),
        ("Pending", "absent", 1, False, "failure"),
        ("Pending", "fast", 1, False, "warning"),
        ("Pending", "fast", 60, False, "failure"),
        ("Pending", "local-path", 60, False, "warning"),
        ("Pending", "local-path", 60, True, "failure"),
    ],
)
def test_a_pending_claim_fails_unless_it_is_young_or_unused(seen, phase, wanted, minutes, scheduled, status):
    spec, notes = {"storageClassName": wanted} if wanted else {}, {SELECTED_NODE: "w1"} if scheduled else None
    claim = item("db/data", timedelta(minutes=minutes), notes, spec=spec, status={"phase": phase})
    seen[queries.CLAIMS].append(claim)
    assert statuses(seen) == ([("claims", status)] if status else [])


@pytest.mark.parametrize("change", [{"cluster-name": "default"}, {"cluster-id": "0"}])
def test_ciliums_name_and_id_must_be_the_plans(seen, change):
    seen[queries.CILIUM][0]["data"] |= change
    [(check, status, message)] = amiss(seen)
    assert (check, status, message.endswith("the plan has a-fsn, id 1.")) == ("cilium", "failure", True)


def test_a_kit_may_name_an_unmeshed_cilium():
    seen = region(clusterMeshName="", clusterMeshId=0, cilium={"helmRelease": {"name": "cilium"}})
    seen[queries.CILIUM][0]["data"]["cluster-name"] = "theirs"
    assert statuses(seen) == [("cilium", "warning")]


@pytest.mark.parametrize(
    ("query", "check"),
    [(queries.CILIUM, "cilium"), (queries.MESH_API, "mesh-api"), (queries.REPOSITORIES, "flux")],
)
def test_what_must_exist_fails_when_absent(seen, query, check):
    seen[query].clear()
    assert statuses(seen) == [(check, "failure")]


@pytest.mark.parametrize(
    ("query", "check"), [(queries.MESH_API, "mesh-api"), (queries.FLUX_CONTROLLERS, "flux")]
)
def test_a_deployment_without_a_pod_fails(seen, query, check):
    seen[query][0]["status"] = {}
    assert statuses(seen) == [(check, "failure")]


def test_without_flux_controllers_its_objects_and_the_kits_mesh_api_are_warnings():
    seen = region(cilium={"helmRelease": {"name": "cilium"}})
    seen[queries.MESH_API].clear()
    assert statuses(seen) == [("mesh-api", "failure")]
    seen[queries.FLUX_CONTROLLERS].clear()
    assert statuses(seen) == [("mesh-api", "warning"), ("flux", "warning")]


def test_flux_lists_causes_and_folds_what_only_waits_for_them(seen):
    waits = {"status": "False", "reason": "DependencyNotReady"}
    changed = reconciled("a/changed", {})
    changed["metadata"]["generation"] = 2
    seen[queries.HELM_REPOSITORIES].append(item("a/oci", spec={"type": "oci"}))
    seen[queries.RELEASES].extend(
        [
            reconciled("a/one", {}, **waits),
            reconciled("a/two", {}, **waits),
            reconciled("a/db", {}, status="False", reason="InstallFailed", message="timed\nout"),
            reconciled("a/new", {}, status="Unknown", reason="Progressing", message="installing"),
            reconciled("a/paused", {"suspend": True}),
            changed,
            item("a/unseen", spec={}),
        ]
    )
    assert [finding[1:] for finding in amiss(seen)] == [
        ("failure", "HelmRelease a/db is not Ready (InstallFailed: timed out)"),
        ("warning", "HelmRelease a/new is not Ready yet (Progressing: installing)"),
        ("warning", "HelmRelease a/paused is suspended."),
        ("warning", "HelmRelease a/changed has not been reconciled since it was last changed."),
        ("warning", "HelmRelease a/unseen has not been reconciled since it was last changed."),
        ("failure", "Waiting for a dependency that is not Ready: HelmRelease a/one, HelmRelease a/two."),
    ]


def test_changed_missing_and_extra_variables_are_named(seen):
    live = seen[queries.KUSTOMIZATIONS][0]["spec"]["postBuild"]["substitute"]
    live |= {"EXTRA": "1", "SOVEREIGN_LB_IP": "127.0.0.9", "CLUSTER_MESH_ID": "0"}
    del live["TEAM"]
    assert [message.removeprefix("bootstrap-kit: ") for _, _, message in amiss(seen)] == [
        "CLUSTER_MESH_ID is '0', and '1' in the plan.",
        "EXTRA is set, but not in the plan.",
        f"SOVEREIGN_LB_IP is '127.0.0.9', and '{seen.state.load_balancer_ip}' in the plan.",
        "TEAM is in the plan, but not set.",
    ]
    assert set(statuses(seen)) == {("variables", "failure")}


def test_an_address_that_the_state_lacks_is_unknown(seen):
    assert statuses(replace(seen, state=replace(seen.state, load_balancer_ip=None))) == [
        ("variables", "unknown")
    ]


def test_a_secret_variable_must_come_from_its_secret_and_is_never_shown():
    seen = region(gitops=healthy.SETTINGS["gitops"] | {"substitute": {"PASSWORD": Secret()}})
    assert statuses(seen) == [("variables", "failure")]
    secret = item("flux-system/sovereign-variables-bootstrap-kit", data={"PASSWORD": "aHVudGVyMg=="})
    seen[queries.hidden_variables("bootstrap-kit")].append(secret)
    assert statuses(seen) == []
    seen[queries.KUSTOMIZATIONS][0]["spec"]["postBuild"]["substitute"]["PASSWORD"] = "hunter2"
    assert statuses(seen) == [("variables", "failure")]
    assert "hunter2" not in report.as_json(judge(seen))


@pytest.mark.parametrize(("days", "status"), [(31, None), (29, "warning"), (-1, "failure")])
@pytest.mark.parametrize("name", ["k3s-serving", "clustermesh-apiserver-server-cert"])
def test_a_certificate_warns_a_month_ahead(seen, name, days, status):
    data = {"tls.crt": certificate(days), "ca.crt": certificate(900), "tls.key": "AAAA"}
    seen[queries.CERTIFICATES].append(item(f"kube-system/{name}", data=data))
    seen[queries.CERTIFICATES].append(item("kube-system/not-ours", data={"tls.crt": certificate(-5)}))
    [finding] = [finding for finding in judge(seen) if finding.check == "certificates"]
    assert (finding.status, name in finding.message) == (status or "ok", True)


def test_an_expired_admin_certificate_is_reported_although_it_shuts_the_api(seen):
    state = replace(seen.state, kubeconfig=healthy.kubeconfig(admin_days=-2))
    expired = ("certificates", "failure", "The admin certificate expired on 2030-05-13.")
    assert expired in amiss(replace(seen, state=state, cluster="HTTP 401"))


def test_cloud_resources_made_from_inside_are_warned_of(seen):
    address = {"loadBalancer": {"ingress": [{"ip": "203.0.113.9"}]}}
    seen[queries.SERVICES].append(item("a/public", spec={"type": "LoadBalancer"}, status=address))
    for driver in ("csi.hetzner.cloud", "driver.longhorn.io"):
        spec = {"csi": {"driver": driver, "volumeHandle": "42"}, "claimRef": {"namespace": "a", "name": "db"}}
        seen[queries.VOLUMES].append(item("pvc-1", spec=spec | {"capacity": {"storage": "100Gi"}}))
    seen[queries.SMOKE_NAMESPACES].append(item("sovereign-smoke-1"))
    assert statuses(seen) == [("leftovers", "warning")] * 3
    names = [
        "a/public has a load balancer at 203.0.113.9",
        "42 (a/db) outlives `pulumi destroy`. Its 100 GB cost about EUR 5.72 a month.",
        "delete namespace sovereign-smoke-1",
    ]
    assert all(name in message for name, (_, _, message) in zip(names, amiss(seen), strict=True))


@pytest.mark.parametrize(
    ("schedule", "hours", "status"),
    [("0 */6 * * *", 7, "ok"), ("0 */6 * * *", 8, "failure"), ("0 3 * * sun", 40, "ok")],
)
def test_a_snapshot_is_old_when_two_runs_have_passed_it(schedule, hours, status):
    taken = [Snapshot("older", NOW - timedelta(days=90)), Snapshot("newest", NOW - timedelta(hours=hours))]
    finding = judge(replace(region(**backups(schedule=schedule)), snapshots=taken))[-1]
    assert (finding.check, finding.status) == ("snapshots", status)
    assert finding.message.startswith(f"The newest, newest, is {hours} h old")


def test_there_may_be_no_snapshot_only_if_they_were_just_turned_on(seen):
    seen = replace(seen, snapshots=[])
    assert statuses(seen) == [("snapshots", "failure")]
    seen[queries.SNAPSHOT_KEYS][:] = [item("kube-system/keys", age=timedelta(hours=2))]
    assert statuses(seen) == [("snapshots", "warning")]
    seen[queries.SNAPSHOT_KEYS].clear()
    [(check, status, message)] = amiss(seen)
    assert (check, status) == ("snapshots", "failure") and "pulumi up" in message


def test_an_unreadable_bucket_and_a_schedule_that_never_fires_fail(seen):
    assert amiss(replace(seen, snapshots="no answer")) == [("snapshots", "failure", "no answer")]
    for schedule in ("0 0 30 2 *", "61 * * * *"):
        assert statuses(region(**backups(schedule=schedule))) == [("snapshots", "failure")]


def test_the_report_links_what_is_amiss_and_fails_only_on_a_failure(seen):
    seen[queries.FLUX_CONTROLLERS].clear()
    assert not report.failed(judge(seen))
    seen[queries.CILIUM].clear()
    findings = judge(seen)
    assert report.failed(findings)
    links = [line.split()[1] for line in report.as_text(findings).splitlines() if " See " in line]
    assert links == ["docs/runbook.md#ciliums-identity-differs", "docs/runbook.md#flux-is-not-ready"]
    parsed = json.loads(report.as_json(findings))
    assert [each["runbook"] for each in parsed["findings"] if each["status"] != "ok"] == links
    assert parsed["counts"] == {"ok": 20, "warning": 1, "failure": 1, "unknown": 0, "not run": 0}

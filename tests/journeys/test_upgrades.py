"""The k3s pin, ageing credentials, and joining a mesh later."""

import pytest
import yaml

from tests.journeys.harness import GITOPS, PLUGINS, nodes, project

pytestmark = pytest.mark.full

P = "catalyst-u-example-org"
CP1, CP2, CP3, W1, W2 = (f"{P}-{name}" for name in ("cp1", "cp2", "cp3", "w1", "w2"))
OLD, NEW, NEWER = "v1.35.5+k3s1", "v1.36.4+k3s1", "v1.36.5+k3s1"


@pytest.fixture
def stack(tmp_path):
    with project(tmp_path) as stack:
        regions = [{"location": "fsn1", "controlPlane": {"count": 3}, "workers": {"count": 1}}]
        yield stack.create(fqdn="u.example.org", k3sVersion=OLD, gitops=GITOPS, regions=regions)


def versions(stack):
    return {name: n["status"]["nodeInfo"]["kubeletVersion"] for name, n in nodes(stack.sandbox, CP1).items()}


def a_wrong_chart_version_in_user_data_is_mended_by_the_next_up(stack):
    stack.set(cilium={"version": "0.0.0"})
    with stack.impatient(boot=1):
        assert "Waited 1 s for the boot stages" in stack.fails()
    before = stack.server_ids()
    stack.set(cilium=None)
    stack.run_printed(stack.fails())
    stack.up()
    assert stack.server_ids() == before
    assert versions(stack) == dict.fromkeys((CP1, CP2, CP3, W1), OLD)


def up_works_after_the_admin_certificate_has_expired(stack):
    urns = [
        line.split()[-1]
        for line in stack.pulumi("stack", "--show-urns").stdout.splitlines()
        if "URN:" in line
    ]
    (certificate,) = (urn for urn in urns if "LocallySignedCert" in urn)
    with stack.sandbox.inject(clock_hours=-400 * 24), stack.impatient(probe=2):
        assert "unreachable" in stack.fails("up", "--yes", "--skip-preview", "--replace", certificate)
    with stack.watching() as seen:
        stack.pulumi("up", "--yes")
    assert {op["type"] for op in seen} == {"tls:index/locallySignedCert:LocallySignedCert"}
    (stack.folder / "renewed").write_text(stack.outputs()["kubeconfig"])
    stack.sandbox.run("kubectl", "--kubeconfig=renewed", "get", "nodes", cwd=stack.folder, check=True)


def downgrades_and_skipped_minors_are_refused_before_anything_is_made(stack):
    regions = stack.get("regions")
    for pin, reason in (("v1.34.8+k3s1", "cannot be downgraded"), ("v1.37.1+k3s1", "cannot skip")):
        stack.set(k3sVersion=pin, regions=[regions[0] | {"controlPlane": {"count": 5}}])
        with stack.watching() as seen:
            output = stack.fails()
        assert reason in output and seen == []
    assert reason in stack.fails("preview")
    stack.run_printed(output)
    stack.set(regions=regions)
    assert stack.get("k3sVersion") == OLD


def a_stalled_upgrade_fails_and_a_new_node_gets_the_servers_version(stack):
    stack.set(k3sVersion=NEW)
    with stack.edit("regions") as regions:
        regions[0]["workers"]["count"] = 2
    stack.sandbox.inject(stall_upgrades=True)
    with stack.impatient(upgrade=3):
        assert f"Waited 3 s for {CP1} to reach {NEW}: it runs {OLD}" in stack.fails()
    assert versions(stack) == dict.fromkeys((CP1, CP2, CP3, W1, W2), OLD)
    stack.sandbox.inject(stall_upgrades=False, fail_upgrades=True)
    assert f"The upgrade of {CP1} failed" in stack.fails()


def the_upgrade_goes_servers_first_and_one_at_a_time(stack):
    stack.sandbox.heal()
    before = stack.server_ids()
    assert f"5. upgrade w2 to {NEW}" in stack.previewed_up()
    assert [op["name"] for op in stack.sandbox.journal() if op["op"] == "upgrade"] == [CP1, CP2, CP3, W1, W2]
    assert set(versions(stack).values()) == {NEW} and stack.server_ids() == before


def drift_is_named_by_an_update_that_changes_nothing(stack):
    stack.sandbox.set_node_version(W1, NEWER)
    output = stack.up("--expect-no-changes")
    assert f"the stack file has {NEW}, and fsn1 runs {NEWER} on {W1}" in output
    assert versions(stack)[W1] == NEWER


def joining_a_mesh_takes_an_acknowledgement(stack):
    before = stack.server_ids()
    stack.set(clusterMeshName="u-fsn", clusterMeshId=4)
    output = stack.fails("preview")
    assert "every pod in them must be restarted" in output
    stack.run_printed(output)
    stack.up()
    chart = stack.sandbox.get(CP1, "helmchart", "cilium", "-n", "kube-system")
    assert yaml.safe_load(chart["spec"]["valuesContent"])["cluster"] == {"name": "u-fsn", "id": 4}
    assert stack.server_ids() == before


def a_chart_change_that_helm_does_not_release_fails_the_update(stack):
    stack.set(cilium=stack.get("cilium") | {"values": {"debug": {"enabled": True}}})
    with stack.sandbox.inject(hold_charts=["cilium"]), stack.impatient(stage=3):
        assert "Helm to release cilium: it still lacks the value of debug.enabled" in stack.fails()


def a_cluster_with_another_identity_fails_loudly(stack):
    # A server rebuilt in the console boots its first user-data again, with the same keys.
    founder = next(server for server in stack.sandbox.resources("Server") if server["name"] == CP1)
    others = [s for s in stack.sandbox.resources("Server") if s["name"] in (CP2, CP3)]
    for name in (CP1, CP2, CP3):
        stack.sandbox.delete(name)
    for server in (founder, *others):
        stack.sandbox.add_foreign("Server", **server["inputs"])
    stack.sandbox.kubeconfig(CP1)
    # A rebuild keeps a server's id, which the sandbox cannot.
    state = stack.pulumi("stack", "export").stdout
    for server in (founder, *others):
        state = state.replace(f'"id": "{server["id"]}"', f'"id": "{stack.server_ids()[server["name"]]}"')
    stack.pulumi("stack", "import", input=state)
    with stack.watching() as seen:
        assert "is not the original" in stack.fails()
    assert [op for op in seen if op["type"].startswith(("hcloud", "kubernetes"))] == []


def test_upgrades_renewals_and_a_late_mesh(stack):
    a_wrong_chart_version_in_user_data_is_mended_by_the_next_up(stack)
    if not PLUGINS:  # Only the tls stand-in has a clock that can be set.
        up_works_after_the_admin_certificate_has_expired(stack)
    downgrades_and_skipped_minors_are_refused_before_anything_is_made(stack)
    a_stalled_upgrade_fails_and_a_new_node_gets_the_servers_version(stack)
    the_upgrade_goes_servers_first_and_one_at_a_time(stack)
    drift_is_named_by_an_update_that_changes_nothing(stack)
    joining_a_mesh_takes_an_acknowledgement(stack)
    a_chart_change_that_helm_does_not_release_fails_the_update(stack)
    a_cluster_with_another_identity_fails_loudly(stack)

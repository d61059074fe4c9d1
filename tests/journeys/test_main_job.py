"""From a first `up` that goes wrong twice to `destroy`, on two small meshed regions."""

import base64
import gzip
import json
import re
import stat

import pytest
import yaml

from tests.journeys.harness import GITOPS, class_of_new_claim, nodes, project, wait_for_stage

P = "catalyst-a-example-org"
FSN, WORKER, HEL = f"{P}-cp1", f"{P}-w1", f"{P}-hel1-cp1"
AWKWARD = """${X} $$ {{ x }} "q" 's' # é $(touch /tmp/never) `id`"""
SECRETS = {"gitops.token": "git-token-7f3a91", "gitops.substitute.PASSWORD": "variable-5c2e88"}


@pytest.fixture
def stack(tmp_path):
    with project(tmp_path) as stack:
        stack.create(
            fqdn="a.example.org",
            clusterMeshName="a-fsn",
            clusterMeshId=1,
            gitops=GITOPS | {"substitute": {"TEAM": "core", "OLD": 7, "AWKWARD": AWKWARD}},
            secrets=[{"name": "db", "namespace": "shop", "data": {"password": {"generate": 24}}}],
            regions=[{"location": "fsn1", "workers": {"count": 1}}, {"location": "hel1"}],
        )
        for path, value in SECRETS.items():
            stack.set_secret(path, value)
        yield stack


def kit(stack, server):
    return stack.sandbox.get(server, "kustomization", "bootstrap-kit", "-n", "flux-system")


def secret(stack, server, namespace, name):
    data = stack.sandbox.get(server, "secret", name, "-n", namespace)["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def a_preview_shows_everything_and_makes_nothing(stack):
    steps, _ = stack.preview()
    assert {op for op, _ in steps} == {"create"}
    assert {FSN, WORKER, HEL, f"{P}-hel1/Kustomization/flux-system/bootstrap-kit"} <= {n for _, n in steps}
    assert stack.sandbox.resources() == []


def a_refused_server_fails_the_first_up(stack):
    stack.sandbox.inject(refuse_servers=[WORKER], hold_charts=[f"flux@{HEL}"])
    result = stack.pulumi("up", "--yes", "--skip-preview", check=False)
    assert result.returncode and "resource_unavailable" in result.stdout
    assert WORKER not in stack.server_ids()


def a_failed_boot_stage_is_named_and_the_other_region_finishes(stack):
    before = stack.server_ids()
    stack.sandbox.inject(refuse_servers=[])
    if not {FSN, HEL} <= before.keys():  # The engine stopped before it came to them.
        with stack.impatient(boot=1):
            stack.fails()
    wait_for_stage(stack.sandbox, FSN, state="done")
    wait_for_stage(stack.sandbox, HEL, stage="flux")
    with stack.impatient(boot=5):
        output = stack.fails()
    assert "Region hel1 failed: Waited 5 s for the boot stages: stage flux" in output
    assert "Region fsn1" not in output
    assert "pulumi.com/patchFieldManager" in kit(stack, FSN)["metadata"]["annotations"]
    assert before.items() < stack.server_ids().items()


def the_kubeconfig_is_there_although_no_up_has_succeeded(stack):
    result = stack.sovereign("kubeconfig", "--region", "hel1", check=True)
    file = stack.folder / result.stdout.strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    listed = stack.sandbox.run("kubectl", f"--kubeconfig={file}", "get", "nodes", "-oname", check=True)
    assert listed.stdout.split() == [f"node/{HEL}"]


def the_next_up_succeeds_once_the_cause_is_gone(stack):
    before = stack.server_ids()
    stack.sandbox.heal()
    stack.log = stack.up("--diff")
    assert stack.server_ids() == before
    assert set(nodes(stack.sandbox, FSN)) == {FSN, WORKER}


def each_region_has_its_own_variables(stack):
    outputs = stack.outputs()
    assert kit(stack, HEL)["spec"]["postBuild"] == {
        "substitute": {
            "SOVEREIGN_FQDN": "a.example.org",
            "SOVEREIGN_LB_IP": outputs["load_balancer_ips_by_region"]["hel1"],
            "MARKETPLACE_ENABLED": "false",
            "PARENT_DOMAINS_YAML": '[{name: "a.example.org", role: "primary"}]',
            "CLUSTER_MESH_NAME": "a-hel",
            "CLUSTER_MESH_ID": "2",
            "SOVEREIGN_REGION_KEY": "hel1",
            "HCLOUD_LB_LOCATION": "hel1",
            "TEAM": "core",
            "OLD": "7",
            "AWKWARD": AWKWARD,
        },
        "substituteFrom": [
            {"kind": "Secret", "name": "sovereign-variables-bootstrap-kit", "optional": False}
        ],
    }
    primary = kit(stack, FSN)["spec"]["postBuild"]["substitute"]
    assert (primary["CLUSTER_MESH_ID"], primary["SOVEREIGN_LB_IP"]) == ("1", outputs["load_balancer_ip"])


def secrets_reach_the_clusters_and_nothing_else(stack):
    assert secret(stack, HEL, "flux-system", "sovereign-git")["password"] == SECRETS["gitops.token"]
    assert secret(stack, HEL, "flux-system", "sovereign-variables-bootstrap-kit") == {
        "PASSWORD": "variable-5c2e88"
    }
    password = secret(stack, FSN, "shop", "db")["password"]
    assert len(password) == 24 and secret(stack, HEL, "shop", "db") == {"password": password}
    mesh = yaml.safe_load(secret(stack, FSN, "kube-system", "sovereign-mesh-ca")["values.yaml"])["tls"]["ca"]
    mesh_key = base64.b64decode(mesh["key"]).decode().splitlines()[1]
    hidden = [*SECRETS.values(), password, mesh["key"], mesh_key, stack.sandbox.env()["HCLOUD_TOKEN"]]
    hidden += [base64.b64encode(text.encode()).decode() for text in hidden]

    packed = [server["inputs"]["userData"] for server in stack.sandbox.resources("Server")]
    user_data = "".join(gzip.decompress(base64.b64decode(text)).decode() for text in packed)
    assert [text for text in hidden if text in user_data] == []

    state = "".join(file.read_text() for file in (stack.sandbox.dir / "state").rglob("*.json"))
    plan = stack.sandbox.run("sovereign", "plan", stack.file, "--json", check=True).stdout
    tokens = re.findall(r'^ *agent-token: "?([^"\n]+)', user_data, re.MULTILINE)
    assert tokens and FSN in state
    for text in (*hidden, *tokens, *packed, "PRIVATE KEY", "client-key-data"):
        assert text not in state + stack.log + plan


def a_claim_with_no_class_gets_the_default(stack):
    assert class_of_new_claim(stack.sandbox, FSN) == "local-path"


def a_refresh_and_a_second_up_change_nothing(stack):
    stack.pulumi("refresh", "--yes", "--skip-preview", "--expect-no-changes")
    stack.up("--expect-no-changes")


def variables_change_in_place(stack):
    with stack.edit("gitops") as gitops:
        gitops["substitute"] |= {"TEAM": "edge", "NEW": True}
        del gitops["substitute"]["OLD"]
    with stack.watching() as seen:
        stack.up()
    assert {(op["op"], op["type"].split(":")[-1]) for op in seen} == {("update", "Kustomization")}
    for server in (FSN, HEL):
        live = kit(stack, server)["spec"]["postBuild"]["substitute"]
        assert (live["TEAM"], live["NEW"], live.get("OLD")) == ("edge", "true", None)


def a_late_boot_reverts_nothing(stack):
    before = kit(stack, FSN)["spec"]
    stack.sandbox.kubectl(FSN, "delete", "configmap", "sovereign-boot", "-n", "kube-system")
    stack.sandbox.rerun_boot(FSN)
    assert kit(stack, FSN)["spec"] == before


def doctor_finds_no_failure_and_claims_no_smoke_test(stack):
    result = stack.sovereign("doctor", "--json", "--smoke")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "not run" in json.dumps(json.loads(result.stdout))


def a_bad_edit_is_refused_before_anything_is_touched(stack):
    clean = stack.file.read_text()
    stack.file.write_text(clean.replace("TEAM: edge", "TEAM: 0123") + "  sovereign:storge: longhorn\n")
    with stack.watching() as seen:
        output = stack.fails()
    stack.file.write_text(clean)
    assert "Pulumi.test.yaml: sovereign:gitops.substitute.TEAM" in output and "quote it" in output
    assert output.count("Did you mean storage?") <= 2  # As it happens, and in the summary.
    assert "Did you mean storage?" in output and stack.outputs()["sovereign_fqdn"] == "a.example.org"
    assert seen == []


def destroy_leaves_nothing_even_with_a_dead_cluster(stack):
    stack.sandbox.power_off(HEL)
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert stack.sandbox.resources() == []


def test_the_main_job(stack):
    a_preview_shows_everything_and_makes_nothing(stack)
    a_refused_server_fails_the_first_up(stack)
    a_failed_boot_stage_is_named_and_the_other_region_finishes(stack)
    the_kubeconfig_is_there_although_no_up_has_succeeded(stack)
    the_next_up_succeeds_once_the_cause_is_gone(stack)
    each_region_has_its_own_variables(stack)
    secrets_reach_the_clusters_and_nothing_else(stack)
    a_claim_with_no_class_gets_the_default(stack)
    a_refresh_and_a_second_up_change_nothing(stack)
    variables_change_in_place(stack)
    a_late_boot_reverts_nothing(stack)
    doctor_finds_no_failure_and_claims_no_smoke_test(stack)
    a_bad_edit_is_refused_before_anything_is_touched(stack)
    destroy_leaves_nothing_even_with_a_dead_cluster(stack)

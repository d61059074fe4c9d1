"""A region's own stack, built from what the Sovereign's stack leaves for it."""

import json

import pytest

from sovereign.components import handoff, program
from sovereign.config import Secret
from sovereign.live import pulumi_cli
from sovereign.plan import labels
from tests.components.mocks import TOKEN, declare, is_secret, run
from tests.review.world import MESH, P, edited, stack

WHOLE = stack(
    "fsn1",
    {"location": "hel1", "controlPlane": {"count": 3}, "podCidr": "10.200.0.0/16", "stack": "prod-hel1"},
    **MESH,
    gitops={
        "url": "https://git.example.org/fleet",
        "token": "the-git-token",
        "substitute": {"HIDDEN": Secret("hunter2"), "ZIP": "0123", "AT": {"from": "controlPlanePrivateIp"}},
    },
    secrets=[{"name": "app", "data": {"password": {"generate": 32}}}],
)
PART = {"partOf": "prod", "region": "hel1", "workers": '{"count": 2}'}


@pytest.fixture(autouse=True)
def no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pulumi_cli, "export", lambda stack: {})


@pytest.fixture(scope="module")
def whole():
    return declare(WHOLE)


def part(stacks, **options):
    config = {f"sovereign:{key}": value for key, value in PART.items()} | {"hcloud:token": TOKEN}
    return run(program.main, stack="prod-hel1", config=config, stacks=stacks, **options)


def left(whole, **changes):
    return {
        "org/fleet/prod": {handoff.OUTPUT: json.dumps(json.loads(whole.outputs[handoff.OUTPUT]) | changes)}
    }


def test_the_sovereigns_stack_keeps_the_foundation_and_none_of_the_cluster(whole):
    assert handoff.OUTPUT in whole.secret_outputs
    assert list(whole.all("Server")) == [f"{P}-cp1"]
    assert len(whole.all("PrimaryIp")) == len(whole.all("NetworkSubnet")) == 4


def test_two_stacks_give_the_cluster_that_one_would(whole):
    def objects(preview):
        found = {r.name: r.state for r in preview.resources if r.name.startswith(f"{P}-hel1/")}
        return json.dumps(found, sort_keys=True).replace(
            preview.all("LoadBalancer")[f"{P}-hel1-lb"]["ipv4"], ""
        )

    own = part(left(whole), cloud=whole.cloud())
    single = declare(edited(WHOLE, {"regions.1.stack": None, "regions.1.workers.count": 2}))
    assert own.error is None
    assert objects(own) == objects(single)
    assert own.all("Server").keys() == single.all("Server").keys() - {f"{P}-cp1"}
    assert not {"Foundation", "Network", "Firewall", "PrimaryIp"} & {r.kind for r in own.resources}
    first = own.all("Server")[f"{P}-hel1-cp1"]
    assert first["publicNets"][0]["ipv4"] == int(whole.all("PrimaryIp")[first.name].id)
    assert first["networks"][0]["subnetId"] == whole.all("NetworkSubnet")[f"{P}-10.0.10.0/24"].id
    assert (
        first["labels"][labels.PART_OF]
        == whole.one("Server")["labels"][labels.OWNER]
        != first["labels"][labels.OWNER]
    )
    assert all(is_secret(secret.wire["data"]) for secret in own.all("Secret").values())
    assert "HIDDEN" not in own.one("Kustomization")["spec"]["postBuild"]["substitute"]


@pytest.mark.parametrize("stacks", [{}, {"org/fleet/prod": {}}], ids=["no such stack", "never updated"])
def test_the_wrong_order_names_the_stack_to_run_first(stacks, monkeypatch):
    monkeypatch.setattr(pulumi_cli, "is_missing", lambda stack: stack not in stacks)
    assert "pulumi up --stack prod" in part(stacks).error


def test_what_a_newer_release_left_is_refused(whole):
    assert "newer release" in part(left(whole, format=handoff.FORMAT + 1)).error


def test_what_it_leaves_is_a_stored_format(whole):
    content = json.loads(whole.outputs[handoff.OUTPUT])
    assert (content["format"], sorted(content)) == (1, ["config", "format", "owner", "regions", "secrets"])
    assert " ".join(sorted(content["regions"]["hel1"])) == (
        "control_subnet_id egress_ip firewall_id generated mesh_ca_certificate mesh_ca_key primary_ip_ids "
        "public_ips ssh_key_ids ssh_key_name worker_subnet_id"
    )

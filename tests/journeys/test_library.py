"""A library program with resources of its own in the cluster."""

import json

import pytest

from sovereign.sandbox.client import TOKEN
from sovereign.sandbox.state import write
from tests.journeys.harness import GITOPS, TIMEOUTS, project

pytestmark = pytest.mark.full

P = "catalyst-l-example-org"
CP1, W1 = f"{P}-cp1", f"{P}-w1"
PROGRAM = f"""\
import pulumi
import pulumi_random

from sovereign import Sovereign, SovereignConfig

count = pulumi.Config().get_int("servers") or 1
region = {{"location": "fsn1", "controlPlane": {{"count": count}}, "workers": {{"count": 1}}}}
config = SovereignConfig(fqdn="l.example.org", regions=[region], gitops={GITOPS}, timeouts={TIMEOUTS})
edge = Sovereign("edge", config)
body = {{"apiVersion": "v1", "kind": "Namespace", "metadata": {{"name": "shop"}}}}
on_cluster = pulumi.ResourceOptions(provider=edge.providers["fsn1"])
pulumi.CustomResource("kubernetes:core/v1:Namespace", "shop", body, on_cluster)
pulumi_random.RandomPassword("after", length=8, opts=pulumi.ResourceOptions(depends_on=[edge]))
"""


def claim_a_newer_pulumi(sandbox):
    """The pinned one corrupts its state only after a rebuild that fails, and here none does."""
    link = sandbox.dir / "bin/pulumi"
    script = f'#!/bin/sh\n[ "$1" = version ] && echo v3.132.0 || exec {link.resolve()} "$@"\n'
    link.unlink()
    write(link, script, 0o700)


def test_a_programs_own_resources_come_after_the_cluster_outlast_its_changes_and_go_first(tmp_path):
    with project(tmp_path) as stack:
        (stack.folder / "__main__.py").write_text(PROGRAM)
        stack.pulumi("stack", "init")
        stack.up()
        resources = json.loads(stack.pulumi("stack", "export").stdout)["deployment"]["resources"]
        assert {each["urn"].rpartition("::")[2] for each in resources[-2:]} == {"shop", "after"}
        uid, before = stack.sandbox.get(CP1, "namespace", "shop")["metadata"]["uid"], stack.server_ids()

        old = stack.sovereign("replace", "w1", "--yes")
        assert old.returncode and "Install Pulumi 3.132 or later" in old.stdout + old.stderr
        assert stack.server_ids() == before
        claim_a_newer_pulumi(stack.sandbox)
        unknown = stack.sovereign("replace", "w1", f"{P}-w9", "--yes")
        assert (unknown.returncode, f"no node {P}-w9" in unknown.stderr) == (2, True), unknown.stderr
        stack.sovereign("replace", "w1", "--yes", check=True)
        assert [name for name, id in stack.server_ids().items() if id != before[name]] == [W1]
        assert stack.sandbox.get(CP1, "namespace", "shop")["metadata"]["uid"] == uid

        stack.pulumi("config", "set", "servers", "3")
        steps, _ = stack.preview()
        assert ("create", f"{P}-cp3") in steps
        assert [(op, name) for op, name in steps if "replace" in op or name in ("shop", "after")] == []

        with stack.watching() as seen:
            stack.pulumi("destroy", "--yes", "--skip-preview")
        deleted = [op["name"] for op in seen if op["op"] == "delete"]
        assert deleted.index("shop") < min(deleted.index(CP1), deleted.index(W1))


OWN_PROVIDER = f"""\
import pulumi
import pulumi_hcloud

from sovereign import Sovereign, SovereignConfig

own = pulumi_hcloud.Provider("own", token=pulumi.Config().require_secret("token"))
config = SovereignConfig(fqdn="l.example.org", regions=[{{"location": "fsn1"}}], timeouts={TIMEOUTS})
Sovereign("edge", config, pulumi.ResourceOptions(providers=[own]))
"""


def test_the_project_is_read_with_the_token_of_the_programs_own_provider_and_through_an_outage(tmp_path):
    with project(tmp_path) as stack:
        (stack.folder / "__main__.py").write_text(OWN_PROVIDER)
        stack.pulumi("stack", "init")
        stack.pulumi("config", "set", "--secret", "token", TOKEN)
        tokenless = {"env": {"HCLOUD_TOKEN": ""}}
        with stack.sandbox.inject(maintenance_requests=9, throttled_requests=9):
            assert "to be empty" not in stack.pulumi("preview", **tokenless).stdout
        assert {each["status"] for each in stack.sandbox.requests()} >= {503, 429, 200}
        stack.pulumi("up", "--yes", "--skip-preview", **tokenless)
        stack.pulumi("preview", "--expect-no-changes", **tokenless)

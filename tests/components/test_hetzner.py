"""A run reads the project of its provider, and no other."""

from types import SimpleNamespace

import pulumi
import pulumi_hcloud as hcloud
import pytest

from sovereign import Sovereign, SovereignConfig
from sovereign.components import hetzner, sdk
from sovereign.components.runtime import unknown
from sovereign.live.hetzner.client import HetznerClient
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Resource
from sovereign.plan import labels
from tests.components.mocks import run
from tests.review.world import stack


@pytest.mark.parametrize(
    ("provider", "setting", "environment", "argument", "read_with"),
    [
        (None, "setting", "environment", "argument", "setting"),
        (None, None, "environment", "argument", "environment"),
        ({"token": "provider"}, "setting", "environment", "argument", "provider"),
        ({}, "setting", "environment", "argument", "argument"),
        ({}, "setting", "environment", None, "environment"),
    ],
)
def test_the_token_is_the_one_that_the_provider_takes(
    monkeypatch, provider, setting, environment, argument, read_with
):
    def program():
        own = [] if provider is None else [hcloud.Provider("own", **provider)]
        parent = pulumi.ComponentResource("a:b:C", "c", None, pulumi.ResourceOptions(providers=own))
        client = hetzner.Access(parent, argument).client
        return {"token": type(client) is HetznerClient and client.token}

    monkeypatch.setattr(sdk, "installed_mocks", lambda: None)
    monkeypatch.setenv("HCLOUD_TOKEN", environment or "")
    assert run(program, config={"hcloud:token": setting} if setting else {}).outputs == {"token": read_with}


def test_a_preview_that_cannot_read_the_project_says_so():
    def program():
        own = pulumi.ResourceOptions(providers=[hcloud.Provider("own", token=unknown())])
        Sovereign("s", SovereignConfig.model_validate(stack()), own)

    preview = run(program, config={})
    assert preview.error is None and any("takes its project to be empty" in text for text in preview.warnings)


@pytest.mark.parametrize(("read", "refused"), [((), True), (("8",), True), (("7",), False)])
def test_a_project_in_which_the_provider_sees_another_firewall_is_refused(monkeypatch, read, refused):
    def program():
        own = pulumi.ResourceOptions(providers=[hcloud.Provider("own", token="token")])
        access = hetzner.Access(pulumi.ComponentResource("a:b:C", "c", None, own), None)
        found = tuple(Resource("Firewall", id, "fw", ours) for id in read)
        access.require_same_project(ObservedProject("prod", "prod", found))

    ours = {labels.OWNER: "prod"}
    listed = [SimpleNamespace(id=7.0, labels=ours), SimpleNamespace(id=9.0, labels=None)]
    monkeypatch.setattr(sdk, "installed_mocks", lambda: None)
    monkeypatch.setattr(hcloud, "get_firewalls", lambda opts: SimpleNamespace(firewalls=listed))
    assert ("another Hetzner project" in (run(program).error or "")) == refused

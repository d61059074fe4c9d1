"""What `destroy` deletes after a cluster, against the sandbox's Hetzner API."""

import pytest

from sovereign.components.sweeper import SweeperProvider
from sovereign.errors import SovereignError
from sovereign.live.hetzner.client import GoneError, HetznerClient
from sovereign.observed.resources import Resource
from sovereign.plan import labels
from sovereign.sandbox.client import TOKEN
from tests.live.kube.fake import run
from tests.sandbox.support import create

OURS = {labels.OWNER: "prod", labels.REGION: "fsn1"}
MADE = {labels.MANAGED_BY: "autoscaler", labels.NODE_GROUP: "group"}
SERVICE = {labels.SERVICE_UID: "uid"}


class Project:
    def __init__(self, api):
        self.api, self.send = api, api.project.handle
        subnets = [
            {"type": "cloud", "network_zone": "eu-central", "ip_range": f"10.0.{n}.0/24"}
            for n in (128, 192, 193)
        ]
        bodies = ({"name": name, "ip_range": "10.0.0.0/16", "subnets": subnets} for name in "ab")
        self.networks = [self.send("POST", "/networks", body)["network"]["id"] for body in bodies]

    def balancer(self, name, own, network=0, subnet=192):
        body = {"name": name, "labels": own, "load_balancer_type": "lb11", "location": "fsn1"}
        id = self.send("POST", "/load_balancers", body)["load_balancer"]["id"]
        lease = {"network": self.networks[network], "ip_range": f"10.0.{subnet}.0/24"}
        self.send("POST", f"/load_balancers/{id}/actions/attach_to_network", lease)
        return id

    def names(self):
        return {each["name"] for each in self.api.project.all("servers", "load_balancers", "volumes")}

    def sweep(self, token=TOKEN):
        marks = {"owner": "prod", "region": "fsn1", "network": float(self.networks[0])}
        access = {"token": token, "endpoint": self.api.endpoint, "balancer_subnet": "10.0.192.0/24"}
        SweeperProvider().delete("", marks | access)


@pytest.fixture
def project(api, monkeypatch):
    for name in ("HCLOUD_TOKEN", "HCLOUD_TOKEN_FILE", "HCLOUD_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    create(api, "ours", **OURS, **MADE)
    return Project(api)


def test_only_what_this_cluster_made_is_deleted_and_volumes_are_named(project, capsys):
    create(project.api, "other-stack", **OURS | MADE | {labels.OWNER: "other"})
    create(project.api, "other-region", **OURS | MADE | {labels.REGION: "hel1"})
    create(project.api, "fixed-worker", **OURS)
    project.balancer("our-service", SERVICE)
    project.balancer("in-another-network", SERVICE, network=1)
    project.balancer("in-another-subnet", SERVICE, subnet=193)
    project.balancer("made-by-hand", {})
    for name, own in {"pvc-ours": OURS, "pvc-old": {}, "pvc-other": OURS | {labels.OWNER: "other"}}.items():
        project.send("POST", "/volumes", {"name": name, "labels": own, "size": 100})
    before = project.names()
    project.sweep()
    assert before - project.names() == {"ours", "our-service"}
    _, ours, doubtful = capsys.readouterr().err.splitlines()
    assert (
        "EUR 5.72" in ours
        and "pvc-ours" in ours
        and "pvc-old" in doubtful
        and "pvc-other" not in ours + doubtful
    )


def test_a_balancer_that_may_be_this_clusters_stays_and_is_named(project, capsys):
    project.balancer("annotated", SERVICE, subnet=128)
    project.balancer("elsewhere", SERVICE, network=1, subnet=128)
    project.balancer("ingress", SERVICE | OURS, subnet=128)
    body = {"name": "half-made", "labels": SERVICE, "load_balancer_type": "lb11", "location": "fsn1"}
    project.send("POST", "/load_balancers", body)
    project.sweep()
    assert project.names() == {"annotated", "elsewhere", "ingress", "half-made"}
    assert "and stay: annotated, half-made." in capsys.readouterr().err


def test_nothing_is_deleted_while_the_cluster_has_a_control_plane_server(project):
    create(project.api, "cp1", **OURS, **{labels.ROLE: "control-plane"})
    project.sweep()
    assert project.names() == {"ours", "cp1"}


def test_a_protected_balancer_stops_it_by_name(project):
    id = project.balancer("kept", SERVICE)
    project.send("POST", f"/load_balancers/{id}/actions/change_protection", {"delete": True})
    with pytest.raises(SovereignError, match="made kept, which is protected"):
        project.sweep()
    assert project.names() == {"kept"}


def test_a_stale_token_gives_way_to_the_environments(project, monkeypatch):
    with pytest.raises(SovereignError, match="Set HCLOUD_TOKEN"):
        project.sweep("stale")
    monkeypatch.setenv("HCLOUD_TOKEN", TOKEN)
    project.sweep("stale")
    assert project.names() == set()


def test_an_unlabelled_volume_is_not_named_if_it_is_in_use_or_no_claims(project, capsys):
    server = create(project.api, "theirs").server.id
    project.send("POST", "/volumes", {"name": "pvc-in-use", "size": 10, "server": server})
    project.send("POST", "/volumes", {"name": "backups", "size": 10})
    project.sweep()
    assert "volumes" not in capsys.readouterr().err


def test_a_new_token_reaches_the_state_and_replaces_nothing():
    change = SweeperProvider().diff("", {"token": "old"}, {"token": "new"})
    assert change.changes and not change.replaces


def test_a_deletion_ends_only_when_the_resource_is_gone():
    calls = []

    class Slow(HetznerClient):
        async def request(self, method, path):
            calls.append(method)
            if len(calls) > 3:
                raise GoneError("not found")

    run(Slow(TOKEN, "http://127.0.0.1:1").delete(Resource("Server", "1", "a", {})))
    assert calls == ["DELETE", "GET", "GET", "GET"]

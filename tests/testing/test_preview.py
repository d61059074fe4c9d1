"""`sovereign.testing`, as a user's own tests call it."""

import asyncio
import contextvars

import pulumi
import pulumi_random
import pytest
import yaml

from sovereign import Sovereign, SovereignConfig, SovereignError
from sovereign.data import STACKS
from sovereign.testing import ENCRYPTED, Mocks, preview
from tests.review.world import MESH, P, stack


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("HCLOUD_TOKEN", raising=False)


def test_a_preview_has_the_servers_the_objects_and_the_outputs():
    data = stack({"location": "fsn1", "workers": {}}, "hel1", **MESH, dns={"zone": "example.org"})
    built = preview(SovereignConfig.model_validate(data))
    assert sorted(built.servers) == [f"{P}-cp1", f"{P}-hel1-cp1", f"{P}-w1"]
    assert built.servers[f"{P}-w1"]["userData"].startswith("#cloud-config")
    assert isinstance(built.servers[f"{P}-w1"]["placementGroupId"], int)
    assert (
        yaml.safe_load(built.files(f"{P}-hel1-cp1")["/etc/rancher/k3s/config.yaml"])["cluster-cidr"]
        == "10.43.0.0/16"
    )
    ids = {
        region: [
            each["spec"]["postBuild"]["substitute"]["CLUSTER_MESH_ID"]
            for each in objects
            if each["kind"] == "Kustomization"
        ]
        for region, objects in built.objects.items()
    }
    assert ids == {"fsn1": ["1"], "hel1": ["2"]}
    assert (
        built.outputs["control_plane_ip"].startswith("127.") and "https://127." in built.outputs["kubeconfig"]
    )


def test_a_stack_file_needs_no_passphrase(tmp_path):
    data = stack(nodeFiles=[{"path": "/etc/motd", "content": {"secure": "v1:x"}}])
    file = tmp_path / "Pulumi.prod.yaml"
    file.write_text(yaml.safe_dump({"config": {f"sovereign:{key}": value for key, value in data.items()}}))
    assert preview(file).files(f"{P}-cp1")["/etc/motd"] == ENCRYPTED


def test_a_refusal_is_raised_and_does_not_spoil_the_next_preview():
    with pytest.raises(SovereignError, match="sovereign:regions"):
        preview(stack(regions=[]))
    with pytest.raises(SovereignError, match="no cx23 available in ash"):
        preview(stack({"location": "ash", "controlPlane": {"size": "cx23"}}))

    async def inside_a_loop():
        return preview(stack())

    assert list(asyncio.run(inside_a_loop()).servers) == [f"{P}-cp1"]


def test_the_mocks_serve_a_program_with_resources_of_its_own():
    mocks, seen = Mocks(), []

    @pulumi.runtime.test
    def program():
        edge = Sovereign("edge", SovereignConfig.model_validate(stack()))
        own = pulumi_random.RandomPassword("own", length=8)
        return pulumi.Output.all(edge.control_plane_ip, own.result).apply(seen.extend)

    def run():
        asyncio.set_event_loop(asyncio.new_event_loop())
        mocks.install()
        program()

    contextvars.Context().run(run)
    assert seen[0].startswith("127.") and seen[1]
    assert {"own", f"{P}-cp1"} <= {each.name for each in mocks.declared}


def test_a_regions_own_stack_file_is_refused():
    with pytest.raises(SovereignError, match="a region's own stack file"):
        preview(STACKS / "Pulumi.split-hel1.yaml")


def test_an_update_under_mocks_is_refused_since_it_would_wait_for_a_cluster():
    def run():
        asyncio.set_event_loop(asyncio.new_event_loop())
        pulumi.runtime.set_mocks(mocks := Mocks(), preview=False)
        mocks.new_resource(pulumi.runtime.MockResourceArgs("sovereign:index:Sovereign", "edge", {}))

    with pytest.raises(pulumi.RunError, match="can only be previewed"):
        contextvars.Context().run(run)

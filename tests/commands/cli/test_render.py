import yaml

from sovereign import plan
from sovereign.render.kube import UNMANAGED
from tests.commands.cli.running import sovereign
from tests.plan.support import fullest, write
from tests.support import ROOT

THREE = ROOT / "stacks/Pulumi.three-regions.yaml"


def rendered(file, out):
    assert sovereign("render", file, "--out", out).code == 0
    return {str(path.relative_to(out)): path.read_text() for path in out.rglob("*.yaml")}


def test_a_regions_own_stack_gets_its_servers_objects_and_values(tmp_path):
    files = rendered(ROOT / "stacks/Pulumi.split-hel1.yaml", tmp_path / "new/folder")
    servers = {f"catalyst-split-example-org-hel1-{name}.yaml" for name in ("cp1", "cp2", "cp3", "w1", "w2")}
    assert set(files) == servers | {"hel1/objects.yaml", "hel1/cilium-values.yaml"}
    assert all(files[name].startswith("#cloud-config\n") for name in servers)
    assert "hel1/objects.yaml" not in rendered(ROOT / "stacks/Pulumi.split.yaml", tmp_path / "whole")


def test_values_and_objects_are_the_final_ones(tmp_path):
    files = rendered(THREE, tmp_path)
    values = yaml.safe_load(files["hel1/cilium-values.yaml"])
    assert values["cluster"] == {"name": "omantel-hel", "id": 2}
    assert [peer["name"] for peer in values["clustermesh"]["config"]["clusters"]] == [
        "omantel-fsn",
        "omantel-nbg",
    ]
    charts = [
        o["metadata"] for o in yaml.safe_load_all(files["hel1/objects.yaml"]) if o["kind"] == "HelmChart"
    ]
    assert [chart["name"] for chart in charts if UNMANAGED in chart.get("annotations", {})] == ["cilium"]


def test_secrets_are_stand_ins_and_two_runs_agree(tmp_path):
    data = fullest()
    data["registries"]["logins"]["mirror.example.org"]["password"] = "hunter2"
    data["objectStorage"]["secretKey"] = "hunter2"
    files = rendered(write(tmp_path, data), tmp_path / "out")
    assert not any("hunter2" in text for text in files.values())
    assert rendered(write(tmp_path, data), tmp_path / "out") == files


def test_bad_input_exits_2_and_writes_nothing(tmp_path):
    faulty = write(tmp_path, {"fqdn": "a.org"})
    assert sovereign("render", faulty, "--out", tmp_path / "out").code == 2
    assert sovereign("render", THREE, "--out", faulty).code == 2
    assert list(tmp_path.iterdir()) == [faulty]


def test_a_private_cluster_with_no_flux_gets_its_gateways_cloud_config(tmp_path):
    files = rendered(ROOT / "stacks/Pulumi.private.yaml", tmp_path)
    assert files["private-gateway.yaml"].startswith("#cloud-config\n")
    assert "Kustomization" not in {body["kind"] for body in yaml.safe_load_all(files["nbg1/objects.yaml"])}


def test_each_node_group_gets_its_cloud_config(tmp_path):
    file = ROOT / "stacks/Pulumi.elastic.yaml"
    files, groups = rendered(file, tmp_path), plan.load(file).primary.groups
    assert len(groups) == 2
    for group in groups:
        written = yaml.safe_load(files[f"{group.name}.yaml"])["write_files"]
        assert any(f"hcloud/node-group={group.name}" in each["content"] for each in written)

"""The example kits, built by the real `flux` with the Kustomizations that the example stacks render."""

import json
import shutil
import subprocess
from collections import Counter

import jsonschema
import pytest
import yaml

from sovereign import plan, tools
from sovereign.render.inputs import stand_in
from sovereign.render.objects import objects
from sovereign.render.text import to_yaml
from tests.commands.cli.running import sovereign
from tests.plan.support import STACKS, load
from tests.support import ROOT

DATA = ROOT.parent / "shared/data"
THREE = ROOT / "stacks/Pulumi.three-regions.yaml"


def build(region, folder):
    """Objects by kind and name. Flux rewrites the folder that it builds, so it gets a copy."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    built = {}
    for body in (entry.final for entry in objects(region, stand_in(region))):
        if body["kind"] == "Kustomization":
            (folder / "flux.yaml").write_text(to_yaml(body))
            command = [tools.pinned("flux"), "build", "kustomization", body["metadata"]["name"], "--dry-run"]
            command += [
                "--strict-substitute",
                "--path",
                body["spec"]["path"],
                "--kustomization-file",
                "flux.yaml",
            ]
            text = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True, timeout=120).stdout
            built |= {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o}
    return built


@pytest.fixture(scope="module")
def website(tmp_path_factory):
    return build(plan.load(ROOT / "stacks/Pulumi.solo.yaml").primary, tmp_path_factory.mktemp("website"))


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    return build(plan.load(THREE).regions[1], tmp_path_factory.mktemp("mesh"))


@pytest.mark.parametrize("file", STACKS, ids=lambda file: file.name)
def test_each_example_stack_sets_every_variable_of_its_kit(tmp_path, file):
    loaded = plan.load(file)
    if not loaded.config.gitops or not loaded.config.gitops.path.startswith("./examples/"):
        pytest.skip("its kit is not one of ours")
    built = build(loaded.built[-1], tmp_path)
    assert "HelmRelease" in {kind for kind, _ in built}
    assert "${" not in json.dumps(list(built.values()))


def test_the_mesh_kit_adopts_our_release_of_cilium(mesh):
    spec = mesh["HelmRelease", "cilium"]["spec"]
    assert [spec[key] for key in ("releaseName", "targetNamespace", "storageNamespace")] == [
        "cilium",
        "kube-system",
        "kube-system",
    ]
    assert spec["chart"]["spec"]["version"] == plan.load(THREE).config.cilium.version


def test_the_mesh_kit_gets_its_identity_its_peers_and_its_team(mesh):
    values = mesh["HelmRelease", "cilium"]["spec"]["values"]
    assert values["cluster"] == {"name": "omantel-hel", "id": 2}
    assert [peer["name"] for peer in values["clustermesh"]["config"]["clusters"]] == [
        "omantel-fsn",
        "omantel-nbg",
    ]
    assert yaml.safe_load(mesh["ConfigMap", "about"]["data"]["about.txt"])["team"] == "recovery"


def test_outside_a_mesh_the_variables_alone_name_the_cluster(tmp_path):
    gitops = {"url": "https://a.org/b", "path": "./examples/mesh/bootstrap-kit", "substitute": {"TEAM": 1}}
    region = load(tmp_path, gitops=gitops, cilium={"helmRelease": {"name": "cilium"}}).primary
    values = build(region, tmp_path)["HelmRelease", "cilium"]["spec"]["values"]
    assert values["cluster"] == {"name": "default", "id": 0}


def test_the_website_is_wired_from_the_certificate_to_the_pod(website):
    ingress = website["Ingress", "website"]
    issuer = website["ClusterIssuer", ingress["metadata"]["annotations"]["cert-manager.io/cluster-issuer"]]
    assert issuer["spec"]["acme"]["email"] == "ops@example.org"
    (rule,) = ingress["spec"]["rules"]
    assert ingress["spec"]["tls"][0]["hosts"] == [rule["host"]] == ["solo.example.org"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    service = website["Service", backend["name"]]["spec"]
    pod = website["Deployment", "website"]["spec"]["template"]
    assert service["selector"] == pod["metadata"]["labels"]
    assert service["ports"][0]["name"] == backend["port"]["name"]
    assert service["ports"][0]["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the upstream CRDs and Cilium's schema in ../shared/data")
def test_the_kits_pass_the_upstream_schemas(website, mesh):
    for kind, crd in [
        ("HelmRelease", "helm.toolkit.fluxcd.io_helmreleases"),
        ("HelmRepository", "source.toolkit.fluxcd.io_helmrepositories"),
    ]:
        versions = yaml.load((DATA / f"{crd}.yaml").read_text(), yaml.CSafeLoader)["spec"]["versions"]
        schemas = {version["name"]: version["schema"]["openAPIV3Schema"] for version in versions}
        for body in (body for body in (*website.values(), *mesh.values()) if body["kind"] == kind):
            jsonschema.validate(body, schemas[body["apiVersion"].partition("/")[2]])
    values = mesh["HelmRelease", "cilium"]["spec"]["values"]
    jsonschema.Draft7Validator(json.loads((DATA / "cilium-values.schema.json").read_text())).validate(values)


def planned(file):
    ran = sovereign("plan", ROOT / file, "--json")
    assert ran.code == 0, ran.err
    return json.loads(ran.out)


def test_the_three_location_example_survives_the_loss_of_each():
    facts = planned("stacks/Pulumi.three-locations.yaml")
    [region] = facts["regions"]
    assert (region["locations"], region["locationLoss"]["survives"]) == (["fsn1", "nbg1", "hel1"], True)
    assert (facts["warnings"], facts["cost"]["lacking"]) == ([], [])


def test_the_private_example_has_a_gateway_and_no_flux():
    facts = planned("stacks/Pulumi.private.yaml")
    [region] = facts["regions"]
    assert {s["role"] for s in region["servers"] if s["publicAddress"]} == {"control-plane"}
    assert (len(facts["gateways"]), region["flux"]) == (1, False)
    assert (facts["warnings"], facts["cost"]["lacking"]) == ([], [])


@pytest.mark.parametrize(
    ("peer", "counts"),
    [("hetzner-k3s", {"fsn1": 1, "nbg1": 1, "hel1": 5}), ("kube-hetzner", {"fsn1": 2, "nbg1": 7, "hel1": 1})],
)
def test_the_example_cluster_of_each_other_tool_has_a_plan(peer, counts):
    [region] = planned(f"examples/peers/Pulumi.{peer}.yaml")["regions"]
    assert Counter(server["location"] for server in region["servers"]) == counts
    assert region["cloudController"]
    bounds = [(pool["min"], pool["max"]) for pool in region["autoscaledPools"]]
    assert bounds == ([(0, 3)] if peer == "hetzner-k3s" else [])


def test_the_elastic_example_has_a_pool_that_starts_from_zero():
    facts = planned("stacks/Pulumi.elastic.yaml")
    [region] = facts["regions"]
    assert {pool["name"]: pool["min"] for pool in region["autoscaledPools"]} == {"web": 1, "batch": 0}
    assert (facts["warnings"], facts["cost"]["lacking"]) == ([], [])

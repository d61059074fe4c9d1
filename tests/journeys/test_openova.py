"""A tfvars file as OpenOva's caller writes it goes through `import` and `up`."""

import base64
import json
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from minio import Minio

from sovereign.sandbox.client import TOKEN
from tests.config.profiles import contract
from tests.journeys.harness import TIMEOUTS, project
from tests.live.loopback import Answer, serve
from tests.support import ROOT

SAMPLE = ROOT.parent / "shared/inputs/three-region.tfvars.json"
PREFIX = "catalyst-harbour-example-org"
# Region: first server, mesh name, mesh id.
REGIONS = {
    "fsn1": (f"{PREFIX}-cp1", "harbour-fsn", "11"),
    "hel1-2": (f"{PREFIX}-hel1-2-cp1", "harbour-north", "12"),
    "nbg1-1": (f"{PREFIX}-nbg1-1-cp1", "harbour-nbg", "13"),
}
DOMAINS = '[{name: "example.org", role: "primary"}, {name: "example.net", role: "sme-pool"}]'
SEED = ("secret", "openbao-recovery-seed", "-n", "openbao")

pytestmark = [pytest.mark.full, pytest.mark.skipif(not SAMPLE.exists(), reason=f"{SAMPLE} is absent")]


def catalyst_api(values, stored):
    """Takes one kubeconfig per region, and only with the deployment's token."""

    def answer(request):
        url = urlsplit(request.path)
        region = parse_qs(url.query).get("region", [None])[0]
        route = f"/sovereign/api/v1/deployments/{values['deployment_id']}/kubeconfig"
        if (request.method, url.path) != ("PUT", route):
            return Answer(404)
        if "Authorization" not in request.headers:
            return Answer(401)
        if request.headers["Authorization"] != f"Bearer {values['kubeconfig_bearer_token']}":
            return Answer(403)
        if region in stored:
            return Answer(403)
        if not 0 < len(request.body) <= 1 << 20:
            return Answer(422)
        stored[region] = request.body
        return Answer(204)

    return answer


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, values, stored = tmp_path_factory.mktemp("openova"), json.loads(SAMPLE.read_bytes()), {}
    with project(folder) as stack, serve(catalyst_api(values, stored)) as (url, requests):
        s3 = stack.sandbox.s3()
        values |= {"catalyst_api_url": f"{url}/sovereign", "hcloud_token": TOKEN}
        values |= {"object_storage_access_key": s3.access_key, "object_storage_secret_key": s3.secret_key}
        (file := folder / "tofu.auto.tfvars.json").write_text(json.dumps(values))
        stack.sovereign("import", "tfvars", file, check=True)
        stack.set(timeouts=TIMEOUTS, objectStorage=stack.get("objectStorage") | {"endpoint": s3.endpoint})
        log = stack.up()
        yield SimpleNamespace(
            stack=stack,
            sandbox=stack.sandbox,
            values=values,
            s3=s3,
            stored=stored,
            requests=requests,
            log=log,
        )


def balancers(sandbox):
    found = {balancer["name"]: balancer["outputs"]["ipv4"] for balancer in sandbox.resources("LoadBalancer")}
    return {name: found[server.replace("-cp1", "-lb")] for name, (server, _, _) in REGIONS.items()}


@pytest.mark.parametrize("region", REGIONS)
def test_the_region_has_what_the_kit_expects(built, region):
    server, mesh_name, mesh_id = REGIONS[region]
    secrets = {}
    for secret in built.sandbox.get(server, "secrets", "-A")["items"]:
        text = {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}
        secrets["{namespace}/{name}".format(**secret["metadata"])] = secret | {"stringData": text}
    contract.assert_secrets(secrets, built.values, built.s3.endpoint)

    repository = built.sandbox.get(server, "gitrepository", "openova", "-n", "flux-system")
    found = built.sandbox.get(server, "kustomizations", "-n", "flux-system")["items"]
    kustomizations = {kustomization["metadata"]["name"]: kustomization for kustomization in found}
    contract.assert_flux(repository, kustomizations, built.values)
    variables = kustomizations["bootstrap-kit"]["spec"]["postBuild"]["substitute"]
    expected = {
        "SOVEREIGN_LB_IP": balancers(built.sandbox)[region],
        "SOVEREIGN_REGION_KEY": region,
        "CLUSTER_MESH_NAME": mesh_name,
        "CLUSTER_MESH_ID": mesh_id,
        "PARENT_DOMAINS_YAML": DOMAINS,
        "ORG_NAME": built.values["org_name"],
    }
    assert {name: variables[name] for name in expected} == expected


def test_each_region_has_its_own_recovery_seed_of_32_bytes(built):
    encoded = (built.sandbox.get(server, *SEED)["data"]["recovery-seed"] for server, _, _ in REGIONS.values())
    seeds = {base64.b64decode(base64.b64decode(text)) for text in encoded}
    assert [len(seed) for seed in seeds] == [32, 32, 32]


def test_the_bucket_exists(built):
    client = Minio(built.s3.endpoint.removeprefix("http://"), *built.s3[1:], secure=False)
    assert [bucket.name for bucket in client.list_buckets()] == [PREFIX]


def test_the_caller_has_one_working_kubeconfig_per_region(built, tmp_path):
    assert built.stored.keys() == {None, "hel1-2", "nbg1-1"}
    assert [request.headers["Content-Type"] for request in built.requests] == ["application/x-yaml"] * 3
    for region, kubeconfig in built.stored.items():
        (file := tmp_path / "kubeconfig").write_bytes(kubeconfig)
        nodes = built.sandbox.run("kubectl", f"--kubeconfig={file}", "get", "nodes", "-oname", check=True)
        assert f"node/{REGIONS[region or 'fsn1'][0]}" in nodes.stdout.split()


def test_the_outputs_are_those_of_the_tofu_layer(built):
    outputs, balancer = built.stack.outputs(), balancers(built.sandbox)
    addresses = {s["name"]: s["outputs"]["ipv4Address"] for s in built.sandbox.resources("Server")}
    secondaries = ["hel1-2", "nbg1-1"]
    expected = {
        "control_plane_ip": addresses[f"{PREFIX}-cp1"],
        "load_balancer_ip": balancer["fsn1"],
        "sovereign_fqdn": "harbour.example.org",
        "console_url": "https://console.harbour.example.org",
        "gitops_repo_url": "https://github.com/openova-io/openova//clusters/harbour.example.org",
        "object_storage_endpoint": built.s3.endpoint,
        "object_storage_region": "fsn1",
        "object_storage_bucket": PREFIX,
        "control_plane_ips_by_region": {name: addresses[REGIONS[name][0]] for name in secondaries},
        "load_balancer_ips_by_region": {name: balancer[name] for name in secondaries},
        "secondary_region_keys": secondaries,
    }
    assert {name: outputs.get(name) for name in expected} == expected


def test_no_secret_is_in_the_log_the_stack_file_or_the_state(built):
    text = built.log + built.stack.file.read_text() + built.stack.pulumi("stack", "export").stdout
    names = ("ghcr_pull_token", "harbor_robot_token", "kubeconfig_bearer_token", "object_storage_secret_key")
    assert [name for name in (*names, "powerdns_api_key", "hcloud_token") if built.values[name] in text] == []


def test_a_second_up_sends_nothing_changes_nothing_and_leaves_a_used_seed_gone(built):
    server = REGIONS["fsn1"][0]
    built.sandbox.kubectl(server, "delete", *SEED)
    with built.stack.watching() as operations:
        built.stack.up("--expect-no-changes")
    assert operations == []
    assert len(built.requests) == 3
    assert not built.sandbox.get(server, *SEED)

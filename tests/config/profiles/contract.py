"""What OpenOva's kit expects in every region, written down apart from the profile that supplies it."""

import base64
import json
from dataclasses import replace

import yaml

from sovereign.config import Secret
from sovereign.render import objects, userdata
from sovereign.render.inputs import stand_in

SHARED = {"SOVEREIGN_FQDN", "SOVEREIGN_LB_IP", "MARKETPLACE_ENABLED"}
KIT_VARIABLES = SHARED | {"PARENT_DOMAINS_YAML", "CLUSTER_MESH_NAME", "CLUSTER_MESH_ID"}
# Name: folder, dependencies, variables.
KUSTOMIZATIONS = {
    "bootstrap-kit": ("bootstrap-kit", [], KIT_VARIABLES),
    "sovereign-tls": ("sovereign-tls", ["bootstrap-kit"], SHARED | {"PARENT_DOMAINS_YAML"}),
    "infrastructure-config": ("infrastructure", ["bootstrap-kit", "sovereign-tls"], SHARED),
}
REFLECTED = {
    "flux-system/ghcr-pull": "sme,catalyst,catalyst-system,gitea,harbor,newapi",
    "flux-system/harbor-robot-token": "",
    "flux-system/pdm-basicauth": "sme,catalyst,catalyst-system,gitea,harbor",
}


def assert_secrets(secrets, values, endpoint):
    """`secrets` maps namespace/name to the object, with its text under stringData."""
    data = {name: secret["stringData"] for name, secret in secrets.items()}
    token = values.get("ghcr_pull_token", "")
    auth = base64.b64encode(f"openova-bot:{token}".encode()).decode()
    assert json.loads(data["flux-system/ghcr-pull"][".dockerconfigjson"]) == {
        "auths": {"ghcr.io": {"username": "openova-bot", "password": token, "auth": auth}}
    }
    assert secrets["flux-system/ghcr-pull"]["type"] == "kubernetes.io/dockerconfigjson"
    for name, entries in {
        "flux-system/harbor-robot-token": {"token": "harbor_robot_token"},
        "flux-system/pdm-basicauth": {"username": "pdm_basic_auth_user", "password": "pdm_basic_auth_pass"},
        "cert-manager/powerdns-api-credentials": {"api-key": "powerdns_api_key"},
        "catalyst-system/catalyst-handover-jwt-public": {"public.jwk": "handover_jwt_public_key"},
    }.items():
        assert data[name] == {key: values.get(variable, "") for key, variable in entries.items()}
    assert data["flux-system/object-storage"] == {
        "s3-endpoint": endpoint,
        "s3-region": values["object_storage_region"],
        "s3-bucket": values["object_storage_bucket_name"],
        "s3-access-key": values["object_storage_access_key"],
        "s3-secret-key": values["object_storage_secret_key"],
    }
    assert data["flux-system/cloud-credentials"]["hcloud-token"] == values["hcloud_token"]
    worker = files(base64.b64decode(data["flux-system/cloud-credentials"]["hcloud-cloud-init"]))
    assert "/etc/systemd/system/k3s-agent.service" in worker
    assert list(data["openbao/openbao-recovery-seed"]) == ["recovery-seed"]
    seed = secrets["openbao/openbao-recovery-seed"]["metadata"]["annotations"]
    assert seed["openbao.openova.io/single-use"] == "true"
    for name, namespaces in REFLECTED.items():
        annotations = secrets[name]["metadata"]["annotations"]
        ends = ("allowed", "auto-enabled", "allowed-namespaces", "auto-namespaces")
        reflection = [annotations[f"reflector.v1.k8s.emberstack.com/reflection-{end}"] for end in ends]
        assert reflection == ["true", "true", namespaces, namespaces]


def assert_flux(repository, kustomizations, values):
    spec = repository["spec"]
    assert (repository["metadata"]["namespace"], repository["metadata"]["name"]) == ("flux-system", "openova")
    assert (spec["url"], spec["ref"]) == (values["gitops_repo_url"], {"branch": values["gitops_branch"]})
    assert spec["ignore"].split() == ["/*", "!/clusters/_template", "!/platform", "!/products"]
    assert spec["interval"] == "1m"
    assert "secretRef" not in spec
    assert kustomizations.keys() == KUSTOMIZATIONS.keys()
    everything = kustomizations["bootstrap-kit"]["spec"]["postBuild"]["substitute"]
    assert everything["SOVEREIGN_FQDN"] == values["sovereign_fqdn"]
    assert everything["MARKETPLACE_ENABLED"] == values["marketplace_enabled"]
    assert everything.keys() >= KIT_VARIABLES
    for name, (folder, dependencies, variables) in KUSTOMIZATIONS.items():
        spec = kustomizations[name]["spec"]
        assert spec["path"] == f"./clusters/_template/{folder}"
        assert [dependency["name"] for dependency in spec.get("dependsOn", [])] == dependencies
        assert [spec[key] for key in ("interval", "timeout", "prune", "wait")] == ["5m", "5m", True, True]
        assert spec["sourceRef"] == {"kind": "GitRepository", "name": "openova"}
        if name != "bootstrap-kit":
            assert spec["postBuild"] == {"substitute": {key: everything[key] for key in variables}}


def files(cloud_config):
    return {file["path"]: file for file in yaml.safe_load(cloud_config)["write_files"]}


class Rendered:
    """A region's objects and user-data, with the real text of its secrets."""

    def __init__(self, region):
        material = stand_in(region)
        self.region = region
        self.material = replace(
            material,
            hcloud_token="hush-hcloud",
            reveal=lambda value: value.open() if isinstance(value, Secret) else material.reveal(value),
        )
        self.entries = objects.objects(region, self.material)
        self.user_data = userdata.of_region(region, self.material, self.entries)

    def of_kind(self, kind):
        return {e.body["metadata"]["name"]: e.body for e in self.entries if e.body["kind"] == kind}

    def secrets(self):
        return {e.name.removeprefix("Secret/"): e.body for e in self.entries if e.body["kind"] == "Secret"}

    def variables(self):
        return self.of_kind("Kustomization")["bootstrap-kit"]["spec"]["postBuild"]["substitute"]

    def cilium(self):
        return yaml.safe_load(self.of_kind("HelmChart")["cilium"]["spec"]["valuesContent"])

    def files(self, server=0):
        return files(self.user_data[self.region.servers[server].name])

    def parsed(self, path, server=0):
        return yaml.safe_load(self.files(server)[path]["content"])

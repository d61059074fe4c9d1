"""Renders a region from a few settings."""

import base64
import gzip
from dataclasses import dataclass, replace

import pytest
import yaml

from sovereign import SovereignConfig, plan
from sovereign.plan import RegionPlan, loading
from sovereign.render import objects, userdata
from sovereign.render.inputs import ClusterHistory, ResolvedInputs, stand_in
from tests.support import ROOT

MESH = {"clusterMeshName": "t-fsn", "clusterMeshId": 1}
HA = {"location": "fsn1", "controlPlane": {"count": 3}, "workers": {"count": 2}}
SNAPSHOTS = {
    "objectStorage": {
        "region": "fsn1",
        "accessKey": "the-s3-access-key",
        "secretKey": "the-s3-secret-key",
        "buckets": {"backups": {}},
    },
    "etcdSnapshots": {"bucket": "backups"},
}


def load(text):
    return yaml.load(text, yaml.CSafeLoader)


def shared(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"needs {path}")
    return path.read_text()


@dataclass
class Rendered:
    region: RegionPlan
    material: ResolvedInputs

    def __post_init__(self):
        self.entries = objects.objects(self.region, self.material)
        self.cloud_configs = userdata.of_region(self.region, self.material, self.entries)

    def text(self, server):
        """As cloud-init gets it, after packing and unpacking."""
        packed = userdata.pack(self.cloud_configs[f"{self.region.prefix}-{server}"])
        return gzip.decompress(base64.b64decode(packed)).decode()

    def files(self, server):
        return {file["path"]: file["content"] for file in load(self.text(server))["write_files"]}

    def k3s(self, server):
        return load(self.files(server)["/etc/rancher/k3s/config.yaml"])

    @property
    def servers(self):
        return [server.name.removeprefix(f"{self.region.prefix}-") for server in self.region.servers]

    def all(self, kind):
        return {e.body["metadata"]["name"]: e.body for e in self.entries if e.body["kind"] == kind}

    def values(self, chart):
        return load(self.all("HelmChart")[chart]["spec"]["valuesContent"])


def plan_of(*regions, gitops=None, **settings):
    given = {
        "fqdn": "t.example.org",
        "gitops": {"url": "https://git.example.org/fleet", **(gitops or {})},
        "regions": regions or [{"location": "fsn1"}],
        **settings,
    }
    return plan.of(SovereignConfig.model_validate(given))


def render(*regions, index=0, history=None, record=None, **settings):
    """With `record`, the clusters run and have these labels. An empty one is that of an older cluster."""
    made = plan_of(*regions, **settings)
    records = {} if record is None else {region.name: record for region in made.regions}
    region = loading.following(made, records).regions[index]

    def reveal(secret):
        return secret.open() if hasattr(secret, "open") else f"generated-{secret.name}"

    return Rendered(region, replace(stand_in(region), reveal=reveal, history=history or ClusterHistory()))


SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
SETTINGS = {
    "k3s": {"all": {"kubelet-arg": ["max-pods=200"]}, "server": {"disable": "metrics-server"}},
    "oidc": {"issuerUrl": "https://id.example.org", "clientId": "k8s"},
    "registries": {
        "mirrors": {
            "docker.io": {"endpoints": ["https://mirror.example.org"], "rewrite": {"(.*)": "hub/$1"}}
        },
        "logins": {"mirror.example.org": {"username": "robot", "password": "mirror-password"}},
    },
    "nodeFiles": [{"path": "/opt/note", "content": "hello", "role": "worker"}],
    "sshPublicKeys": [SSH_KEY],
    **SNAPSHOTS,
}

"""The input that the tofu layer's own tests share, and one that sets every variable."""

import base64
import json
from pathlib import Path

from sovereign import plan
from sovereign.commands.importer import mapping
from sovereign.config import Secret, SovereignConfig
from sovereign.config.tree import transform

SSH_KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(range(32))).decode()
BASE = {
    "sovereign_fqdn": "test.example.com",
    "sovereign_subdomain": "test",
    "org_name": "Test Org",
    "org_email": "ops@example.com",
    "hcloud_token": "hush-hcloud",
    "hcloud_project_id": "12345",
    "region": "nbg1",
    "control_plane_size": "cpx22",
    "worker_size": "cpx32",
    "worker_count": 2,
    "k3s_version": "v1.31.4+k3s1",
    "ssh_public_key": SSH_KEY,
    "object_storage_region": "nbg1",
    "object_storage_access_key": "hush-access-key-0001",
    "object_storage_secret_key": "hush-secret-key-0000000000000001",
    "object_storage_bucket_name": "catalyst-test-example-com",
    "domain_mode": "byo",
}


def entry(location, **more):
    sizes = {"controlPlaneSize": "cpx22", "workerSize": "cpx32", "workerCount": 2}
    return {"provider": "hetzner", "cloudRegion": location, **sizes, **more}


EVERYTHING = BASE | {
    "marketplace_enabled": "true",
    "parent_domains_yaml": '[{name: "example.com", role: primary}, {name: example.net, role: sme-pool}]',
    "cluster_mesh_name": "test-nbg",
    "cluster_mesh_id": 7,
    "ha_enabled": True,
    "regions": [entry("nbg1"), entry("hel1", workerCount=1), entry("fsn1", workerCount=0, workerSize="")],
    "pool_domain": "example.com",
    "dynadot_key": "hush-dynadot",
    "dynadot_secret": "hush-dynadot-2",
    "dynadot_managed_domains": "example.com",
    "powerdns_api_key": "hush-powerdns",
    "ghcr_pull_token": 'hush-"ghcr"',
    "harbor_robot_token": "hush-harbor",
    "pdm_basic_auth_user": "hush-user",
    "pdm_basic_auth_pass": "hush-pa$$ ${x} \\ é // #, ]",
    "handover_jwt_public_key": '{"kty": "RSA", "n": "hush"}\n',
    "deployment_id": "0123456789012345",
    "kubeconfig_bearer_token": "hush-bearer",
    "catalyst_api_url": "https://console.example.com/sovereign",
    "gitops_repo_url": "https://git.example.com/kit",
    "gitops_branch": "1.10",
    "ssh_allowed_cidrs": ["192.0.2.0/24"],
    "enable_unattended_upgrades": False,
    "enable_fail2ban": False,
}


def convert(values):
    return mapping.convert(values, Path("t.tfvars"))


def opened(settings):
    return transform(settings, lambda _, value: value.open() if isinstance(value, Secret) else value)


def planned(values):
    return plan.of(SovereignConfig.model_validate(convert(values).settings))


def as_hcl(values):
    lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
    return "\n".join(lines).replace("${", "$${")


JSON, HCL = json.dumps(EVERYTHING, indent=2), as_hcl(EVERYTHING)

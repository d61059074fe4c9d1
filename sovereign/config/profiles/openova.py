"""What OpenOva's bootstrap kit expects of a cluster, as ordinary settings."""

import base64
import json
from typing import Any

from sovereign import pins
from sovereign.config.buckets import ObjectStorageConfig
from sovereign.config.models import OpenOvaConfig, SovereignConfig
from sovereign.config.regions import RegionConfig
from sovereign.config.secret import Secret
from sovereign.data import table
from sovereign.errors import ConfigError, Problem
from sovereign.merging import merge

_Data = dict[str, Any]

_TABLE = "config/profiles/openova"
_HARBOR = "harbor.openova.io"


def settings(config: SovereignConfig) -> _Data:
    given, store = _inputs(config)
    slots = [region.slot_at(index) for index, region in enumerate(config.regions)]
    ranked = [config.regions[index] for index in sorted(range(len(slots)), key=slots.__getitem__)]
    login = {"username": "robot$openova-bot", "password": given.harbor_robot_token}
    derived = {
        "k3sVersion": pins.OPENOVA_K3S,
        "oidc": {"issuerUrl": f"https://auth.{config.fqdn}/realms/sovereign"},
        "registries": {"logins": {_HARBOR: login} if given.harbor_robot_token else {}},
        "nodeFiles": _node_files(config, given),
        "bootManifests": [{"url": pins.OPENOVA_MANIFEST}],
        "cilium": {"version": pins.OPENOVA_CILIUM},
        "flux": {"version": pins.OPENOVA_FLUX_CHART},
        "gitops": {"substitute": _variables(config, given, ranked)},
        "objectStorage": {"buckets": {given.bucket: {}}},
        "secrets": _secrets(given, store),
        "regions": [_region(config, given, region, region is ranked[0]) for region in config.regions],
    }
    no_balancer = {"loadBalancer": None} if config.ingress == "none" else {}
    return merge(table(_TABLE)["settings"], derived, no_balancer)


def _inputs(config: SovereignConfig) -> tuple[OpenOvaConfig, ObjectStorageConfig]:
    if config.openova and config.object_storage and config.gitops:
        return config.openova, config.object_storage
    raise ConfigError(
        Problem((key,), "is required by the profile openova.", f"Add it, with {needs}")
        for key, present, needs in (
            ("openova", config.openova, "orgName, orgEmail and bucket"),
            ("objectStorage", config.object_storage, "region, accessKey and secretKey"),
            ("gitops", config.gitops, "the url of OpenOva's repository"),
        )
        if not present
    )


def _label(region: RegionConfig) -> str:
    return f"hz-{region.site}-rtz-prod"


def _workers(region: RegionConfig) -> int:
    return sum(pool.count for pool in (region.workers, *region.pools.values()) if pool)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _variables(config: SovereignConfig, given: OpenOvaConfig, ranked: list[RegionConfig]) -> _Data:
    slug = config.fqdn.replace(".", "-")
    regions = [
        {
            "provider": "hetzner",
            "cloudRegion": region.location,
            "controlPlaneSize": region.control_plane.size or "",
            "workerSize": (region.workers and region.workers.size) or "",
            "workerCount": _workers(region),
        }
        for region in ranked
    ]
    return {
        "SOVEREIGN_FQDN_DASHED": slug,
        "SOVEREIGN_FQDN_SLUG": slug,
        "PROVIDER": "hetzner",
        "SOVEREIGN_DEPLOYMENT_ID": given.deployment_id,
        "SOVEREIGN_OWNER_EMAIL": given.org_email,
        "ORG_EMAIL": given.org_email,
        "ORG_NAME": given.org_name,
        # Whatever its name says, the kit takes this for the address of its ingress.
        "SOVEREIGN_CONTROL_PLANE_IP": {"from": "loadBalancerIp"},
        "SOVEREIGN_CONSOLE_LB_IP": {"from": "loadBalancerIp"},
        "CILIUM_K8S_SERVICE_HOST": {"from": "controlPlanePrivateIp"},
        "SOVEREIGN_PRIMARY_REGION": _label(ranked[0]),
        "QA_PRIMARY_REGION": _label(ranked[0]),
        "SOVEREIGN_REPLICA_REGION": _label(ranked[1]) if ranked[1:] else "",
        "SOVEREIGN_REGIONS_JSON": _compact(regions),
        "SOVEREIGN_CONFIGURED_REGIONS_YAML": _compact([region.location for region in ranked]),
    }


def _region(config: SovereignConfig, given: OpenOvaConfig, region: RegionConfig, primary: bool) -> _Data:
    git = config.gitops
    assert git
    pinned = config.k3s_version if "k3s_version" in config.model_fields_set else pins.OPENOVA_K3S
    facts = {
        "sovereignFQDN": config.fqdn,
        "sovereignSubdomain": given.subdomain,
        "orgName": given.org_name,
        "orgEmail": given.org_email,
        "region": region.location,
        "haEnabled": region.control_plane.count > 1,
        "workerCount": _workers(region),
        "k3sVersion": region.k3s_version or pinned,
        "gitopsRepoUrl": git.url,
        "gitopsBranch": git.branch or git.tag or "main",
    }
    variables = {
        "SOVEREIGN_REGION_ROLE": "primary" if primary else "secondary",
        "SOVEREIGN_REGION_CANONICAL_LABEL": _label(region),
    }
    file = _file("/var/lib/catalyst/sovereign.json", json.dumps(facts, indent=2) + "\n", "0644")
    # A region's settings win over the Sovereign's, which the operator's must not lose to.
    return {
        "nodeLabels": {"openova.io/region": _label(region)},
        "nodeFiles": []
        if file["path"] in (f.path for f in config.node_files)
        else [file | {"asBuilt": True}],
        "substitute": {name: value for name, value in variables.items() if name not in git.substitute},
    }


def _file(path: str, content: str | Secret, mode: str) -> _Data:
    return {"path": path, "content": content, "mode": mode, "role": "control-plane"}


def _node_files(config: SovereignConfig, given: OpenOvaConfig) -> list[_Data]:
    # The kit lists this Provider beside a ProviderConfig, whose unknown kind fails Flux's dry run of both.
    # k3s retries what is in its manifests folder until the kit has installed Crossplane.
    provider = {
        "apiVersion": "pkg.crossplane.io/v1",
        "kind": "Provider",
        "metadata": {"name": "provider-hcloud", "labels": {"catalyst.openova.io/sovereign": config.fqdn}},
        "spec": {
            "package": f"xpkg.upbound.io/crossplane-contrib/provider-hcloud:{pins.OPENOVA_PROVIDER_HCLOUD}",
            "packagePullPolicy": "IfNotPresent",
        },
    }
    return [
        _file("/var/lib/catalyst/handover-jwt-public.jwk", given.handover_jwt_public_key or "", "0600"),
        _file("/var/lib/rancher/k3s/server/manifests/provider-hcloud.yaml", json.dumps(provider), "0600"),
    ]


def _docker_config(token: str) -> str:
    auth = base64.b64encode(f"openova-bot:{token}".encode()).decode()
    return _compact({"auths": {"ghcr.io": {"username": "openova-bot", "password": token, "auth": auth}}})


def _secrets(given: OpenOvaConfig, store: ObjectStorageConfig) -> list[_Data]:
    data = {
        "ghcr-pull": {".dockerconfigjson": (given.ghcr_pull_token or Secret("")).map(_docker_config)},
        "harbor-robot-token": {"token": given.harbor_robot_token or ""},
        "pdm-basicauth": {"username": given.pdm_user or "", "password": given.pdm_password or ""},
        "powerdns-api-credentials": {"api-key": given.powerdns_api_key or ""},
        "catalyst-handover-jwt-public": {"public.jwk": given.handover_jwt_public_key or ""},
        "object-storage": {
            "s3-endpoint": store.url,
            "s3-region": store.signing_region,
            "s3-bucket": given.bucket,
            "s3-access-key": store.access_key,
            "s3-secret-key": store.secret_key,
        },
    }
    return [{"data": data.get(secret["name"])} | secret for secret in table(_TABLE)["secrets"]]

"""A Sovereign's outputs. Their names are those of OpenOva's tofu layer, and a few more."""

import posixpath
from collections.abc import Mapping
from typing import Any

import pulumi

from sovereign.components import dns
from sovereign.components.foundation import FoundationOutputs
from sovereign.components.region import Region
from sovereign.config import SovereignConfig
from sovereign.plan import Plan, RegionPlan
from sovereign.plan.dns import record_sets


def of(plan: Plan, shared: Mapping[str, FoundationOutputs], regions: Mapping[str, Region]) -> dict[str, Any]:
    config, store = plan.config, plan.config.object_storage
    listed = plan.built if plan.part else plan.regions
    primary = min(listed, key=lambda region: region.slot)
    secondaries = sorted(region.name for region in listed if region.name != plan.primary.name)
    control_plane = {r.name: [shared[r.name].public_ips[s.name] for s in r.control_plane] for r in listed}
    balancers = {name: region.load_balancer_ip for name, region in regions.items() if region.load_balancer_ip}
    kubeconfigs = {name: region.operator_kubeconfig for name, region in regions.items()}
    egress = {region.zone: ip for region in listed if (ip := shared[region.name].egress_ip)}

    def describe(region: RegionPlan) -> dict[str, Any]:
        return {
            "location": region.location,
            "slot": region.slot,
            "mesh_name": region.mesh_name,
            "mesh_id": region.mesh_id,
            "pod_cidr": str(region.pod_cidr),
            "service_cidr": str(region.service_cidr),
            "control_plane_ips": control_plane[region.name],
            "load_balancer_ip": balancers.get(region.name),
            "servers": [server.name for server in region.servers] if region.name in regions else None,
            "stack": region.config.stack,
        }

    records = [
        {"name": record.name, "type": record.type, "value": value}
        for record in record_sets(plan)
        for value in dns.values(record, shared, regions)
    ]
    return {
        "control_plane_ip": control_plane[primary.name][0],
        "load_balancer_ip": balancers.get(primary.name, ""),
        "sovereign_fqdn": config.fqdn,
        **({"console_url": f"https://console.{config.fqdn}"} if config.profile else {}),
        "gitops_repo_url": _repository_url(config),
        "object_storage_endpoint": store.url if store else "",
        "object_storage_region": store.signing_region if store else "",
        "object_storage_bucket": next(iter(store.buckets), "") if store else "",
        "control_plane_ips_by_region": {name: control_plane[name][0] for name in secondaries},
        "load_balancer_ips_by_region": {name: balancers[name] for name in secondaries if name in balancers},
        "secondary_region_keys": secondaries,
        "regions": {region.name: describe(region) for region in listed},
        "dns_records": records,
        "egress_ips": list(egress.values()),
        "kubeconfig": pulumi.Output.secret(kubeconfigs.get(primary.name, "")),
        "kubeconfigs": pulumi.Output.secret(kubeconfigs),
    }


def _repository_url(config: SovereignConfig) -> str:
    """The repository and the folder that Flux follows. OpenOva expects the name of the Sovereign's folder."""
    if not (git := config.gitops):
        return ""
    folder = f"clusters/{config.fqdn}" if config.profile else posixpath.normpath(f"/{git.path}").lstrip("/")
    return f"{git.url}//{folder}" if folder else git.url

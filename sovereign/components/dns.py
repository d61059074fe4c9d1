"""The addresses in each DNS record set, and the record sets in the operator's Hetzner zone."""

from collections.abc import Mapping

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components.foundation import FoundationOutputs
from sovereign.components.region import Region
from sovereign.components.runtime import child
from sovereign.plan import Plan, dns, labels


def values(
    record: dns.RecordSetPlan, shared: Mapping[str, FoundationOutputs], regions: Mapping[str, Region]
) -> list[pulumi.Input[str]]:
    """Empty if only another stack knows them."""
    name = record.region.name
    if record.servers:
        return [shared[name].public_ips[server.name] for server in record.servers if name in shared]
    balancer = regions[name].balancer if name in regions else None
    return [balancer.ipv4 if record.type == "A" else balancer.ipv6] if balancer else []


def declare(
    plan: Plan,
    shared: Mapping[str, FoundationOutputs],
    regions: Mapping[str, Region],
    owner: str,
    opts: pulumi.ResourceOptions,
) -> list[pulumi.CustomResource]:
    """They are no region's children, so a record set is updated when another region becomes the primary."""
    if not (config := plan.config.dns):
        return []
    assert opts.parent
    return [
        hcloud.ZoneRrset(
            f"{record.name}/{record.type}",
            zone=config.zone,
            name=record.relative(config.zone),
            type=record.type,
            ttl=config.ttl,
            records=[hcloud.ZoneRrsetRecordArgs(value=value) for value in values(record, shared, regions)],
            labels=labels.of_sovereign(plan.config.fqdn, owner),
            opts=child(opts.parent, transformations=opts.transformations),
        )
        for record in dns.written(plan)
    ]

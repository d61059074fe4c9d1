"""A region's load balancers: that of its ingress, and that of its API."""

from collections.abc import Mapping

import pulumi
import pulumi_hcloud as hcloud

from sovereign.components.runtime import child, number
from sovereign.plan import RegionPlan, labels
from sovereign.plan.model import LoadBalancerPlan


def declare(
    region: RegionPlan,
    plan: LoadBalancerPlan,
    subnet_id: pulumi.Input[str],
    region_labels: Mapping[str, str],
    dropped: Mapping[int, str],
    parent: pulumi.Resource,
) -> tuple[hcloud.LoadBalancer, list[pulumi.CustomResource]]:
    """Returns the balancer and its parts. Services in `dropped` exist already, and are imported."""
    protected = region.sovereign.is_protected
    own = {**region_labels, **({labels.ROLE: plan.role} if plan.role else {})}
    selected = (key for key in (labels.FQDN, labels.REGION, labels.ROLE) if key in own)
    balancer = hcloud.LoadBalancer(
        plan.name,
        name=plan.name,
        load_balancer_type=plan.type,
        location=region.location,
        algorithm=hcloud.LoadBalancerAlgorithmArgs(type="round_robin"),
        labels=own,
        delete_protection=protected,
        opts=child(parent, protect=protected),
    )
    attachment = hcloud.LoadBalancerNetwork(
        plan.name,
        load_balancer_id=number(balancer.id),
        subnet_id=subnet_id,
        ip=plan.private_ip,
        opts=child(parent),
    )
    target = hcloud.LoadBalancerTarget(
        plan.name,
        load_balancer_id=number(balancer.id),
        type="label_selector",
        label_selector=",".join(f"{key}={own[key]}" for key in selected),
        use_private_ip=True,
        opts=child(parent, depends_on=[attachment]),
    )
    services = [
        hcloud.LoadBalancerService(
            f"{plan.name}-{service.port}",
            load_balancer_id=balancer.id,
            protocol="tcp",
            listen_port=service.port,
            destination_port=service.node_port,
            proxyprotocol=service.proxy_protocol,
            health_check=hcloud.LoadBalancerServiceHealthCheckArgs(
                protocol="tcp", port=service.node_port, interval=10, timeout=5, retries=3
            ),
            opts=child(parent, import_=dropped.get(service.port)),
        )
        for service in plan.services
    ]
    return balancer, [attachment, target, *services]

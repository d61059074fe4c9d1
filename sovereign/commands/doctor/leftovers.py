"""What the cluster has made in the cloud, and `pulumi destroy` does not delete."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from sovereign.commands.doctor import controller
from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Section, Verdict
from sovereign.observed import queries
from sovereign.observed.objects import annotation, is_balanced, name
from sovereign.plan import catalog
from sovereign.render.kube import Object

_PLACEMENT = tuple(
    f"load-balancer.hetzner.cloud/{key}" for key in ("private-ipv4", "private-subnet-ip-range")
)


def leftovers(seen: Evidence) -> Iterator[Verdict]:
    for service in seen[queries.SERVICES]:
        where = ", ".join(controller.addresses(service))
        if service["spec"].get("type") == "LoadBalancer" and where and not _is_swept(seen, service):
            cause = "which can block `pulumi destroy` and outlives it"
            yield Verdict("warning", f"Service {name(service)} has a load balancer at {where}, {cause}.")
    for volume in seen.cluster_with(queries.VOLUMES).hetzner_volumes:
        size = volume.gigabytes
        cost = f"Its {size} GB cost about EUR {size * catalog.VOLUME_PRICE:,.2f} a month."
        yield Verdict(
            "warning", f"Hetzner volume {volume.id} ({volume.claim}) outlives `pulumi destroy`. {cost}"
        )
    for namespace in seen[queries.SMOKE_NAMESPACES]:
        text = f"A smoke test is running or was killed; if killed: kubectl delete namespace {name(namespace)}"
        yield Verdict("warning", text, Section.SMOKE)


def _is_swept(seen: Evidence, service: Object) -> bool:
    """`destroy` knows our controller's load balancers by their subnet, which an annotation can change."""
    asked_for = filter(None, (annotation(service, key) for key in _PLACEMENT))
    try:
        inside = all(IPv4Network(each).subnet_of(seen.region.balancer_subnet) for each in asked_for)
    except ValueError:
        return False
    return inside and is_balanced(service) and controller.is_installed(seen)

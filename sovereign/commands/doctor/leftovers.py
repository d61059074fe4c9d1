"""What the cluster has made in the cloud, and `pulumi destroy` does not delete."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from lightkube.utils.quantity import parse_quantity

from sovereign.commands.doctor import controller
from sovereign.commands.doctor import seen as asked
from sovereign.commands.doctor.report import Section, Verdict
from sovereign.commands.doctor.seen import Evidence, annotation, name
from sovereign.live.kube.probe import is_balanced
from sovereign.plan import catalog
from sovereign.render.kube import Object

HETZNER_DRIVER = "csi.hetzner.cloud"
_PLACEMENT = tuple(
    f"load-balancer.hetzner.cloud/{key}" for key in ("private-ipv4", "private-subnet-ip-range")
)


def leftovers(seen: Evidence) -> Iterator[Verdict]:
    for service in seen[asked.SERVICES]:
        where = ", ".join(controller.addresses(service))
        if service["spec"].get("type") == "LoadBalancer" and where and not _is_swept(seen, service):
            cause = "which can block `pulumi destroy` and outlives it"
            yield Verdict("warning", f"Service {name(service)} has a load balancer at {where}, {cause}.")
    for volume in seen[asked.VOLUMES]:
        csi, claim = volume["spec"].get("csi", {}), volume["spec"].get("claimRef")
        if csi.get("driver") == HETZNER_DRIVER:
            user = f"{claim['namespace']}/{claim['name']}" if claim else name(volume)
            size = round(float(parse_quantity(volume["spec"]["capacity"]["storage"]) or 0) / 2**30)
            cost = f"Its {size} GB cost about EUR {size * catalog.VOLUME_PRICE:,.2f} a month."
            yield Verdict(
                "warning", f"Hetzner volume {csi['volumeHandle']} ({user}) outlives `pulumi destroy`. {cost}"
            )
    for namespace in seen[asked.SMOKE_NAMESPACES]:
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

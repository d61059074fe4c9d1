"""What a cluster's controllers make in Hetzner's cloud, and what of that outlives `pulumi destroy`."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from ipaddress import IPv4Network

from sovereign.commands.doctor.ageing import span
from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Section, Status, Verdict
from sovereign.live.kube.nodes import SERVER_ID
from sovereign.observed import queries
from sovereign.observed.objects import annotation, created, is_balanced, last_seen, name
from sovereign.plan import catalog
from sovereign.render.addons.controller import ADDON, CHART
from sovereign.render.kube import Object

PROVISIONING = timedelta(minutes=5)
_PLACEMENT = tuple(
    f"load-balancer.hetzner.cloud/{key}" for key in ("private-ipv4", "private-subnet-ip-range")
)


def is_installed(seen: Evidence) -> bool:
    assert ADDON.installed
    return ADDON.name in seen.cluster_with(queries.for_object(ADDON.installed)).addons


def addresses(service: Object) -> list[str]:
    points = service.get("status", {}).get("loadBalancer", {}).get("ingress", [])
    return [point.get("ip") or point.get("hostname", "?") for point in points]


def last_warning(service: Object, events: Iterable[Object]) -> str | None:
    """By its UID, since the events of a deleted Service of the same name stay for an hour."""
    own = [each for each in events if each["involvedObject"].get("uid") == service["metadata"].get("uid")]
    return max(own, key=last_seen).get("message", "").strip() if own else None


def services(seen: Evidence) -> Iterator[Verdict]:
    for service in seen[queries.SERVICES]:
        if service["spec"].get("type") == "LoadBalancer" and not addresses(service):
            yield _pending(seen, service)


def _pending(seen: Evidence, service: Object) -> Verdict:
    age = seen.now - created(service)
    text = f"{name(service)} has had no load balancer for {span(age)}"
    reason = last_warning(service, seen[queries.SERVICE_EVENTS])
    said = f" Its last warning: {reason}" if reason else ""
    if wanted := service["spec"].get("loadBalancerClass"):
        return Verdict("warning", f"{text}. It waits for a controller of the class {wanted}.{said}")
    if is_installed(seen):
        whose = "The cloud controller"
    elif other := _kits_controller(seen):
        whose = f"The cloud controller from Flux, {other},"
    elif seen.region.cloud_controller:
        return Verdict("failure", f"{text}. The cloud controller is not installed yet; run `pulumi up`.")
    else:
        where = "the Sovereign's stack" if seen.region.config.stack else "this stack"
        fix = f"Set sovereign:cloudController to true in {where}, and run `pulumi up`."
        return Verdict("failure", f"{text}, and no cloud controller is on. {fix}{said}")
    status: Status = "warning" if age < PROVISIONING and not reason else "failure"
    return Verdict(status, f"{text}.{said or f' {whose} has reported no error.'}")


def _kits_controller(seen: Evidence) -> str | None:
    for workload in (each for query in queries.WORKLOADS for each in seen[query]):
        if any(CHART in each.get("image", "") for each in workload["spec"]["template"]["spec"]["containers"]):
            return name(workload)
    return None


def provider_ids(seen: Evidence) -> Iterator[Verdict]:
    """A restored cluster brings back the Node of the lost server, and a provider id cannot be changed."""
    servers = seen.at_hetzner.servers if seen.at_hetzner else ()
    for item in seen[queries.NODES]:
        provider, _, named = item.get("spec", {}).get("providerID", "").partition("://")
        current = annotation(item, SERVER_ID)
        if not current and seen.nodes[name(item)].ready:
            current = next((each.id for each in servers if each.node == name(item)), None)
        exists = any(each.id == named for each in servers)
        if provider == "hcloud" and current not in (None, named) and not exists:
            yield Verdict(
                "warning",
                f"{name(item)} runs on the server {current}. Its provider id names {named}, which is gone. "
                "The cloud controller deletes this Node as soon as it is not Ready. "
                f"Rebuild it with `sovereign replace {name(item)}`.",
            )


def leftovers(seen: Evidence) -> Iterator[Verdict]:
    for service in seen[queries.SERVICES]:
        where = ", ".join(addresses(service))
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
    return inside and is_balanced(service) and is_installed(seen)

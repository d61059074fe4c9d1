"""Reads what many kinds of Kubernetes objects have in common."""

from datetime import datetime

from sovereign.render.kube import DEFAULT_CLASS, FIELD_MANAGER, Object


def name(item: Object) -> str:
    return "/".join(filter(None, (item["metadata"].get("namespace"), item["metadata"]["name"])))


def created(item: Object) -> datetime:
    return datetime.fromisoformat(item["metadata"]["creationTimestamp"])


def annotation(item: Object, key: str) -> str | None:
    value: str | None = item["metadata"].get("annotations", {}).get(key)
    return value


def last_seen(event: Object) -> datetime:
    """An event that repeats is one object, whose time moves on."""
    return datetime.fromisoformat(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])


def is_balanced(service: Object) -> bool:
    """Whether it is the cloud controller's. The finalizer stays until its load balancer has been deleted."""
    spec, finalizers = service["spec"], service["metadata"].get("finalizers", ())
    waits = "service.kubernetes.io/load-balancer-cleanup" in finalizers
    return (spec.get("type") == "LoadBalancer" or waits) and not spec.get("loadBalancerClass")


def default_flags(classes: list[Object]) -> dict[str, bool]:
    """For each StorageClass, whether it claims to be the default."""
    return {name(each): annotation(each, DEFAULT_CLASS) == "true" for each in classes}


def has_ready_pod(workload: Object) -> bool:
    status = workload.get("status", {})
    return bool(status.get("numberReady") or status.get("readyReplicas"))


def is_ours(body: Object) -> bool:
    return any(fields["manager"] == FIELD_MANAGER for fields in body["metadata"].get("managedFields", ()))


def has_ended(pod: Object) -> bool:
    """A node that shuts down leaves such pods behind."""
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")

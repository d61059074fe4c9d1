"""Reads what `review` needs to know of a running cluster."""

import asyncio
from collections import defaultdict
from dataclasses import replace

from lightkube.utils.quantity import parse_quantity

from sovereign import sentinel
from sovereign.live.kube import charts, load, longhorn, nodes
from sovereign.live.kube.client import KubeClient, path, path_of
from sovereign.live.kube.encryption import PURGED
from sovereign.live.waiting import NotYet
from sovereign.observed.project import HetznerVolume
from sovereign.observed.region import GitSource, ObservedCluster, Volume
from sovereign.plan.secrets import FLUX, SYSTEM
from sovereign.render import addons
from sovereign.render.addons import controller
from sovereign.render.kube import FIELD_MANAGER, Object, make


async def observe(cluster: KubeClient) -> ObservedCluster:
    await cluster.context()
    system, bodies, installed, kept, versions = await asyncio.gather(
        cluster.get(path("v1", "namespaces", name=SYSTEM)),
        cluster.items(nodes.NODES),
        _installed(cluster),
        volumes(cluster),
        charts.versions(cluster),
    )
    if not system:
        raise NotYet(f"it has no namespace {SYSTEM} yet")
    kustomizations, repositories, claims, daemonsets = await asyncio.gather(
        cluster.items(path("kustomize.toolkit.fluxcd.io/v1", "kustomizations", FLUX)),
        cluster.items(path("source.toolkit.fluxcd.io/v1", "gitrepositories", FLUX)),
        cluster.items(path("v1", "persistentvolumeclaims")),
        cluster.items(sentinel.DAEMONSETS),
    )
    ours = _specs(
        [each for each in kustomizations if is_ours(each) and "deletionTimestamp" not in each["metadata"]]
    )
    followed = _specs(repositories)
    services = await cluster.items(path("v1", "services")) if controller.ADDON.name in installed else []
    loads = await load.read(cluster, bodies)
    return ObservedCluster(
        uid=system["metadata"]["uid"],
        nodes={each.name: replace(each, load=loads.get(each.name)) for each in map(nodes.node, bodies)},
        volumes=kept,
        addons=installed,
        pruning=frozenset(name for name, spec in ours.items() if spec["prune"]),
        balanced=tuple(_name(each) for each in services if is_balanced(each)),
        claims=tuple(map(_name, claims)),
        sources={
            name: GitSource.of(repository, spec)
            for name, spec in ours.items()
            if (repository := followed.get(spec.get("sourceRef", {}).get("name")))
        },
        charts=versions,
        purged=PURGED in system["metadata"].get("annotations", {}),
        other_kured=has_other_kured(daemonsets),
    )


def _specs(items: list[Object]) -> dict[str, Object]:
    return {each["metadata"]["name"]: each["spec"] for each in items}


def _name(item: Object) -> str:
    return "{namespace}/{name}".format_map(item["metadata"])


def has_other_kured(daemonsets: list[Object]) -> bool:
    return any(sentinel.is_kured(each) and not sentinel.is_ours(each) for each in daemonsets)


def is_balanced(service: Object) -> bool:
    """Whether it is the cloud controller's. The finalizer stays until its load balancer has been deleted."""
    spec, finalizers = service["spec"], service["metadata"].get("finalizers", ())
    waits = "service.kubernetes.io/load-balancer-cleanup" in finalizers
    return (spec.get("type") == "LoadBalancer" or waits) and not spec.get("loadBalancerClass")


async def hetzner_volumes(cluster: KubeClient) -> list[HetznerVolume]:
    return [
        HetznerVolume(
            spec["csi"]["volumeHandle"], each["metadata"]["name"], _gigabytes(spec["capacity"]["storage"])
        )
        for each in await cluster.items(path("v1", "persistentvolumes"))
        if (spec := each["spec"]).get("csi", {}).get("driver") == "csi.hetzner.cloud"
    ]


def _gigabytes(quantity: str) -> float:
    return round(float(parse_quantity(quantity) or 0) / 2**30)


async def _installed(cluster: KubeClient) -> frozenset[str]:
    markers = addons.markers()
    found = await asyncio.gather(*(cluster.get(path_of(make(*marker))) for marker in markers.values()))
    return frozenset(name for name, body in zip(markers, found, strict=True) if body and is_ours(body))


def has_ready_pod(workload: Object) -> bool:
    status = workload.get("status", {})
    return bool(status.get("numberReady") or status.get("readyReplicas"))


def is_ours(body: Object) -> bool:
    return any(fields["manager"] == FIELD_MANAGER for fields in body["metadata"].get("managedFields", ()))


async def volumes(cluster: KubeClient) -> tuple[Volume, ...]:
    replicas: dict[str, set[str]] = defaultdict(set)
    for replica in await cluster.items(longhorn.REPLICAS):
        spec = replica["spec"]
        if spec.get("nodeID") and spec.get("healthyAt") and not spec.get("failedAt"):
            replicas[spec["volumeName"]].add(spec["nodeID"])
    found = []
    for volume in await cluster.items(path("v1", "persistentvolumes")):
        spec, name = volume["spec"], volume["metadata"]["name"]
        claim = f"{spec['claimRef']['namespace']}/{spec['claimRef']['name']}" if "claimRef" in spec else name
        holders = replicas.pop(spec.get("csi", {}).get("volumeHandle", ""), None) or _pinned_to(spec)
        found.append(Volume(claim, spec.get("storageClassName", ""), frozenset(holders)))
    return (*found, *(Volume(name, "longhorn", frozenset(holders)) for name, holders in replicas.items()))


def _pinned_to(spec: Object) -> set[str]:
    if "local" not in spec and "hostPath" not in spec:
        return set()
    terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ())
    rules = (
        rule for term in terms for rule in (*term.get("matchExpressions", ()), *term.get("matchFields", ()))
    )
    keys = ("kubernetes.io/hostname", "metadata.name")
    return {name for rule in rules if rule["key"] in keys for name in rule.get("values", ())}

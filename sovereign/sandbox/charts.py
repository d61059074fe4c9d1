"""What each Helm chart would leave in a cluster, as far as anything here looks."""

import functools
import json
import subprocess
from collections.abc import Callable, Iterator

import yaml

from sovereign import tools
from sovereign.render.kube import make
from sovereign.sandbox import assets
from sovereign.sandbox.state import Json, write

JSON, APPLY, MERGE = "application/json", "application/apply-patch+yaml", "application/merge-patch+json"
CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
FLUX_KINDS = ("GitRepository", "HelmRepository", "Kustomization", "HelmRelease")
POD = {"containers": [{"name": "main", "image": "simulated"}]}


def crd(version: str, kind: str, plural: str, scope: str = "Namespaced") -> Json:
    group, name = version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": name, "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions}
    return make(*CRD, None, f"{plural}.{group}", spec=spec)


def storage_class(name: str, driver: str, default: object, binding: str = "WaitForFirstConsumer") -> Json:
    notes = {"storageclass.kubernetes.io/is-default-class": str(bool(default)).lower()}
    fields: Json = {"provisioner": driver, "volumeBindingMode": binding, "metadata": {"annotations": notes}}
    return make("storage.k8s.io/v1", "StorageClass", None, name, **fields)


def ready(kind: str, count: int) -> Json:
    """The status of a workload whose pods all run."""
    return dict.fromkeys(assets.table("objects")["pod_counts"][kind], count)


def workload(kind: str, name: str, namespace: str, count: int = 1, image: str = "simulated") -> Json:
    labels, pod = {"k8s-app": name}, {"containers": [{"name": "main", "image": image}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return make("apps/v1", kind, namespace, name, spec=spec, status=ready(kind, count))


def job(name: str, namespace: str, labels: Json, outcome: str) -> Json:
    status = assets.table("objects")["job_statuses"][outcome]
    spec = {"template": {"spec": POD | {"restartPolicy": "Never"}}}
    return make("batch/v1", "Job", namespace, name, metadata={"labels": labels}, spec=spec, status=status)


@functools.cache
def flux_crds() -> list[Json]:
    flux = tools.pinned("flux")
    cached = flux.parent.parent / "sandbox-crds.json"
    if not cached.exists():
        export = subprocess.run([flux, "install", "--export"], check=True, capture_output=True, timeout=60)
        crds = [e for e in yaml.load_all(export.stdout, yaml.CSafeLoader) if e and e["kind"] == CRD[1]]
        write(cached, json.dumps([e for e in crds if e["spec"]["names"]["kind"] in FLUX_KINDS]), 0o644)
    return list(json.loads(cached.read_text()))


def cilium(values: Json, namespace: str, nodes: int) -> Iterator[Json]:
    cluster = {"name": "default", "id": 0} | values.get("cluster", {})
    yield crd("cilium.io/v2", "CiliumClusterwideNetworkPolicy", "ciliumclusterwidenetworkpolicies", "Cluster")
    data = {"cluster-name": cluster["name"], "cluster-id": str(cluster["id"])}
    yield make("v1", "ConfigMap", namespace, "cilium-config", data=data)
    yield workload("DaemonSet", "cilium", namespace, nodes)
    if values.get("clustermesh", {}).get("useAPIServer"):
        yield workload("Deployment", "clustermesh-apiserver", namespace)


def longhorn(values: Json, namespace: str, nodes: int) -> Iterator[Json]:
    for kind in ("Replica", "Volume"):
        yield crd("longhorn.io/v1beta2", kind, f"{kind.lower()}s")
    default = values.get("persistence", {}).get("defaultClass", True)
    yield storage_class("longhorn", "driver.longhorn.io", default, "Immediate")


def hcloud_csi(values: Json, namespace: str, nodes: int) -> Iterator[Json]:
    for each in values.get("storageClasses", [{"name": "hcloud-volumes", "defaultStorageClass": True}]):
        yield storage_class(each["name"], "csi.hetzner.cloud", each.get("defaultStorageClass"))


def cloud_controller(values: Json, namespace: str, nodes: int) -> Iterator[Json]:
    yield workload("Deployment", values.get("nameOverride") or "hcloud-cloud-controller-manager", namespace)


def autoscaler(values: Json, namespace: str, nodes: int) -> Iterator[Json]:
    """The default name is that of a release named after the chart."""
    default = f"cluster-autoscaler-{values.get('cloudProvider', 'aws')}-cluster-autoscaler"
    yield workload("Deployment", values.get("fullnameOverride") or default, namespace)


def kured(values: Json, namespace: str, nodes: int) -> Iterator[Json]:
    """Its DaemonSet holds the lock. No node reboots here."""
    made = workload(
        "DaemonSet", values.get("fullnameOverride") or "kured", namespace, nodes, "simulated/kured"
    )
    if selector := values.get("configuration", {}).get("drainPodSelector"):
        made["spec"]["template"]["spec"]["containers"][0]["args"] = [f"--drain-pod-selector={selector}"]
    yield made


CHARTS: dict[str, Callable[[Json, str, int], Iterator[Json]]] = {
    "cilium": cilium,
    "flux2": lambda *_: iter(flux_crds()),
    "longhorn": longhorn,
    "hcloud-csi": hcloud_csi,
    "hcloud-cloud-controller-manager": cloud_controller,
    "cluster-autoscaler": autoscaler,
    "kured": kured,
}

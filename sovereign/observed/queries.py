"""Everything that is asked of a cluster. An update asks a part of what `doctor` asks."""

from collections.abc import Mapping
from typing import NamedTuple

from sovereign.plan.secrets import FLUX, SNAPSHOTS, SYSTEM, of_variables
from sovereign.render import addons
from sovereign.render.addons.model import Condition, ObjectRef, Released
from sovereign.render.addons.storage import LONGHORN_NAMESPACE
from sovereign.render.kube import BOOT_RECORD, Object

SMOKE_LABEL = "sovereign/smoke"
ACCESS_NAMESPACE = "sovereign-access"


class Query(NamedTuple):
    api_version: str
    kind: str
    namespace: str | None = None
    """None for all of them."""
    fields: str = ""
    labels: str = ""


def for_object(ref: ObjectRef) -> Query:
    return Query(ref.api_version, ref.kind, ref.namespace, f"metadata.name={ref.name}")


def for_condition(condition: Condition) -> Query:
    if isinstance(condition, Released):
        return Query("v1", "Secret", condition.namespace, labels=condition.selector)
    return for_object(condition.workload)


BOOT = Query("v1", "ConfigMap", SYSTEM, f"metadata.name={BOOT_RECORD}")
SYSTEM_NAMESPACE = Query("v1", "Namespace", fields=f"metadata.name={SYSTEM}")
NODES = Query("v1", "Node")
PODS = Query("v1", "Pod")
BUDGETS = Query("policy/v1", "PodDisruptionBudget")
CLASSES = Query("storage.k8s.io/v1", "StorageClass")
CLAIMS = Query("v1", "PersistentVolumeClaim")
VOLUMES = Query("v1", "PersistentVolume")
REPLICAS = Query("longhorn.io/v1beta2", "Replica", LONGHORN_NAMESPACE)
SERVICES = Query("v1", "Service")
SERVICE_EVENTS = Query("v1", "Event", fields="involvedObject.kind=Service,type=Warning")
DAEMONSETS = Query("apps/v1", "DaemonSet")
# A kit may run a cloud controller of its own, as either kind and in any namespace.
WORKLOADS = (Query("apps/v1", "Deployment"), DAEMONSETS)
_SCALING = "cluster-autoscaler-status"
SCALING_STATUS = Query("v1", "ConfigMap", SYSTEM, f"metadata.name={_SCALING}")
SCALING_EVENTS = Query("v1", "Event", SYSTEM, f"involvedObject.name={_SCALING},type=Warning")
# A kit that owns Cilium may keep it in another namespace.
CILIUM = Query("v1", "ConfigMap", fields="metadata.name=cilium-config")
MESH_API = Query("apps/v1", "Deployment", fields="metadata.name=clustermesh-apiserver")
CILIUM_PODS = Query("v1", "Pod", labels="k8s-app in (cilium,clustermesh-apiserver)")
FLUX_CONTROLLERS = Query("apps/v1", "Deployment", FLUX)
REPOSITORIES = Query("source.toolkit.fluxcd.io/v1", "GitRepository")
HELM_REPOSITORIES = Query("source.toolkit.fluxcd.io/v1", "HelmRepository")
KUSTOMIZATIONS = Query("kustomize.toolkit.fluxcd.io/v1", "Kustomization")
RELEASES = Query("helm.toolkit.fluxcd.io/v2", "HelmRelease")
CERTIFICATES = Query("v1", "Secret", SYSTEM, "type=kubernetes.io/tls")
SNAPSHOT_KEYS = Query("v1", "Secret", SYSTEM, f"metadata.name={SNAPSHOTS}")
SCHEDULER = Query("coordination.k8s.io/v1", "Lease", SYSTEM, "metadata.name=kube-scheduler")
ACCOUNTS = Query("v1", "ServiceAccount", ACCESS_NAMESPACE)
SMOKE_NAMESPACES = Query("v1", "Namespace", labels=SMOKE_LABEL)

FLUX_OBJECTS = (REPOSITORIES, HELM_REPOSITORIES, KUSTOMIZATIONS, RELEASES)
# The releases whose version is a setting, by the name of their chart.
VERSIONED = {
    "cilium": Released("cilium", SYSTEM),
    "flux2": Released("flux", FLUX),
    "longhorn": Released("longhorn", LONGHORN_NAMESPACE),
}
HELM_RECORDS = tuple(map(for_condition, VERSIONED.values()))

# The objects that each query found, or the reason why it failed.
Answers = Mapping[Query, list[Object] | str]


def for_update() -> list[Query]:
    state = (SYSTEM_NAMESPACE, NODES, CLAIMS, VOLUMES, REPLICAS, SERVICES, DAEMONSETS)
    return [*state, REPOSITORIES, KUSTOMIZATIONS, *HELM_RECORDS, *map(for_object, addons.markers().values())]


def for_doctor() -> list[Query]:
    return [
        *for_update(),
        *(BOOT, CLASSES, CILIUM, MESH_API, CILIUM_PODS, FLUX_CONTROLLERS, *FLUX_OBJECTS, *WORKLOADS),
        *(ACCOUNTS, CERTIFICATES, SNAPSHOT_KEYS, SCHEDULER, SMOKE_NAMESPACES),
        *(SERVICE_EVENTS, SCALING_STATUS, SCALING_EVENTS),
        *(for_condition(condition) for addon in addons.ADDONS for condition in addon.ready),
    ]


def hidden_variables(kustomization: str) -> Query:
    return Query("v1", "Secret", FLUX, f"metadata.name={of_variables(kustomization)}")

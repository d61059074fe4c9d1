"""What is asked of a region, and what came back: the seam between gathering and judging."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sovereign.live.kube import access
from sovereign.live.s3 import Snapshot
from sovereign.observed.region import Server
from sovereign.observed.stack import RegionState
from sovereign.plan import RegionPlan, labels
from sovereign.plan.model import GatewayPlan
from sovereign.plan.secrets import FLUX, SNAPSHOTS, SYSTEM, of_variables
from sovereign.render import addons
from sovereign.render.addons.model import Condition, ObjectRef, Released
from sovereign.render.kube import BOOT_RECORD, Object

SMOKE_LABEL = "sovereign/smoke"
# For each pool, the digest of each topic of its nodes' settings.
Digests = Mapping[str, Mapping[str, str]]
NO_TOKEN = "The stack's state has no agent token, which is needed to compare settings."
NO_SERVER = "The stack has built no server here."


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


def _for_addons() -> list[Query]:
    ready = (for_condition(condition) for addon in addons.ADDONS for condition in addon.ready)
    return list(dict.fromkeys([*map(for_object, addons.markers().values()), *ready]))


BOOT = Query("v1", "ConfigMap", SYSTEM, f"metadata.name={BOOT_RECORD}")
NODES = Query("v1", "Node")
CLASSES = Query("storage.k8s.io/v1", "StorageClass")
CLAIMS = Query("v1", "PersistentVolumeClaim")
VOLUMES = Query("v1", "PersistentVolume")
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
ACCOUNTS = Query("v1", "ServiceAccount", access.NAMESPACE)
SMOKE_NAMESPACES = Query("v1", "Namespace", labels=SMOKE_LABEL)

FLUX_OBJECTS = (REPOSITORIES, HELM_REPOSITORIES, KUSTOMIZATIONS, RELEASES)
QUERIES = (
    *(BOOT, NODES, CLASSES, CLAIMS, VOLUMES, SERVICES, CILIUM, MESH_API, CILIUM_PODS, FLUX_CONTROLLERS),
    *(*FLUX_OBJECTS, CERTIFICATES, SNAPSHOT_KEYS, SCHEDULER, SMOKE_NAMESPACES),
    *(SERVICE_EVENTS, *WORKLOADS, SCALING_STATUS, SCALING_EVENTS, ACCOUNTS),
    *_for_addons(),
)


def hidden_variables(kustomization: str) -> Query:
    return Query("v1", "Secret", FLUX, f"metadata.name={of_variables(kustomization)}")


class MeshStatus(NamedTuple):
    """What one of Cilium's containers says of the other clusters."""

    container: str
    node: str
    clusters: Mapping[str, Object] | str
    """By name, or the reason why it gave no answer."""


class Egress(NamedTuple):
    """What Hetzner has of a zone's gateway."""

    planned: GatewayPlan
    server: Server | None
    network: str
    next_hop: str | None
    """Where the network's default route leads."""


class Record(NamedTuple):
    """A planned DNS record set, beside the values that the zone has for it."""

    title: str
    wanted: Sequence[str]
    """An address that does not exist is empty."""
    found: Sequence[str]


class UnreadError(Exception):
    """A check needs something that could not be read, so it has no verdict."""


@dataclass(frozen=True)
class Evidence:
    """Wherever something could not be read, the reason stands in its place."""

    region: RegionPlan
    stack: str
    now: datetime
    state: RegionState | None
    unreachable: str | None = None
    answers: Mapping[Query, list[Object] | str] = field(default_factory=dict, repr=False)
    snapshots: Sequence[Snapshot] | str = ()
    servers: Sequence[Server] | str | None = None
    """Those of the whole stack, as Hetzner lists them. None if the state holds no server."""
    mesh: Sequence[MeshStatus] = ()
    digests: Digests | str = NO_TOKEN
    egress: Egress | str = NO_SERVER
    records: Sequence[Record] | str = NO_SERVER
    api_balancer_fault: str | None = None

    def require_answer(self) -> None:
        if self.unreachable:
            raise UnreadError("The region could not be asked.")

    def __getitem__(self, query: Query) -> list[Object]:
        self.require_answer()
        answer = self.answers[query]
        if isinstance(answer, str):
            raise UnreadError(answer)
        return answer

    @property
    def own_servers(self) -> tuple[Server, ...] | None:
        """The servers of this region. None if Hetzner did not list them."""
        if self.servers is None or isinstance(self.servers, str):
            return None
        return tuple(each for each in self.servers if each.labels.get(labels.REGION) == self.region.name)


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

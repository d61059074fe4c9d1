"""The observed state of one region: what Hetzner says of its servers, and what its cluster says of itself.

`review`, the planner and `doctor` all read this one model.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sovereign.plan import labels
from sovereign.plan.model import Version

Manager = Literal["pulumi", "autoscaler", "other"]


def manager_of(own: Mapping[str, str], *, stored: bool) -> Manager:
    """`own` holds a server's labels, and `stored` says whether it is in the stack's state."""
    return "pulumi" if stored else "autoscaler" if labels.is_autoscaled(own) else "other"


@dataclass(frozen=True)
class Resource:
    kind: str
    id: str
    name: str
    labels: Mapping[str, str]
    protected: bool = field(default=False, kw_only=True)
    location: str = field(default="", kw_only=True)
    """Of a server or a primary IP."""
    address: str = field(default="", kw_only=True)
    """The IPv4 address of a load balancer."""


@dataclass(frozen=True)
class Server(Resource):
    size: str
    disk: int
    public_ip: str
    running: bool = True
    has_network: bool = True
    manager: Manager = "pulumi"
    """Who made it. Pulumi cannot delete a server that has our labels but is not in its state."""

    @property
    def node(self) -> str:
        """Its name in the plan and in the cluster, even if it was renamed in the console."""
        return self.labels.get(labels.SERVER, self.name)

    @property
    def is_control_plane(self) -> bool:
        return self.labels.get(labels.ROLE) == "control-plane"

    @property
    def resize_failed(self) -> bool:
        """The provider writes labels before it resizes, so the label then names a size that it lacks."""
        return self.labels.get(labels.RESIZE, f".{self.size}").partition(".")[2] != self.size


@dataclass(frozen=True)
class Node:
    name: str
    control_plane: bool
    ready: bool
    version: Version | None
    labels: Mapping[str, str] = field(default_factory=dict)
    server_id: str | None = None
    boot_id: str = ""
    cordoned: bool = False
    in_maintenance: bool = False
    """Whether an update has taken it out of service, and has not put it back."""
    left_etcd: bool = False
    """Whether k3s has removed its etcd member, or has been asked to."""
    settings_pending: tuple[str, ...] = ()
    """The topics of a settings Job whose outcome is not known."""
    encryption: str = ""
    """What k3s reports of the encryption of Secrets on this server."""
    taints: tuple[str, ...] | None = None
    """As `key=value:Effect`, or `key:Effect`. None in a preview that could not read the Node."""
    our_taints: tuple[str, ...] = ()
    our_labels: frozenset[str] = frozenset()
    """These two hold what an update has set, and so may take away."""
    load: "Load | None" = None
    """Set while its kubelet reserves no memory."""


class Load(NamedTuple):
    """What a node has, and what its pods request of that. CPU is in thousandths, and memory in MiB."""

    cpu: int
    memory: int
    requested_cpu: int
    requested_memory: int


class GitSource(NamedTuple):
    """What decides which objects a Kustomization applies. The fields have the names of the settings."""

    url: str
    branch: str
    ignore: str
    path: str

    @classmethod
    def of(cls, repository: Mapping[str, Any], kustomization: Mapping[str, Any]) -> "GitSource":
        """From the specs of the two objects. Spellings that mean the same to Flux give the same result."""
        ref = repository.get("ref", {})
        return cls(
            repository["url"].rstrip("/").removesuffix(".git"),
            ref.get("branch", "main"),
            repository.get("ignore", "").strip(),
            posixpath.normpath(f"./{kustomization.get('path', '')}"),
        )


@dataclass(frozen=True)
class Volume:
    claim: str
    """`namespace/name`, or the volume's own name when nothing claims it."""
    storage_class: str
    nodes: frozenset[str] = frozenset()
    """The nodes that hold a whole copy. Empty when the data is not on nodes."""


@dataclass(frozen=True)
class ObservedCluster:
    uid: str
    """The UID of kube-system. A cluster that was founded again with the same keys has another."""
    nodes: Mapping[str, Node]
    volumes: tuple[Volume, ...] = ()
    addons: frozenset[str] = frozenset()
    """The optional add-ons that we have installed. A storage driver goes by the name of its class."""
    pruning: frozenset[str] = frozenset()
    """Our Kustomizations whose deletion would make Flux delete what they applied."""
    balanced: tuple[str, ...] = ()
    """The Services that our cloud controller serves, as `namespace/name`."""
    claims: tuple[str, ...] = ()
    """Every volume claim, as `namespace/name`."""
    sources: Mapping[str, GitSource] = field(default_factory=dict)
    """What each of our Kustomizations follows."""
    charts: Mapping[str, str] | None = None
    """The versions of Cilium, Flux and Longhorn that Helm has deployed. None if they could not be read."""
    purged: bool = False
    """Whether etcd has lost the copies of Secrets from before their encryption."""
    other_kured: bool = False
    """Whether someone else has installed kured."""


@dataclass(frozen=True)
class ObservedRegion:
    servers: tuple[Server, ...] = ()
    """Every server with the region's labels, whoever manages it."""
    record: Resource | None = None
    """The mark that the cluster was founded, which outlives every server."""
    cluster: ObservedCluster | None = None
    """None until its API has been asked, and if that does not answer."""
    silence: str = ""
    """Why its API did not answer."""

    @property
    def labels(self) -> Mapping[str, str]:
        return (self.record or self.servers[0]).labels

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self.cluster.nodes if self.cluster else {}

    @cached_property
    def by_node(self) -> Mapping[str, Server]:
        """If labels were copied to a second server, the one that Pulumi made under that name counts."""
        ranked = sorted(self.servers, key=lambda each: (each.manager == "pulumi", each.name == each.node))
        return {server.node: server for server in ranked}

    def node_of(self, name: str) -> Node | None:
        """The Node of the server that has this name now, and not that of an earlier server."""
        server, node = self.by_node.get(name), self.nodes.get(name)
        return node if server and node and node.server_id in (None, server.id) else None

    def fault(self, name: str) -> str | None:
        """What keeps a planned node from working, in words that follow its name."""
        server, node = self.by_node.get(name), self.node_of(name)
        if not server:
            return "has no server"
        if not server.running:
            return "is off"
        if not server.has_network:
            return "has no private network"
        if not self.cluster:
            return None
        if not node:
            return "has not joined"
        return "has left etcd" if node.left_etcd else None if node.ready else "is not Ready"

    def switched_off_by_update(self, name: str) -> bool:
        """A server that an operator switched off stays off."""
        server, node = self.by_node[name], self.node_of(name)
        taken_out = self.cluster is not None and (node is None or node.in_maintenance)
        return not server.running and (server.resize_failed or taken_out)

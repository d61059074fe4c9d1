"""What a cluster says of itself."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sovereign.observed.queries import Answers
from sovereign.observed.resources import HetznerVolume
from sovereign.plan import labels
from sovereign.plan.model import Version
from sovereign.render.kube import Object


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

    @property
    def group(self) -> str | None:
        """Its node group, if our autoscaler made it. Another autoscaler's nodes lack our pool label."""
        return self.labels.get(labels.NODE_GROUP) if labels.POOL in self.labels else None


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
    hetzner_volumes: tuple[HetznerVolume, ...] = ()
    answers: Answers = field(default_factory=dict, repr=False)
    """What the fields above were read from, and whatever else was asked."""


class MeshStatus(NamedTuple):
    """What one of Cilium's containers says of the other clusters."""

    container: str
    node: str
    clusters: Mapping[str, Object] | str
    """By name, or the reason why it gave no answer."""


class Load(NamedTuple):
    """What a node has, and what its pods request of that. CPU is in thousandths, and memory in MiB."""

    cpu: int
    memory: int
    requested_cpu: int
    requested_memory: int

"""One region's settings."""

from typing import Annotated

from pydantic import AfterValidator, Field

from sovereign.config.nodes import Flags, Image, NodeFile, Packages
from sovereign.config.reboots import RebootsConfig
from sovereign.config.types import (
    Int,
    K3sVersion,
    Labels,
    Location,
    Model,
    Name,
    Range,
    RegionName,
    SizeName,
    StackName,
    Storage,
    Taint,
    Text,
    matching,
)
from sovereign.config.values import Variables

MAX_REGIONS = 25
MAX_SERVERS_PER_ZONE = 100
MAX_POOLS = 50
MAX_FALLBACKS = 10
MAX_MESH_ID = 255

MeshId = Annotated[Int, Field(ge=0, le=MAX_MESH_ID)]


def _odd(count: int) -> int:
    if count not in (1, 3, 5):
        raise ValueError(f"is {count}, but etcd needs an odd count to keep a majority.\nUse 1, 3 or 5")
    return count


Sizes = Annotated[tuple[SizeName, ...], Field(max_length=MAX_FALLBACKS)]
Locations = Annotated[tuple[Location, ...], Field(max_length=MAX_SERVERS_PER_ZONE)]


class ControlPlaneSize(Model):
    size: SizeName | None = None
    """The server type. Default: cpx22, or cpx21 in the US."""
    fallback_sizes: Sizes = ()
    """Further server types, in order, for when `size` is sold out."""
    schedulable: bool | None = None
    """Whether ordinary pods run on its servers. A new cluster allows it if no worker is without taints."""


class ControlPlaneConfig(ControlPlaneSize):
    count: Annotated[Int, AfterValidator(_odd)] = 1
    """1, 3 or 5."""
    locations: Locations = ()
    """Where its servers are, in turn. All must be in the region's network zone. Default: its location."""


class GatewayConfig(Model):
    size: SizeName | None = None
    """The server type. Default: cpx12, or cpx11 in the US."""
    fallback_sizes: Sizes = ()
    """Further server types, in order, for when `size` is sold out."""
    location: Location | None = None
    """Where the gateway of this location's zone is. Default: where it is now, or the zone's first region."""


class Autoscale(Model):
    min: Annotated[Int, Field(ge=0, le=MAX_SERVERS_PER_ZONE)] = 0
    """The fewest servers."""
    max: Annotated[Int, Field(ge=1, le=MAX_SERVERS_PER_ZONE)]
    """The most servers."""


class PoolConfig(Model):
    size: SizeName | None = None
    """The server type. Default: cpx32, or cpx31 in the US."""
    fallback_sizes: Sizes = ()
    """Further server types, in order, for when `size` is sold out."""
    locations: Locations = ()
    """Where its servers are, in turn. All must be in the region's network zone. Default: its location."""
    public_address: bool = True
    """Without one, its servers reach the internet through the zone's gateway."""
    count: Annotated[Int, Field(ge=0, le=MAX_SERVERS_PER_ZONE)] = 1
    """How many servers."""
    autoscale: Autoscale | None = None
    """In place of `count`: the autoscaler adds servers for pods that have no room, and deletes idle ones."""
    labels: Labels = Field(default_factory=dict)
    """Their node labels."""
    taints: tuple[Taint, ...] = ()
    """Their taints, as `key=value:NoSchedule`."""
    max_unavailable: Annotated[Int, Field(ge=1, le=MAX_SERVERS_PER_ZONE)] = 1
    """How many of them an update may drain, resize or rebuild at once."""
    k3s: Flags = Field(default_factory=dict)
    """Further `config.yaml` keys for its nodes, over `k3s.all` and `k3s.agent`. Lists add to theirs."""
    image: Image | None = None
    """Its servers' image, in place of the Sovereign's."""
    packages: Packages = ()
    """Further packages for its nodes, beside the Sovereign's."""


class Restore(Model):
    snapshot: Annotated[Text, matching(r"\w[\w.-]*", "a snapshot's name", "Give it with no folder")]
    """The etcd snapshot from which to rebuild a lost control plane. It fires once."""
    attempt: Annotated[Int, Field(ge=1)] = 1
    """Raise it to restore the same snapshot again."""


class ClusterSettings(Model):
    """The settings that move to a region's own stack file when the region has a stack of its own."""

    workers: PoolConfig | None = None
    """The pool named `w`."""
    pools: dict[Name, PoolConfig] = Field(default_factory=dict, max_length=MAX_POOLS)
    """Further pools, by name."""
    k3s_version: K3sVersion | None = None
    """This region's k3s release, in place of the Sovereign's."""
    storage: Storage | None = None
    """This region's storage, in place of the Sovereign's."""
    reboots: RebootsConfig | None = None
    """When this region's nodes may reboot, over the Sovereign's setting."""
    substitute: Variables = Field(default_factory=dict)
    """This region's variables, over the Sovereign's."""
    restore: Restore | None = None
    """Rebuild the control plane from a snapshot."""


class RegionConfig(ClusterSettings):
    location: Location
    """The region's home: where its load balancer is, and by default its servers."""
    name: RegionName | None = None
    """The region's name. Default: the location."""
    slot: Annotated[Int, Field(ge=0, lt=MAX_REGIONS)] | None = None
    """What its ranges and mesh id are counted from; slot 0 is the primary. Default: its place in the list."""
    control_plane: ControlPlaneConfig = Field(default_factory=ControlPlaneConfig)
    """Its control-plane servers."""
    cluster_mesh_name: Text | None = None
    """Its name in the mesh. Default: the fqdn's first label, a dash, and the location without digits."""
    cluster_mesh_id: MeshId | None = None
    """Its id in the mesh. Default: the Sovereign's id plus the slot."""
    pod_cidr: Range | None = None
    """Its pods' range. Default: 10.(42 + slot).0.0/16."""
    service_cidr: Range | None = None
    """Its Services' range. Default: 10.(96 + slot).0.0/16."""
    node_labels: Labels = Field(default_factory=dict)
    """Labels for all its nodes."""
    node_files: tuple[NodeFile, ...] = ()
    """Files for its servers, beside the Sovereign's."""
    stack: StackName | None = None
    """The stack that builds this region's cluster, if not this one."""

    @property
    def key(self) -> str:
        return self.name or self.location

    @property
    def site(self) -> str:
        """The location without its digits, such as fsn."""
        return self.location.rstrip("0123456789")

    def slot_at(self, index: int) -> int:
        """Its slot, given its place in the list."""
        return index if self.slot is None else self.slot

"""The plan, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Network
from typing import Literal, NamedTuple

from sovereign.config import RegionConfig, Secret, SovereignConfig
from sovereign.config.nodes import Flags, NodeFile
from sovereign.config.regions import Autoscale, ControlPlaneConfig, PoolConfig
from sovereign.config.types import StorageName
from sovereign.config.values import Address
from sovereign.errors import KeyPath, Problem, Source

Role = Literal["control-plane", "worker"]
NodeAddress = Literal["private", "public"]
HETZNER_RESOLVERS = ("185.12.64.1", "185.12.64.2")
Variable = str | Secret | Address


def repels(taint: str) -> bool:
    return not taint.endswith(":PreferNoSchedule")


class Version(NamedTuple):
    """A k3s release. An older release compares as less than a newer one."""

    major: int
    minor: int
    patch: int
    build: int

    @classmethod
    def of(cls, tag: str) -> "Version":
        release, _, build = tag.removeprefix("v").partition("+k3s")
        major, minor, patch = map(int, release.partition("-")[0].split("."))
        return cls(major, minor, patch, int(build or 0))

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}.{self.patch}+k3s{self.build}"


@dataclass(frozen=True)
class Choices:
    """The settings that follow the cluster's record while the stack file leaves them out."""

    k3s: str
    k3s_before: str
    """What the servers run until this update has upgraded them."""
    ingress: str
    """The one that `proxy_protocol` was chosen for."""
    cilium: str
    flux: str
    longhorn: str
    storage: StorageName
    encrypt_pod_traffic: bool
    proxy_protocol: bool
    schedulable: bool
    """Whether ordinary pods may run on the control plane."""
    encrypted_from_birth: bool
    """Whether k3s has encrypted Secrets since the cluster's first start. Any other cluster is migrated."""


class RebootWindow(NamedTuple):
    days: tuple[str, ...]
    start: str
    end: str


@dataclass(frozen=True)
class PoolPlan:
    name: str
    role: Role
    size: str
    labels: Mapping[str, str]
    taints: tuple[str, ...]
    path: KeyPath
    max_unavailable: int = 1
    fallback_sizes: tuple[str, ...] = ()
    locations: tuple[str, ...] = ()
    """Its servers take these in turn."""
    public_address: bool = True
    autoscale: Autoscale | None = None
    """If it is set, the pool has no planned servers."""
    k3s: Flags = field(default_factory=dict)
    image: str | None = None
    packages: tuple[str, ...] = ()
    """These three are the pool's own. They go over the Sovereign's."""

    @property
    def sizes(self) -> tuple[str, ...]:
        """In the order in which they are tried."""
        return tuple(dict.fromkeys((self.size, *self.fallback_sizes)))


@dataclass(frozen=True)
class ServerPlan:
    name: str
    pool: PoolPlan
    number: int
    placement_group: str
    private_ip: str | None
    """A control-plane server has a fixed address. Hetzner assigns the address of a worker."""
    size: str
    """The pool's first size. In a rollout, it is the one of the pool's sizes that the server has or gets."""

    @property
    def role(self) -> Role:
        return self.pool.role

    @property
    def location(self) -> str:
        return self.pool.locations[(self.number - 1) % len(self.pool.locations)]


@dataclass(frozen=True)
class NodeGroup:
    """The servers of an autoscaled pool that have one size and one location."""

    name: str
    pool: PoolPlan
    """With only that size and that location."""
    min: int
    max: int
    rank: int
    """The place of its size in the pool's order. The autoscaler tries the lowest first."""


@dataclass(frozen=True)
class GatewayPlan:
    name: str
    zone: str
    location: str
    sizes: tuple[str, ...]
    """In the order in which they are tried."""
    subnet: IPv4Network
    private_ip: str


@dataclass(frozen=True)
class ServicePlan:
    port: int
    node_port: int
    proxy_protocol: bool


@dataclass(frozen=True)
class LoadBalancerPlan:
    name: str
    type: str
    private_ip: str
    services: tuple[ServicePlan, ...]
    role: Role | None = None
    """The role of the servers behind it. None stands for all of the region's."""


@dataclass(frozen=True)
class Peer:
    mesh_name: str
    mesh_port: int
    control_plane: tuple[ServerPlan, ...]


@dataclass(frozen=True)
class RegionPlan:
    sovereign: SovereignConfig
    config: RegionConfig
    path: KeyPath
    """The path of the region's entry in the Sovereign's stack file."""
    cluster_path: KeyPath
    """The path of the region's sizes, pools and variables, in the file of the stack that builds it."""
    name: str
    location: str
    zone: str
    slot: int
    prefix: str
    mesh_name: str
    mesh_id: int
    mesh_port: int
    node_address: NodeAddress
    control_subnet: IPv4Network
    worker_subnet: IPv4Network
    balancer_subnet: IPv4Network
    """Where the cloud controller puts its load balancers. It exists only while that controller is on."""
    pod_cidr: IPv4Network
    service_cidr: IPv4Network
    choices: Choices
    """Read these, and not the same settings in `sovereign`."""
    reboots: RebootWindow | None
    pools: tuple[PoolPlan, ...]
    servers: tuple[ServerPlan, ...]
    load_balancer: LoadBalancerPlan | None
    variables: Mapping[str, Variable]
    peers: tuple[Peer, ...] = ()
    api_name: str | None = None
    """Set with `apiEndpoint: dns`."""
    api_balancer: LoadBalancerPlan | None = None
    """Set with `apiEndpoint: loadBalancer`."""
    groups: tuple[NodeGroup, ...] = ()

    @property
    def k3s_version(self) -> str:
        return self.choices.k3s

    @property
    def release(self) -> Version:
        """`k3s_version`, in a form that can be compared."""
        return Version.of(self.k3s_version)

    @property
    def storage(self) -> StorageName:
        return self.choices.storage

    @property
    def autoscaled(self) -> tuple[PoolPlan, ...]:
        return tuple(pool for pool in self.pools if pool.autoscale)

    @property
    def capacity(self) -> int:
        """How many servers it has when every autoscaled pool is full."""
        return len(self.servers) + sum(pool.autoscale.max for pool in self.pools if pool.autoscale)

    @property
    def caps_nodes(self) -> bool:
        """Whether the autoscaler needs a limit on all nodes, because a pool has a group for each size."""
        return any(group.rank for group in self.groups)

    @property
    def cloud_controller(self) -> bool:
        return self.sovereign.cloud_controller or bool(self.autoscaled)

    def written(self, pool: PoolPlan) -> PoolConfig | ControlPlaneConfig:
        """The pool's settings in the stack file."""
        if pool.role == "control-plane":
            return self.config.control_plane
        return self.config.pools.get(pool.name) or self.config.workers or PoolConfig()

    @property
    def balancers(self) -> tuple[LoadBalancerPlan, ...]:
        return tuple(filter(None, (self.load_balancer, self.api_balancer)))

    @property
    def meshed(self) -> bool:
        return self.mesh_id > 0

    @cached_property
    def control_plane(self) -> tuple[ServerPlan, ...]:
        return tuple(server for server in self.servers if server.role == "control-plane")

    @property
    def control_plane_names(self) -> list[str]:
        return [server.name for server in self.control_plane]

    @cached_property
    def pool_of_group(self) -> Mapping[str, PoolPlan]:
        """By the name of each of the autoscaler's node groups."""
        return {group.name: group.pool for group in self.groups}

    @property
    def needs_gateway(self) -> bool:
        pools = (*(server.pool for server in self.servers), *self.autoscaled)
        return any(not pool.public_address for pool in pools)

    @cached_property
    def workers(self) -> tuple[ServerPlan, ...]:
        return tuple(server for server in self.servers if server.role == "worker")

    @property
    def storage_path(self) -> KeyPath:
        return (*self.cluster_path, "storage") if self.config.storage else ("storage",)

    @property
    def version_path(self) -> KeyPath:
        return (*self.cluster_path, "k3sVersion") if self.config.k3s_version else ("k3sVersion",)

    @property
    def schedulable_path(self) -> KeyPath:
        return (*self.cluster_path, "controlPlane", "schedulable")

    @property
    def nameservers(self) -> tuple[str, ...]:
        return self.sovereign.nameservers or HETZNER_RESOLVERS

    def image_of(self, pool: PoolPlan) -> str:
        return pool.image or self.sovereign.image

    def packages_of(self, pool: PoolPlan) -> list[str]:
        return sorted({*self.sovereign.packages, *pool.packages})

    def protects(self, role: Role) -> bool:
        """Whether its servers of that role are protected from deletion."""
        setting = self.sovereign.deletion_protection
        return role == "control-plane" if setting == "exceptWorkers" else bool(setting)

    def node_files(self, pool: PoolPlan) -> list[NodeFile]:
        return [
            f for f in (*self.sovereign.node_files, *self.config.node_files) if f.role in ("all", pool.role)
        ]

    @property
    def snapshots_kept(self) -> int:
        """k3s prunes the bucket's folder as a whole, and each control-plane server uploads to it."""
        snapshots = self.sovereign.etcd_snapshots
        return snapshots.retention * len(self.control_plane) if snapshots else 0

    @property
    def snapshot_folder(self) -> str:
        return f"{self.sovereign.fqdn}/{self.name}"


@dataclass(frozen=True)
class Plan:
    config: SovereignConfig
    source: Source
    prefix: str
    node_address: NodeAddress
    regions: tuple[RegionPlan, ...]
    part: str | None = None
    """The one region that this stack builds, when it is a region's own stack."""
    warnings: tuple[Problem, ...] = ()
    sovereign_source: Source | None = None
    """The Sovereign's file, when this is a region's own stack."""
    gateways: tuple[GatewayPlan, ...] = ()
    """The Sovereign's stack builds them all."""

    @property
    def primary(self) -> RegionPlan:
        """The region with the lowest slot.

        It supplies the primary's outputs, even after slot 0 is retired.
        """
        return min(self.regions, key=lambda region: region.slot)

    @property
    def built(self) -> tuple[RegionPlan, ...]:
        """The regions whose clusters this stack builds."""
        return tuple(r for r in self.regions if (r.name == self.part if self.part else not r.config.stack))

    @property
    def pools(self) -> list[PoolPlan]:
        return [pool for region in self.built for pool in region.pools]

    @property
    def meshed(self) -> bool:
        return any(region.meshed for region in self.regions)

    @property
    def zones(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(region.zone for region in self.regions))

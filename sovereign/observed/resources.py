"""The resources of a Hetzner project, as its API lists them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from typing import Any, Literal

from sovereign.plan import labels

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
    """Empty for a kind that is in no location."""
    body: Mapping[str, Any] = field(default_factory=dict, kw_only=True, repr=False, compare=False)
    """All that Hetzner's API says of it."""


@dataclass(frozen=True)
class Server(Resource):
    size: str
    disk: int
    public_ip: str
    running: bool = True
    has_network: bool = True
    manager: Manager = "pulumi"
    """Who made it. Pulumi cannot delete a server that has our labels but is not in its state."""
    is_spread: bool = True
    """Whether it is in a placement group."""

    @property
    def node(self) -> str:
        """Its name in the plan and in the cluster, even if it was renamed in the console."""
        return self.labels.get(labels.SERVER, self.name)

    @property
    def is_control_plane(self) -> bool:
        return self.labels.get(labels.ROLE) == "control-plane"

    @property
    def firewalls(self) -> set[str]:
        return {str(each["id"]) for each in self.body.get("public_net", {}).get("firewalls", ())}

    @property
    def resize_failed(self) -> bool:
        """The provider writes labels before it resizes, so the label then names a size that it lacks."""
        return self.labels.get(labels.RESIZE, f".{self.size}").partition(".")[2] != self.size


@dataclass(frozen=True)
class SshKey(Resource):
    fingerprint: str


@dataclass(frozen=True)
class Balancer(Resource):
    leases: Mapping[str, str]
    """Its private address in each network, by the network's id."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """Its public addresses, by the type of the DNS record that would hold each."""
    ports: tuple[int, ...] = ()
    has_targets: bool = True

    def is_in(self, network: str, subnet: IPv4Network) -> bool:
        """Every Sovereign has the same subnets, each in a network of its own."""
        return network in self.leases and IPv4Address(self.leases[network]) in subnet


@dataclass(frozen=True)
class Network(Resource):
    routes: Mapping[str, str]
    """The next hop of each destination."""


@dataclass(frozen=True)
class RecordSet(Resource):
    """Its name is relative to its zone."""

    type: str
    zone: str
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Zone(Resource):
    mode: str


@dataclass(frozen=True)
class HetznerVolume(Resource):
    gigabytes: float
    server: str = ""
    """The id of the server to which Hetzner has attached it."""
    claim: str = ""
    """`namespace/name`, if its cluster has told of it."""

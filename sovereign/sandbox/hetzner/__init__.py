"""One Hetzner project, as its HTTP API shows it. To add a kind, subclass `Collection` and list it here."""

from sovereign.sandbox.hetzner.kinds.balancers import LoadBalancers
from sovereign.sandbox.hetzner.kinds.networks import Firewalls, Networks
from sovereign.sandbox.hetzner.kinds.servers import PlacementGroups, PrimaryIps, Servers, SshKeys, Volumes
from sovereign.sandbox.hetzner.kinds.zones import Zones
from sovereign.sandbox.hetzner.project import SandboxProject
from sovereign.sandbox.state import SandboxState

COLLECTIONS = (
    *(Networks, Firewalls, SshKeys, PrimaryIps, PlacementGroups),
    *(Servers, LoadBalancers, Volumes, Zones),
)


def open_project(world: SandboxState) -> SandboxProject:
    return SandboxProject(world, COLLECTIONS)

"""What rendering needs beside the plan: values that only exist once Pulumi has made them."""

import base64
import hashlib
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sovereign.config import Secret
from sovereign.plan import RegionPlan, names
from sovereign.plan.secrets import Random


class KeyPair(NamedTuple):
    certificate: str
    key: str


@dataclass(frozen=True)
class ClusterHistory:
    """The facts about a running cluster that rendering needs. The defaults describe a new cluster."""

    founded: bool = False
    restoring: bool = False
    k3s_version: str | None = None
    """The oldest release that a control-plane server runs, when that is below the pin."""
    first_storage: str | None = None
    addons: frozenset[str] = frozenset()
    """The optional add-ons that are installed. A storage driver goes by the name of its class."""
    upgrading: bool = False
    """Whether this run upgrades k3s on a node."""
    other_kured: bool = False
    """Whether someone else has installed kured."""


def has_local_path(region: RegionPlan, history: ClusterHistory) -> bool:
    """Whether k3s runs its own provisioner. A cluster that began with it keeps it, for its volumes."""
    return (history.first_storage or region.storage) == "local-path"


@dataclass(frozen=True)
class ResolvedInputs:
    load_balancer_ip: str
    public_ips: Mapping[str, str]
    """Of the control-plane servers, by name: the region's own and, with public node addresses, its peers'."""
    server_ca: KeyPair
    client_ca: KeyPair
    mesh_ca: KeyPair
    server_token: str
    agent_token: str
    hcloud_token: str
    ssh_key_name: str
    reveal: Callable[[Secret | Random], str]
    history: ClusterHistory = ClusterHistory()
    api_balancer_ip: str = ""
    owner: str = "stand-in"
    part_of: str = "stand-in"
    """These two are the labels by which the stack knows what its cluster makes in the cloud."""


def stand_in(region: RegionPlan, seed: int = 0) -> ResolvedInputs:
    """Placeholders for the real inputs. Each seed gives different ones.

    They are at least as long as real values and compress no better, so user-data's size is never too low.
    """

    def noise(purpose: object, length: int) -> str:
        raw = hashlib.shake_128(f"{seed}{purpose}".encode()).digest(length)
        return base64.b64encode(raw, b"AB").decode()[:length]

    def pair(purpose: str) -> KeyPair:
        parts = (("CERTIFICATE", 640), ("STAND-IN KEY", 192))
        lines = ((kind, "\n".join(textwrap.wrap(noise((purpose, kind), size), 64))) for kind, size in parts)
        return KeyPair(*(f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n" for kind, body in lines))

    servers = [*region.control_plane, *(server for peer in region.peers for server in peer.control_plane)]
    network = ("203.0.113", "198.51.100")[seed % 2]
    keys = region.sovereign.ssh_public_keys
    return ResolvedInputs(
        load_balancer_ip=f"{network}.{200 + region.slot}",
        api_balancer_ip=f"{network}.{225 + region.slot}",
        public_ips={name: f"{network}.{10 + i}" for i, name in enumerate(sorted(s.name for s in servers))},
        server_ca=pair("server"),
        client_ca=pair("client"),
        mesh_ca=pair("mesh"),
        server_token=noise("server", 48),
        agent_token=noise("agent", 48),
        hcloud_token=f"stand-in-{noise('hcloud', 55)}",
        ssh_key_name=names.ssh_key(region.sovereign, keys[0]) if keys else "",
        reveal=lambda _: f"stand-in-{noise('secret', 55)}",
    )

"""The files that follow from a node's settings. User-data and the settings Job both take them from here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sovereign.config import SovereignConfig
from sovereign.plan import PoolPlan, RegionPlan, ServerPlan, metadata
from sovereign.render import k3s, topics
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.text import template, to_yaml, verbatim

ETC = "/etc/sovereign"
UNITS = "/etc/systemd/system"
PACKAGES_UNIT = "sovereign-packages"
ROUTE_UNIT = "sovereign-route"
METADATA_UNIT = "sovereign-metadata"
# k3s's unit writes this file at each start.
RESERVATIONS = "/etc/rancher/k3s/config.yaml.d/60-reserved.yaml"
RELOAD_SSH = ("try-reload-or-restart", "ssh.service")
RESTART_RESOLVED = ("try-restart", "systemd-resolved.service")
# Hetzner's images have the first two. The rest is on every node, since the storage driver can change.
_BASE_PACKAGES = ("curl", "ca-certificates", "open-iscsi", "nfs-common", "cryptsetup", "dmsetup", "nftables")
_RELOAD = ("daemon-reload",)
_INSTALL = (_RELOAD, ("enable", PACKAGES_UNIT), ("restart", PACKAGES_UNIT))


@dataclass(frozen=True)
class HostFile:
    path: str
    content: str | None
    """None if the file must not exist."""
    mode: str = "0644"
    then: tuple[tuple[str, ...], ...] = ()
    """The arguments of each `systemctl` call that puts a change into effect on a running node."""
    topic: str = topics.HOST
    """Its digest says whether a node has this file."""
    lasting: bool = False
    """Whether it stays when a change is undone, because the undo needs it."""


def unit_of(pool: PoolPlan) -> str:
    return "k3s" if pool.role == "control-plane" else "k3s-agent"


def role_of(pool: PoolPlan) -> str:
    return "server" if pool.role == "control-plane" else "agent"


def peers(region: RegionPlan, server: ServerPlan | None) -> str:
    """The private addresses of the other control-plane servers."""
    return " ".join(str(other.private_ip) for other in region.control_plane if other is not server)


def packages(region: RegionPlan, pool: PoolPlan) -> list[str]:
    """In the order of installation. The operator's come last, so that a wrong name holds back no other."""
    config = region.sovereign
    return list(dict.fromkeys([*_BASE_PACKAGES, *hardening_packages(config), *region.packages_of(pool)]))


def hardening_packages(config: SovereignConfig) -> list[str]:
    return ["fail2ban"] * config.fail2ban + ["unattended-upgrades"] * config.security_upgrades


def script(name: str) -> str:
    """A script without its comments, which would crowd the user-data. Its line numbers stay the same."""
    return re.sub(r"(?m)^ *# (?!shellcheck ).*", "", verbatim(f"{name}.sh"))


def _reload(service: str) -> tuple[tuple[str, ...], ...]:
    # With a pattern, systemctl does not fail on a service that is not installed.
    return (("try-reload-or-restart", f"{service}*.service"),)


def base_files(
    config: SovereignConfig, wanted: Sequence[str], reboot_time: str | None = None
) -> list[HostFile]:
    """What nodes and gateways share: the hardening, and the unit that installs the `wanted` packages.

    With `reboot_time`, the server reboots by itself after an update that needs it. kured reboots the nodes.
    """
    apt = template("apt.conf", enabled=config.security_upgrades, reboot_time=reboot_time)
    return [
        HostFile("/etc/ssh/sshd_config.d/00-sovereign.conf", verbatim("sshd.conf"), then=(RELOAD_SSH,)),
        HostFile("/etc/apt/apt.conf.d/90sovereign", apt),
        HostFile(
            "/etc/fail2ban/jail.d/sovereign.local",
            verbatim("fail2ban.conf") if config.fail2ban else None,
            then=_reload("fail2ban"),
        ),
        HostFile(f"{ETC}/lib.sh", script("lib"), "0600", lasting=True),
        HostFile(f"{ETC}/packages.sh", script("packages"), "0700", _INSTALL, topics.PACKAGES, lasting=True),
        HostFile(
            f"{UNITS}/{PACKAGES_UNIT}.service",
            verbatim("packages.service"),
            "0644",
            _INSTALL,
            topics.PACKAGES,
            lasting=True,
        ),
        HostFile(
            f"{ETC}/packages", "".join(f"{name}\n" for name in wanted), "0644", _INSTALL, topics.PACKAGES
        ),
    ]


def sets_resolvers(region: RegionPlan, pool: PoolPlan) -> bool:
    """Hetzner gives resolvers only to a server with a public address."""
    return bool(region.sovereign.nameservers) or not pool.public_address


def _network_files(region: RegionPlan, pool: PoolPlan) -> list[HostFile]:
    resolved = template("resolved.conf", nameservers=region.nameservers)
    resolvers = HostFile(
        "/etc/systemd/resolved.conf.d/sovereign.conf",
        resolved if sets_resolvers(region, pool) else None,
        then=(RESTART_RESOLVED,),
    )
    if pool.public_address:
        return [resolvers]
    restart = (_RELOAD, ("try-restart", ROUTE_UNIT))
    return [
        resolvers,
        HostFile(f"{ETC}/route.sh", script("route"), "0700", then=restart),
        HostFile(f"{UNITS}/{ROUTE_UNIT}.service", verbatim("route.service"), then=restart),
        HostFile(
            f"{UNITS}/{PACKAGES_UNIT}.service.d/route.conf", verbatim("route-first.conf"), then=(_RELOAD,)
        ),
    ]


def _metadata_files(config: SovereignConfig) -> list[HostFile]:
    readers = metadata.host_readers(config).items()
    restart = (_RELOAD, ("enable", METADATA_UNIT), ("restart", METADATA_UNIT))
    listed = "".join(f"{namespace} {app}\n" for namespace, apps in readers for app in apps)
    file = partial(HostFile, then=restart, topic=topics.METADATA, lasting=True)
    return [
        file(f"{ETC}/metadata-readers", listed),
        file(f"{ETC}/metadata.sh", script("metadata"), "0700"),
        file(f"{UNITS}/{METADATA_UNIT}.service", verbatim("metadata.service")),
    ]


def files(
    region: RegionPlan,
    inputs: ResolvedInputs,
    pool: PoolPlan,
    server: ServerPlan | None,
    digests: Mapping[str, str],
) -> list[HostFile]:
    """All but `nodeFiles`. `server` is None for the user-data that a pool's workers share."""
    config, registries = region.sovereign, k3s.registries(region, inputs)
    resolvers = "".join(f"nameserver {address}\n" for address in region.nameservers)
    unit = template(
        "k3s.service", role=role_of(pool), peers=peers(region, server), public=pool.public_address
    )
    return [
        # These come first, since the packages need them.
        *_network_files(region, pool),
        *base_files(config, packages(region, pool)),
        # Format 2 had each worker's time for a reboot here.
        HostFile("/etc/apt/apt.conf.d/91sovereign", None),
        *_metadata_files(config),
        HostFile(
            "/etc/sysctl.d/90-sovereign.conf",
            verbatim("sysctl.conf"),
            then=(("restart", "systemd-sysctl.service"),),
        ),
        HostFile(
            "/etc/multipath/conf.d/sovereign.conf", verbatim("multipath.conf"), then=_reload("multipathd")
        ),
        HostFile(f"{ETC}/rejoin.sh", script("rejoin") if pool.role == "control-plane" else None, "0700"),
        HostFile(f"{ETC}/reserve.sh", script("reserve"), "0700", topic=topics.K3S),
        HostFile(f"{UNITS}/{unit_of(pool)}.service", unit, then=(_RELOAD,), topic=topics.K3S),
        # The name sorts after k3s's defaults, and before a kubelet configuration of the operator's.
        HostFile(
            "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/05-sovereign.conf",
            verbatim("kubelet.conf"),
            topic=topics.K3S,
        ),
        HostFile(k3s.CONFIG, to_yaml(k3s.settings(region, inputs, pool, digests)), "0600", topic=topics.K3S),
        HostFile(
            "/etc/rancher/k3s/registries.yaml",
            to_yaml(registries) if registries else None,
            "0600",
            topic=topics.REGISTRIES,
        ),
        HostFile(k3s.RESOLVERS, resolvers, topic=topics.NAMESERVERS),
    ]


def node_files(
    region: RegionPlan, inputs: ResolvedInputs, pool: PoolPlan, *, as_built: bool
) -> list[HostFile]:
    """The operator's own files. Those that describe the day of the build are only for user-data."""
    chosen = (file for file in region.node_files(pool) if as_built or not file.as_built)
    return [HostFile(file.path, inputs.reveal(file.content), file.mode) for file in chosen]

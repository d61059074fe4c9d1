"""Hetzner's locations, sizes and prices.

Its offer changes, so a size that is not listed is only a warning.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from sovereign.data import table

Arch = Literal["x86", "arm"]

_OFFER = table("plan/catalog")
ZONES: dict[str, str] = _OFFER["zones"]
EU = tuple(location for location, zone in ZONES.items() if zone.startswith("eu-"))
US = tuple(location for location, zone in ZONES.items() if zone.startswith("us-"))

PRICES_DATE: str = _OFFER["prices_date"]
PRICES: dict[str, float] = _OFFER["prices"]
VOLUME_PRICE: float = _OFFER["volume_price"]


@dataclass(frozen=True)
class Size:
    arch: Arch
    cores: int
    memory: float
    disk: int
    locations: tuple[str, ...]


def arch(size: str) -> Arch:
    return "arm" if size.startswith("cax") else "x86"


SIZES = {
    name: Size(arch(name), int(cores), int(memory), int(disk), tuple(family["locations"].split()))
    for family in _OFFER["families"]
    for name, cores, memory, disk in map(str.split, family["sizes"].splitlines())
}


class Capacity(NamedTuple):
    services: int
    targets: int


LOAD_BALANCERS: dict[str, Capacity] = {
    name: Capacity(*most) for name, most in _OFFER["load_balancers"].items()
}


def smallest_balancer(nodes: int, services: int) -> str:
    fitting = (
        name for name, each in LOAD_BALANCERS.items() if nodes <= each.targets and services <= each.services
    )
    return next(fitting, max(LOAD_BALANCERS))


def default_size(location: str, *, control_plane: bool) -> str:
    if location in US:
        return "cpx21" if control_plane else "cpx31"
    return "cpx22" if control_plane else "cpx32"


def gateway_size(location: str) -> str:
    return "cpx11" if location in US else "cpx12"


def nearest(wanted: str, location: str, sizes: dict[str, Size], *, control_plane: bool) -> str | None:
    """The smallest size on sale in the location that is no weaker than the wanted one, if there is any."""
    like = (
        sizes.get(wanted) or SIZES.get(wanted) or SIZES[default_size(location, control_plane=control_plane)]
    )

    def distance(name: str) -> tuple[bool, bool, bool, float, str]:
        size = sizes[name]
        weaker = size.cores < like.cores or size.memory < like.memory
        gap = 2 * abs(size.cores - like.cores) + abs(size.memory - like.memory)
        return (
            size.arch != arch(wanted),
            weaker,
            name.startswith("ccx") != wanted.startswith("ccx"),
            gap,
            name,
        )

    return min(
        (name for name, size in sizes.items() if location in size.locations), key=distance, default=None
    )

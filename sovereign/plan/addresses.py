"""Address ranges. A default range depends only on the region's slot, so other regions never move it."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import NamedTuple

from sovereign.errors import Edit, Problem
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan, RegionPlan

NETWORK = IPv4Network("10.0.0.0/16")
GATEWAY_SUBNET = IPv4Network("10.0.254.0/24")
_RESERVED = {
    "the node network": NETWORK,
    "Hetzner's public gateway": IPv4Network("172.31.1.1/32"),
    "the link-local range": IPv4Network("169.254.0.0/16"),
    "the loopback range": IPv4Network("127.0.0.0/8"),
}
PRIVATE = [IPv4Network(text) for text in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")]
_SPARE = [IPv4Network(text) for text in ("10.128.0.0/9", "172.16.0.0/12", "100.64.0.0/10")]
NODE_PREFIX = 24


def control_subnet(slot: int) -> IPv4Network:
    return IPv4Network(f"10.0.{9 + slot if slot else 1}.0/24")


def worker_subnet(slot: int) -> IPv4Network:
    return IPv4Network(f"10.0.{128 + slot}.0/24")


def balancer_subnet(slot: int) -> IPv4Network:
    return IPv4Network(f"10.0.{192 + slot}.0/24")


def pod_cidr(slot: int) -> IPv4Network:
    return IPv4Network(f"10.{42 + slot}.0.0/16")


def service_cidr(slot: int) -> IPv4Network:
    return IPv4Network(f"10.{96 + slot}.0.0/16")


def problems(plan: Plan) -> Iterator[Problem]:
    # An overlap is reported at the later region, because the earlier one may be running.
    claims = sorted(_claims(plan), key=lambda claim: (claim.region.slot, not claim.given))
    taken: dict[IPv4Network, str] = {c: name for name, c in _RESERVED.items()}
    used = [claim.cidr for claim in claims if claim.cidr.prefixlen >= 12]
    for region, key, cidr, default, given in claims:
        path = (*region.path, key)
        # Each node takes a /24 of the pod range, and the controller manager hands out at most 2**16.
        widest, narrowest = (8, NODE_PREFIX - (region.capacity - 1).bit_length())
        widest, narrowest = (widest, narrowest) if key == "podCidr" else (12, 27)
        if clash := next((other for other in taken if cidr.overlaps(other)), None):
            cause = f"{cidr} overlaps {taken[clash]} ({clash})."
        elif not any(cidr.subnet_of(private) for private in PRIVATE):
            cause = f"{cidr} is not a private range."
        elif not widest <= cidr.prefixlen <= narrowest:
            cause = f"{cidr} must be between a /{widest} and a /{narrowest} for this region."
        else:
            taken[cidr] = f"{region.name}'s {key}"
            continue
        spare = (c for block in _SPARE for c in block.subnets(new_prefix=16))
        others = [*taken, *(other for other in used if other is not cidr)]
        free = next((c for c in (default, *spare) if not any(map(c.overlaps, others))), default)
        used.append(free)
        fix, value = (
            ("Take the default", None) if given and free == default else ("Take a free range", str(free))
        )
        kind = Problem if given and (not clash or clash in _RESERVED.values()) else DependentProblem
        yield kind(path, cause, fix, (Edit(path, value),))


class _Claim(NamedTuple):
    region: RegionPlan
    key: str
    cidr: IPv4Network
    default: IPv4Network
    given: bool


def _claims(plan: Plan) -> Iterator[_Claim]:
    for r in plan.regions:
        yield _Claim(r, "podCidr", r.pod_cidr, pod_cidr(r.slot), bool(r.config.pod_cidr))
        yield _Claim(r, "serviceCidr", r.service_cidr, service_cidr(r.slot), bool(r.config.service_cidr))

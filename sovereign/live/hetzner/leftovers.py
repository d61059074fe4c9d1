"""Deletes what a dead cluster's controllers have made in Hetzner's cloud, and names the volumes that stay."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from sovereign.errors import SovereignError
from sovereign.live.hetzner.client import HetznerClient
from sovereign.live.waiting import together, until
from sovereign.observed.project import HetznerVolume
from sovereign.plan import labels
from sovereign.review.volumes import billing

LIST_SECONDS = 120
# Every slot's subnet for the load balancers of Services is in this range.
_BALANCER_SUBNETS = IPv4Network("10.0.192.0/18")


@dataclass(frozen=True)
class ClusterMarks:
    """How to tell one cluster's resources from those of others in the project."""

    owner: str
    region: str
    network: int
    balancer_subnet: str

    @property
    def selector(self) -> str:
        return f"{labels.OWNER}={self.owner},{labels.REGION}={self.region}"


async def sweep(cloud: HetznerClient, marks: ClusterMarks) -> list[str]:
    """Returns what to tell the operator. While the cluster has a control-plane server, it does nothing."""

    async def listed(kind: str, **query: str) -> list[dict[str, Any]]:
        return await until(
            f"Hetzner to list its {kind}", LIST_SECONDS, partial(cloud.list_of, f"/{kind}", **query)
        )

    servers = await listed("servers", label_selector=marks.selector)
    if any(each["labels"].get(labels.ROLE) == "control-plane" for each in servers):
        return []
    doomed = [("servers", each) for each in servers if labels.is_autoscaled(each["labels"])]
    balancers = await listed("load_balancers", label_selector=labels.SERVICE_UID)
    doomed += [("load_balancers", each) for each in balancers if _is_inside(each, marks)]
    await together(
        cloud.delete(kind, each["name"], each["id"]) for kind, each in doomed if not _protected(each)
    )
    if protected := [each["name"] for _, each in doomed if _protected(each)]:
        raise SovereignError(
            f"The cluster of {marks.region} made {', '.join(protected)}, which is protected from deletion.\n"
            "  Take the protection off in the Hetzner console, and run this again."
        )
    deleted = ", ".join(each["name"] for _, each in doomed)
    notes = [f"Deleted what the cluster of {marks.region} had made: {deleted}."] if doomed else []
    if strays := [each["name"] for each in balancers if _is_stray(each, marks)]:
        notes.append(
            f"These Service balancers may be from {marks.region} too, and stay: {', '.join(strays)}. "
            "If they are, delete them in the Hetzner console. They are billed, and can block a subnet."
        )
    return [*notes, *_volumes(await listed("volumes"), marks)]


def _protected(resource: dict[str, Any]) -> bool:
    return bool(resource["protection"]["delete"])


def _is_inside(balancer: dict[str, Any], marks: ClusterMarks) -> bool:
    """Every Sovereign has the same subnets, each in a network of its own."""
    own = (lease["ip"] for lease in balancer["private_net"] if lease["network"] == marks.network)
    return any(IPv4Address(ip) in IPv4Network(marks.balancer_subnet) for ip in own)


def _is_stray(balancer: dict[str, Any], marks: ClusterMarks) -> bool:
    """An annotation put it in another subnet, or its controller died before it could attach it."""
    if labels.OWNER in balancer["labels"]:
        return False
    if not balancer["private_net"]:
        return not balancer["targets"]
    own = (lease["ip"] for lease in balancer["private_net"] if lease["network"] == marks.network)
    return any(IPv4Address(ip) not in _BALANCER_SUBNETS for ip in own)


def _volumes(found: list[dict[str, Any]], marks: ClusterMarks) -> Iterator[str]:
    def described(bodies: list[dict[str, Any]]) -> str:
        return billing([HetznerVolume(str(each["id"]), each["name"], each["size"]) for each in bodies])

    wanted = labels.of_volume(marks.owner, marks.region).items()
    if ours := [each for each in found if wanted <= each["labels"].items()]:
        yield f"The volumes of {marks.region} stay, with their data. {described(ours)}"
    # Volumes that are older than our labels do not say which cluster made them.
    unmarked = (each for each in found if labels.OWNER not in each["labels"] and not each["server"])
    if doubtful := [each for each in unmarked if each["name"].startswith("pvc-")]:
        yield f"These detached volumes may be from {marks.region} too, and stay. {described(doubtful)}"

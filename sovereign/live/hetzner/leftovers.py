"""Deletes what a dead cluster's controllers have made in Hetzner's cloud, and names the volumes that stay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network

from sovereign.errors import SovereignError
from sovereign.live.hetzner.client import HetznerClient
from sovereign.live.hetzner.project import listed
from sovereign.live.waiting import together
from sovereign.observed.resources import Balancer, HetznerVolume, Resource
from sovereign.plan import labels
from sovereign.review.volumes import billing

# Every slot's subnet for the load balancers of Services is in this range.
_BALANCER_SUBNETS = IPv4Network("10.0.192.0/18")


@dataclass(frozen=True)
class ClusterMarks:
    """How to tell one cluster's resources from those of others in the project."""

    owner: str
    region: str
    network: str
    balancer_subnet: IPv4Network


async def sweep(api: HetznerClient, marks: ClusterMarks) -> list[str]:
    """Returns what to tell the operator. While the cluster has a control-plane server, it does nothing."""
    servers = await listed(api, "Server", labels.selector(marks.owner, marks.region))
    if any(each.labels.get(labels.ROLE) == "control-plane" for each in servers):
        return []
    found = await listed(api, "LoadBalancer", labels.SERVICE_UID)
    balancers = [each for each in found if isinstance(each, Balancer)]
    doomed = [each for each in servers if labels.is_autoscaled(each.labels)]
    doomed += [each for each in balancers if each.is_in(marks.network, marks.balancer_subnet)]
    await together(api.delete(each) for each in doomed if not each.protected)
    if protected := [each.name for each in doomed if each.protected]:
        raise SovereignError(
            f"The cluster of {marks.region} made {', '.join(protected)}, which is protected from deletion.\n"
            "  Take the protection off in the Hetzner console, and run this again."
        )
    deleted = ", ".join(each.name for each in doomed)
    notes = [f"Deleted what the cluster of {marks.region} had made: {deleted}."] if doomed else []
    if strays := [each.name for each in balancers if _is_stray(each, marks.network)]:
        notes.append(
            f"These Service balancers may be from {marks.region} too, and stay: {', '.join(strays)}. "
            "If they are, delete them in the Hetzner console. They are billed, and can block a subnet."
        )
    return [*notes, *_volumes(await listed(api, "Volume"), marks)]


def _is_stray(balancer: Balancer, network: str) -> bool:
    """An annotation put it in another subnet, or its controller died before it could attach it."""
    if labels.OWNER in balancer.labels:
        return False
    if not balancer.leases:
        return not balancer.has_targets
    return network in balancer.leases and not balancer.is_in(network, _BALANCER_SUBNETS)


def _volumes(resources: Sequence[Resource], marks: ClusterMarks) -> Iterator[str]:
    found = [each for each in resources if isinstance(each, HetznerVolume)]
    wanted = labels.of_volume(marks.owner, marks.region).items()
    if ours := [each for each in found if wanted <= each.labels.items()]:
        yield f"The volumes of {marks.region} stay, with their data. {billing(ours)}"
    # Volumes that are older than our labels do not say which cluster made them.
    unmarked = (each for each in found if labels.OWNER not in each.labels and not each.server)
    if doubtful := [each for each in unmarked if each.name.startswith("pvc-")]:
        yield f"These detached volumes may be from {marks.region} too, and stay. {billing(doubtful)}"

"""The Hetzner volumes that outlive their cluster."""

from collections.abc import Iterable, Iterator, Sequence

from sovereign.errors import Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import HetznerVolume
from sovereign.plan import catalog, labels


def billing(volumes: Sequence[HetznerVolume]) -> str:
    listed = ", ".join(f"{each.name} (id {each.id}, {each.gigabytes:g} GB)" for each in volumes)
    euros = sum(each.gigabytes for each in volumes) * catalog.VOLUME_PRICE
    return f"They cost about EUR {euros:,.2f} a month until you delete them in the Hetzner console: {listed}."


def staying(deployed: ObservedProject, region: str, claimed: Iterable[HetznerVolume]) -> Iterator[Problem]:
    """For a region that is retired. Its cluster alone knows of detached volumes that have no labels."""
    servers = {server.id for server in deployed.clusters[region].servers}
    marks = labels.of_volume(deployed.owner, region).items()
    listed = (v for v in deployed.of_type(HetznerVolume) if marks <= v.labels.items() or v.server in servers)
    if volumes := list({each.id: each for each in (*claimed, *listed)}.values()):
        cause = f"the Hetzner volumes of {region} stay, with their data. {billing(volumes)}"
        yield Problem(("retire",), cause)

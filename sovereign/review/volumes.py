"""The Hetzner volumes that outlive their cluster."""

from collections.abc import Iterable, Iterator, Sequence

from sovereign.errors import Problem
from sovereign.observed.project import HetznerVolume
from sovereign.plan import catalog


def billing(volumes: Sequence[HetznerVolume]) -> str:
    listed = ", ".join(f"{each.name} (id {each.id}, {each.gigabytes:g} GB)" for each in volumes)
    euros = sum(each.gigabytes for each in volumes) * catalog.VOLUME_PRICE
    return f"They cost about EUR {euros:,.2f} a month until you delete them in the Hetzner console: {listed}."


def staying(region: str, found: Iterable[HetznerVolume]) -> Iterator[Problem]:
    if volumes := list({each.id: each for each in found}.values()):
        yield Problem(
            ("retire",), f"the Hetzner volumes of {region} stay, with their data. {billing(volumes)}"
        )

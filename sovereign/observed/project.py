"""What the Hetzner project holds. It is read from labels, because a failed update loses stack outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from sovereign.errors import SovereignError
from sovereign.observed.region import ObservedRegion
from sovereign.observed.resources import Resource, Server
from sovereign.plan import catalog, labels
from sovereign.plan.catalog import Size

R = TypeVar("R", bound=Resource)


@dataclass(frozen=True)
class ObservedProject:
    owner: str
    """The value of the owner label on this stack's resources."""
    part_of: str
    """The owner label of the Sovereign's stack. It differs from `owner` only in a region's own stack."""
    resources: tuple[Resource, ...] = ()
    """The resources of the whole project, including those of other stacks."""
    sizes: Mapping[str, Size] = field(default_factory=dict)
    """Each server type, with the locations where it is available now. It is empty if that is not known."""
    unread: Mapping[str, SovereignError] = field(default_factory=dict)
    """Why a kind could not be listed. An update goes on only if there is none."""

    @cached_property
    def regional(self) -> tuple[Resource, ...]:
        """The Sovereign's resources that belong to one of its regions."""
        return tuple(
            resource
            for resource in self.resources
            if resource.labels.get(labels.PART_OF) == self.part_of or self.owns(resource)
            if labels.REGION in resource.labels
        )

    @cached_property
    def clusters(self) -> Mapping[str, ObservedRegion]:
        """Each of the Sovereign's regions that has a server, or had one."""
        ours = self.regional
        records = {r.labels[labels.REGION]: r for r in ours if labels.CLUSTER in r.labels}
        servers: dict[str, list[Server]] = {region: [] for region in records}
        for resource in ours:
            if isinstance(resource, Server):
                servers.setdefault(resource.labels[labels.REGION], []).append(resource)
        return {
            region: ObservedRegion(tuple(found), records.get(region)) for region, found in servers.items()
        }

    @property
    def records(self) -> dict[str, Mapping[str, str]]:
        """The labels that hold each cluster's choices. Until it is founded, its first server has them."""
        holders = {
            name: each.record or next((server for server in each.servers if server.is_control_plane), None)
            for name, each in self.clusters.items()
        }
        return {name: holder.labels for name, holder in holders.items() if holder}

    @cached_property
    def remains(self) -> Mapping[str, Mapping[str, str]]:
        """The labels of each region of this stack for which a failed update made resources but no server."""
        return {
            resource.labels[labels.REGION]: resource.labels
            for resource in self.regional
            if resource.labels[labels.REGION] not in self.clusters and self.owns(resource)
        }

    def of_type(self, model: type[R]) -> list[R]:
        return [each for each in self.resources if isinstance(each, model)]

    def named(self, model: type[R], name: str) -> R | None:
        """Whoever owns it. A name is unique within its kind."""
        return next((each for each in self.of_type(model) if each.name == name), None)

    def owns(self, found: Resource | ObservedRegion) -> bool:
        """Whether this stack made it."""
        return found.labels.get(labels.OWNER) == self.owner

    def own(self, kind: str, name: str) -> Resource | None:
        named = (each for each in self.resources if (each.kind, each.name) == (kind, name))
        return next((each for each in named if self.owns(each)), None)

    def in_stock(self, sizes: Sequence[str], location: str) -> list[str]:
        """Those that Hetzner lists as available there. While the stock is not known, that is all of them."""
        sold = {name for name, size in self.sizes.items() if location in size.locations}
        return [name for name in sizes if name in sold or not self.sizes]

    def misfit(self, server: Server, size: str) -> str | None:
        """Return the reason why the server cannot be resized to `size`, or None if it can."""
        known = self.sizes.get(size) or catalog.SIZES.get(size)
        if catalog.arch(server.size) != catalog.arch(size):
            return f"{server.size} and {size} have different CPU architectures, so no disk boots on both."
        if known and known.disk < server.disk:
            return f"{size} has a {known.disk} GB disk, and one of {server.disk} GB cannot shrink."
        return None

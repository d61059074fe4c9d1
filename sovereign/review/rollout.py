"""A region's plan beside its observed state: which servers come, go or change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from sovereign.errors import Edit, Problem
from sovereign.observed.region import ObservedRegion
from sovereign.observed.resources import Server
from sovereign.plan import RegionPlan, ServerPlan, labels
from sovereign.plan.model import Version
from sovereign.render import topics


@dataclass(frozen=True)
class Rollout:
    region: RegionPlan
    observed: ObservedRegion
    requested: tuple[str, ...] = ()
    """The nodes that the operator wants rebuilt, in order. Names from other regions are ignored."""
    digests: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each pool, the digests of the settings that a new server would get. Empty until they are known."""
    built: frozenset[str] = frozenset()
    """The servers that this run has already declared. Pulumi takes each resource only once."""

    @property
    def record(self) -> Mapping[str, str]:
        """The labels of the founding record. Empty until the cluster's API has answered once."""
        return self.observed.record.labels if self.observed.record else {}

    @cached_property
    def planned(self) -> Mapping[str, ServerPlan]:
        return {server.name: server for server in self.region.servers}

    @cached_property
    def existing(self) -> Mapping[str, Server]:
        """The planned servers that are there, by name."""
        found = self.observed.by_node
        return {name: found[name] for name in self.planned if name in found}

    @cached_property
    def leaving(self) -> tuple[Server, ...]:
        """The servers that Pulumi deletes at the end of this run."""
        unplanned = (each for name, each in sorted(self.observed.by_node.items()) if name not in self.planned)
        return tuple(server for server in unplanned if server.manager == "pulumi")

    @cached_property
    def autoscaled(self) -> Mapping[str, ServerPlan]:
        """The autoscaler's working nodes. Its other servers may be on their way in or out."""
        pools = self.region.pool_of_group
        return {
            name: ServerPlan(name, pool, 1, "", None, pool.size)
            for name, server in sorted(self.observed.by_node.items())
            if server.manager == "autoscaler" and (pool := pools.get(server.labels[labels.NODE_GROUP]))
            if self.observed.cluster and not self.observed.fault(name)
        }

    @cached_property
    def serving(self) -> Mapping[str, ServerPlan]:
        """Every node that gets settings and upgrades."""
        return {**self.planned, **self.autoscaled}

    @cached_property
    def dropped(self) -> tuple[Server, ...]:
        """The autoscaler's servers whose pool, size or location has left the stack file. We delete them."""
        made = (each for _, each in sorted(self.observed.by_node.items()) if each.manager == "autoscaler")
        return tuple(
            server for server in made if server.labels[labels.NODE_GROUP] not in self.region.pool_of_group
        )

    @property
    def unmanaged(self) -> list[Server]:
        """The servers with our labels that are neither planned, nor Pulumi's, nor the autoscaler's."""
        ours = {server.id for server in (*self.existing.values(), *self.leaving)}
        return [s for s in self.observed.servers if s.id not in ours and s.manager != "autoscaler"]

    @property
    def restoring(self) -> bool:
        return bool(self.record) and labels.restore(self.region) not in ("", self.record.get(labels.RESTORE))

    @property
    def control_plane(self) -> tuple[Server, ...]:
        """The control-plane servers that are there, planned or not."""
        return tuple(server for server in (*self.existing.values(), *self.leaving) if server.is_control_plane)

    @property
    def members(self) -> int:
        """The size of the control plane, as etcd knows it."""
        return max(len(self.control_plane), int(self.record.get(labels.MEMBERS, 0)))

    @property
    def reached(self) -> Version | None:
        """The last pin that all of the region's nodes reached."""
        return Version.of(self.record[labels.K3S].replace("_", "+")) if labels.K3S in self.record else None

    @property
    def first_storage(self) -> str:
        """The storage that its servers were built for. Until there is a record, their own labels say it."""
        sources = (self.record, *(s.labels for s in self.control_plane if s.node not in self.created_names))
        key = labels.FIRST_STORAGE
        return next((each[key] for each in sources if key in each), self.region.storage)

    @property
    def founds(self) -> bool:
        """Whether this run makes the server that boots the cluster."""
        return not (self.record or self.observed.cluster) and self.region.control_plane[0] in self.created

    @cached_property
    def queued(self) -> tuple[ServerPlan, ...]:
        """The existing servers to be rebuilt: those that the operator named, and those that left etcd."""
        # An interrupted restore can leave old servers beside the restored one. They are not in its etcd.
        old = [n for n in self.existing if self.observed.cluster and self._awaits_restore(self.planned[n])]
        names = dict.fromkeys((*self.requested, *filter(self.out_of_etcd, self.existing), *old))
        return tuple(self.planned[name] for name in names if name in self.existing.keys() - self.built)

    @cached_property
    def created(self) -> tuple[ServerPlan, ...]:
        """Every planned server that needs a new machine: new, lost, rebuilt or restored."""
        rebuilt = {server.name for server in self.queued}
        return tuple(
            server
            for server in self.region.servers
            if server.name not in self.existing or server.name in rebuilt or self._awaits_restore(server)
        )

    @cached_property
    def created_names(self) -> frozenset[str]:
        return frozenset(server.name for server in self.created)

    @cached_property
    def resized(self) -> tuple[ServerPlan, ...]:
        kept = (server for server in self.region.servers if server.name not in self.created_names)
        return tuple(server for server in kept if self.existing[server.name].size != server.size)

    def with_old_image(self, names: Iterable[str]) -> list[str]:
        """Those of these nodes that were built from another image. Only a rebuild changes that."""
        return [
            name
            for name in names
            if (node := self.observed.node_of(name))
            and (wanted := self.digests.get(self.serving[name].pool.name, {}).get(topics.IMAGE))
            and node.labels.get(topics.IMAGE, wanted) != wanted
        ]

    def settings_due(self, name: str) -> list[str]:
        """The topics in which a node lacks its pool's settings. A missing label means that none is set."""
        node, wanted = self.observed.node_of(name), self.digests.get(self.serving[name].pool.name)
        if not node or not wanted or name in self.built or self.serving[name] in self.created:
            return []
        return [
            key
            for key in topics.IN_PLACE
            if node.labels.get(key) != wanted.get(key) or key in node.settings_pending
        ]

    def out_of_etcd(self, name: str) -> bool:
        """Whether an interrupted update took this server out of etcd. Its data would not let it back in."""
        server, node = self.observed.by_node[name], self.observed.node_of(name)
        if not (server.is_control_plane and self.observed.cluster):
            return False
        return node.left_etcd if node else not server.running

    @property
    def halted(self) -> Problem | None:
        """Why the region can only be left as it is, as far as its servers show."""
        left = len(self.control_plane)
        if not self.record or self.restoring or left > self.members // 2:
            return None
        region, restore = self.region, self.region.config.restore
        cause = (
            f"{region.name} has {left} of its {self.members} control-plane servers, so etcd has no majority. "
            "New servers could not join it. Starting a new, empty cluster would lose its data."
        )
        path = (*region.cluster_path, "restore")
        survivors = ", ".join(server.node for server in self.control_plane)
        if survivors:
            cause += (
                f" Do not delete {survivors}: each holds all of etcd, and may be newer than any snapshot."
            )
        first = "Power off the rest. " if any(server.running for server in self.control_plane) else ""
        if restore:
            fix = (
                f"{restore.snapshot} has been restored once. Name a newer snapshot. To restore this one again"
            )
            return Problem(path, cause, first + fix, (Edit((*path, "attempt"), restore.attempt + 1),))
        if survivors:
            return Problem(path, cause, "See 'A control plane is lost' in the runbook")
        return Problem(
            path,
            cause,
            "Set restore.snapshot to one that `sovereign doctor` lists; with none, retire the region",
        )

    def _awaits_restore(self, server: ServerPlan) -> bool:
        if server.role != "control-plane" or not self.restoring:
            return False
        return self.existing[server.name].labels.get(labels.RESTORE) != labels.restore(self.region)

"""What `doctor` knows of one region: the observed model, and the few things that only `doctor` looks at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import cast

from sovereign.live.s3 import Snapshot
from sovereign.observed.cluster import MeshStatus, Node, ObservedCluster
from sovereign.observed.project import ObservedProject
from sovereign.observed.queries import NODES, Query
from sovereign.observed.region import ObservedRegion
from sovereign.observed.stack import Deployment, RegionState
from sovereign.plan import Plan, RegionPlan
from sovereign.render.kube import Object

# For each pool, the digest of each topic of its nodes' settings.
Digests = Mapping[str, Mapping[str, str]]
NO_TOKEN = "The stack's state has no agent token, which is needed to compare settings."


class UnreadError(Exception):
    """A check needs something that could not be read, so it has no verdict."""


@dataclass(frozen=True)
class Evidence:
    """Wherever something could not be read, the reason stands in its place."""

    region: RegionPlan
    plan: Plan
    stack: str
    now: datetime
    state: RegionState | None
    cluster: ObservedCluster | str
    project: ObservedProject | str | None = None
    """None if the state holds no server."""
    snapshots: Sequence[Snapshot] | str = ()
    mesh: Sequence[MeshStatus] = ()
    digests: Digests | str = NO_TOKEN
    api_balancer_fault: str | None = None
    deployment: Deployment = field(default_factory=dict, repr=False)
    """Pulumi's state."""
    changed_objects: Sequence[str] | str = ()
    """What was done to our Kubernetes objects outside Pulumi."""

    @property
    def unreachable(self) -> str | None:
        return self.cluster if isinstance(self.cluster, str) else None

    def cluster_with(self, *needed: Query) -> ObservedCluster:
        """Raises UnreadError unless these queries were answered."""
        if isinstance(self.cluster, str):
            raise UnreadError("The region could not be asked.")
        for query in needed:
            if isinstance(answer := self.cluster.answers[query], str):
                raise UnreadError(answer)
        return self.cluster

    def __getitem__(self, query: Query) -> list[Object]:
        return cast(list[Object], self.cluster_with(query).answers[query])

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self.cluster_with(NODES).nodes

    def project_with(self, *kinds: str) -> ObservedProject | str:
        """The project if these kinds were listed, or else the reason."""
        if not isinstance(project := self.project, ObservedProject):
            return project or "The stack has built no server here."
        return next((str(project.unread[kind]) for kind in kinds if kind in project.unread), project)

    @property
    def at_hetzner(self) -> ObservedRegion | None:
        """The region's servers. None if Hetzner did not list them."""
        if not isinstance(self.project, ObservedProject):
            return None
        return self.project.clusters.get(self.region.name, ObservedRegion())

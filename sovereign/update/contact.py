"""The state from which an update is planned again, after the first contact with its cluster."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sovereign.observed.cluster import Node, ObservedCluster
from sovereign.observed.resources import Server
from sovereign.plan import labels
from sovereign.review import Rollout


def resumed(
    rollout: Rollout,
    declared: Mapping[str, Server],
    switched_on: Collection[str],
    cluster: ObservedCluster | None,
) -> Rollout:
    """A preview does not wait for the cluster, and passes None. Every node is then taken to work."""
    old = (server for server in rollout.observed.servers if server.node not in declared)
    servers = (*(replace(s, running=True) if s.node in switched_on else s for s in old), *declared.values())
    if not cluster:
        pin, new = rollout.region.release, rollout.created_names
        versions = {s.node: pin if s.node in new else rollout.reached or pin for s in servers}
        nodes = {s.node: Node(s.node, s.is_control_plane, s.running, versions[s.node]) for s in servers}
        cluster = ObservedCluster(rollout.record.get(labels.CLUSTER, ""), nodes)
    observed = replace(rollout.observed, servers=servers, cluster=cluster, silence="")
    return replace(rollout, observed=observed, built=frozenset(declared))

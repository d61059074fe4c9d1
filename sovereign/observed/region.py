"""The observed state of one region: what Hetzner says of its servers, and what its cluster says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from sovereign.observed.cluster import Node, ObservedCluster
from sovereign.observed.resources import Resource, Server


@dataclass(frozen=True)
class ObservedRegion:
    servers: tuple[Server, ...] = ()
    """Every server with the region's labels, whoever manages it."""
    record: Resource | None = None
    """The mark that the cluster was founded, which outlives every server."""
    cluster: ObservedCluster | None = None
    """None until its API has been asked, and if that does not answer."""
    silence: str = ""
    """Why its API did not answer."""

    @property
    def labels(self) -> Mapping[str, str]:
        return (self.record or self.servers[0]).labels

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self.cluster.nodes if self.cluster else {}

    @cached_property
    def by_node(self) -> Mapping[str, Server]:
        """If labels were copied to a second server, the one that Pulumi made under that name counts."""
        ranked = sorted(self.servers, key=lambda each: (each.manager == "pulumi", each.name == each.node))
        return {server.node: server for server in ranked}

    def node_of(self, name: str) -> Node | None:
        """The Node of the server that has this name now, and not that of an earlier server."""
        server, node = self.by_node.get(name), self.nodes.get(name)
        return node if server and node and node.server_id in (None, server.id) else None

    def fault(self, name: str) -> str | None:
        """What keeps a planned node from working, in words that follow its name."""
        server, node = self.by_node.get(name), self.node_of(name)
        if not server:
            return "has no server"
        if not server.running:
            return "is off"
        if not server.has_network:
            return "has no private network"
        if not self.cluster:
            return None
        if not node:
            return "has not joined"
        return "has left etcd" if node.left_etcd else None if node.ready else "is not Ready"

    def switched_off_by_update(self, name: str) -> bool:
        """A server that an operator switched off stays off."""
        server, node = self.by_node[name], self.node_of(name)
        taken_out = self.cluster is not None and (node is None or node.in_maintenance)
        return not server.running and (server.resize_failed or taken_out)

"""The steps planned so far, and how nodes are taken out of service in rounds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sovereign.plan import ServerPlan
from sovereign.plan.model import repels
from sovereign.review import Rollout, node_changes
from sovereign.update import steps as do


class Draft:
    def __init__(self, rollout: Rollout) -> None:
        self.rollout, self.region, self.observed = rollout, rollout.region, rollout.observed
        self.steps: list[do.Step] = []
        self.working = {name for name in rollout.serving if not self.observed.fault(name)}
        """The nodes that will be Ready when the steps so far are done."""
        self.starting: list[str] = []
        """The planned nodes that the steps so far have started, and have not yet waited for."""
        self.to_evict = [name for name in node_changes.evicting(rollout) if name in self.working]
        """The nodes that have yet to be drained for a new NoExecute taint."""

    def add(self, step: do.Step, story: str = "") -> None:
        """A step that has no server to act on is left out. In `story`, {} stands for their names."""
        if not isinstance(step, do.OnServers):
            self.steps.append(replace(step, story=story))
        elif step.names:
            short = ", ".join(name.removeprefix(f"{self.region.prefix}-") for name in step.names)
            self.steps.append(replace(step, names=tuple(step.names), story=story.replace("{}", short)))

    def taken(self, *kinds: type[do.OnServers]) -> set[str]:
        return do.servers_in(self.steps, *kinds)

    def wait_for_starting(self) -> None:
        names, fresh = self.starting, self.taken(do.Build, do.PowerOn) | self.rollout.built
        absent = [name for name in names if name not in fresh and not self.observed.node_of(name)]
        self.add(do.Rejoin(absent), "restart {}, if it still has not joined")
        self.add(do.WaitReady(names))
        self.lift_cordons(names)
        self.working |= set(names)
        self.starting = []

    def lift_cordons(self, names: Iterable[str]) -> None:
        """Those that an earlier run left."""
        left = [name for name in names if (node := self.observed.node_of(name)) and node.in_maintenance]
        self.add(do.Uncordon(left), "uncordon {}")

    def next_round(self, due: Sequence[ServerPlan]) -> list[ServerPlan]:
        """The servers of one pool that can be out of service together. Those that are down go first."""
        down = [server for server in due if server.name not in self.working]
        first = min(down or due, key=lambda server: (server.role == "worker", self.votes(server.name)))
        if first.role == "control-plane":
            return [first]
        peers = [server for server in down or due if server.pool is first.pool]
        return peers if down else peers[: max(1, self._room(first))]

    def votes(self, name: str) -> bool:
        """Whether it was a running member of etcd when the run began."""
        server, node = self.observed.by_node.get(name), self.observed.node_of(name)
        return bool(server and server.running and server.is_control_plane and not (node and node.left_etcd))

    def can_spare_a_voter(self) -> bool:
        """Whether etcd keeps its majority while one more server restarts. A lone server has none to keep."""
        planned = set(self.region.control_plane_names)
        leaving = [
            node
            for name, node in self.observed.nodes.items()
            if node.control_plane and not node.left_etcd and name not in planned
        ]
        voters, up = len(planned) + len(leaving), len(planned & self.working) + sum(n.ready for n in leaving)
        return voters == 1 or 2 * (up - 1) > voters

    def take_out(self, servers: Sequence[ServerPlan], then: str) -> None:
        """Drains nodes that will come back, once those that must stand in for them are Ready."""
        first, names = servers[0], [server.name for server in servers]
        works = first.name in self.working
        others = [s.name for s in self.region.servers if s.pool is first.pool and s.name not in names]
        if first.role == "control-plane":
            # A server that is off, or has left etcd, takes no vote away by going.
            self.add(do.WaitHealthy(others if works or self.votes(first.name) else (), before=names))
        elif works:
            spare = self._room(first) >= len(names)
            stand_ins = [name for name in others if name in self.working or not spare]
            self.add(do.WaitHealthy(stand_ins, before=names))
        drains = works and len(self.observed.nodes) > 1
        self.add(do.WaitReplicas(self.unforced(names) if drains else ()))
        story = (
            f"drain {{}}, then {then} {them(names)}" if drains and self.unforced(names) else f"{then} {{}}"
        )
        self.add(do.Cordon(names), story + self._downtime(servers))
        self.add(do.Drain(self.unforced(names) if drains else ()))
        self.working -= set(names)

    def remove(self, names: Sequence[str]) -> None:
        """A server that is off cannot register again or rejoin etcd, so its Node goes last."""
        by_node = self.observed.by_node
        on = [name for name in names if by_node[name].running or name in self.taken(do.PowerOn)]
        self.add(do.PowerOff(on))
        self.add(do.Forget(names))

    def sync(self) -> None:
        self.add(do.Sync(tuple(self.to_evict)))

    def put_back(self, names: Sequence[str]) -> None:
        self.add(do.WaitReady(names))
        self.sync()
        self.uncordon(names)

    def uncordon(self, names: Sequence[str]) -> None:
        """Ends what `take_out` began."""
        self.add(do.Uncordon(names))
        self.working |= set(names)

    def unforced(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self.region.sovereign.force_remove]

    def at_once(self, limit: int) -> int:
        """A pool's limit, lowered so that every replicated volume keeps a copy in service."""
        volumes = self.observed.cluster.volumes if self.observed.cluster else ()
        down = set(filter(self.observed.fault, self.rollout.planned))
        copies = (len(volume.nodes - down) for volume in volumes)
        return min([limit, *(count - 1 for count in copies if count > 1)])

    def _room(self, server: ServerPlan) -> int:
        """How many more nodes of its pool may be out of service."""
        down = sum(s.pool is server.pool and s.name not in self.working for s in self.region.servers)
        return self.at_once(server.pool.max_unavailable - down)

    def _downtime(self, servers: Sequence[ServerPlan]) -> str:
        if servers[0].role == "control-plane" and len(self.region.control_plane) == 1:
            return "; the API is down meanwhile"
        untainted = {
            s.name for s in self.region.servers if not any(map(repels, s.pool.taints))
        } & self.working
        if untainted and untainted <= {server.name for server in servers}:
            return "; pods have no other node, and are down meanwhile"
        return ""


def them(names: Sequence[str]) -> str:
    return "it" if len(names) == 1 else "them"

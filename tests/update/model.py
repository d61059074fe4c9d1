"""One region in memory: its servers, their Nodes and etcd. It takes the steps, and can be cut off."""

import itertools
import re
from dataclasses import replace

from sovereign.errors import ConfigError
from sovereign.observed.cluster import Node, ObservedCluster
from sovereign.observed.region import ObservedRegion
from sovereign.observed.resources import Resource, Server
from sovereign.plan import catalog, labels, loading
from sovereign.plan.model import Version
from sovereign.render.addons.upgrade import WANTED
from sovereign.review import ObservedProject, history, review
from sovereign.review import cluster as rules
from sovereign.update import contact, marks, planner
from sovereign.update import steps as do
from tests.review.world import autoscaled, plan_of


def kind(step):
    """The step's type in the words of the tables, such as `wait_ready`."""
    words = re.sub(r"(?<=.)([A-Z])", r"_\1", type(step).__name__).lower()
    return "keep_record" if step == do.Record(unchanged=True) else words.replace("configure", "settings")


def subjects(step):
    """The servers or the stages that the step names."""
    return next((getattr(step, key) for key in ("names", "stages", "skipped") if hasattr(step, key)), ())


class StoppedError(Exception):
    """The run was cut off, or ended in a message for the operator."""


class Model:
    def __init__(self):
        self.servers, self.nodes, self.founding, self.volumes = {}, {}, None, ()
        self.members, self.banned, self.releases = set(), set(), {}
        """Server ids: etcd's members, and those that were removed from it. Then each server's k3s release."""
        self.not_ready = set()
        """The ids of servers that run, and whose kubelets do not."""
        self.groups, self.stopped = None, False
        """The region as the installed autoscaler knows it, and whether an update has stopped that."""
        self.foundings, self.ids, self.refuses_resize = 0, itertools.count(1), False

    def quorate(self):
        running = {server.id for server in self.servers.values() if server.running}
        return 2 * len(self.members & running) > len(self.members)

    def cluster(self):
        def shown(node):
            server = self.servers.get(node.name)
            alive = server and server.running and server.id == node.server_id and server.id not in self.banned
            return replace(node, ready=bool(alive) and node.server_id not in self.not_ready)

        nodes = {name: shown(node) for name, node in self.nodes.items()}
        addons = frozenset(["cluster-autoscaler"] if self.groups else ())
        return ObservedCluster("uid", nodes, self.volumes, addons) if self.quorate() else None

    def in_service(self):
        nodes = self.cluster().nodes if self.quorate() else {}
        return {name for name, node in nodes.items() if node.ready and not node.cordoned}

    def review(self, data, rebuild=()):
        resources = (*self.servers.values(), *filter(None, [self.founding]))
        deployed = ObservedProject("prod", "prod", resources, catalog.SIZES)
        observed = ObservedRegion(tuple(self.servers.values()), self.founding, self.cluster())
        observed = replace(observed, silence="" if self.quorate() else "No answer.")
        plan = loading.following(plan_of(data), deployed.records)
        return review(plan, deployed, tuple(rebuild), observed={"fsn1": observed})

    def up(self, data, rebuild=(), budget=None):
        """Returns the refusals, if there are any. `budget` is the number of changes before it is cut off."""
        try:
            verdict = self.review(data, rebuild)
        except ConfigError as error:
            return error.problems
        if verdict.refusals:
            return verdict.refusals
        self.rollout, self.budget, self.declared, self.switched_on = verdict.rollouts[0], budget, {}, set()
        self.region, self.taken = self.rollout.region, []
        self.labels = labels.of_region(self.region, "prod", "prod")
        self.steps = planner.steps(self.rollout)
        while self.steps:
            step, before = self.steps.pop(0), self.in_service()
            self.taken.append(step)
            self.spend()
            assert self.quorate() or not self.needs_api(step), step
            getattr(self, kind(step), lambda _: None)(subjects(step))
            self.assert_safe(before)
            self.scale_up()
        assert self.declared.keys() == self.rollout.planned.keys(), "Pulumi would delete a planned server"
        for name in self.servers.keys() - self.declared.keys() - self.autoscaled():
            self.spend()
            self.delete(name)
        if not self.region.groups:
            self.groups, self.stopped = None, False
        return ()

    def autoscaled(self):
        return {name for name, server in self.servers.items() if server.manager == "autoscaler"}

    def scale_up(self):
        """The autoscaler is always at work, and replaces at once a server that a group's minimum needs."""
        region, release = self.groups if self.groups and not self.stopped and self.quorate() else (None, None)
        for group in region.groups if region else ():
            have = sum(s.labels.get(labels.NODE_GROUP) == group.name for s in self.servers.values())
            for _ in range(group.min - have):
                server, _ = autoscaled(region, group, f"{group.name}-{next(self.ids)}")
                self.servers[server.name], self.releases[server.id] = server, release
                self.join([server.name])

    def apply(self, stages):
        if "autoscaler" in stages and self.region.groups:
            release = rules.joinable_version(self.region, self.nodes) or self.region.k3s_version
            self.groups = self.region, Version.of(release)

    def stop_autoscaler(self, _):
        self.stopped = True

    def resume_autoscaler(self, _):
        self.stopped = False

    def delete_autoscaled(self, names):
        assert set(names) <= self.autoscaled()
        for name in names:
            self.delete(name)
        self.forget(names)

    def delete_latecomers(self, _):
        kept = {group.name for group in self.region.groups}
        self.delete_autoscaled(
            [n for n in self.autoscaled() if self.servers[n].labels[labels.NODE_GROUP] not in kept]
        )

    def needs_api(self, step):
        cloud = do.ServerStep | do.Admit | do.PowerOn | do.Contact | do.Halt
        return not isinstance(step, cloud) and step != do.Record(unchanged=True)

    def spend(self):
        if self.budget is not None:
            self.budget -= 1
            if self.budget < 0:
                raise StoppedError("cut off")

    def assert_safe(self, before):
        assert self.foundings <= 1, "the cluster was founded twice"
        assert self.quorate() or len(self.members) <= 1, "etcd lost its majority"
        now = self.in_service()
        for pool in self.region.pools:
            names = {server.name for server in self.region.servers if server.pool is pool}
            if names & before - now:
                assert len(names - now) <= pool.max_unavailable, f"{pool.name} is short of {names - now}"
        for volume in self.volumes:
            assert volume.nodes & now or not volume.nodes & before, "a volume has no copy in service"

    def delete(self, name):
        server = self.servers.pop(name)
        assert server.id not in self.members or not self.founding, "etcd is left with a dead voter"
        self.members.discard(server.id)

    def join(self, names):
        for server in (self.servers[name] for name in names if name not in self.nodes):
            if server.running and self.quorate() and server.id not in self.banned:
                release = self.releases[server.id]
                newest = max(
                    (node.version for node in self.nodes.values() if node.control_plane), default=release
                )
                assert release <= newest, "a kubelet is ahead of the servers"
                own = {labels.POOL: server.labels[labels.POOL]}
                self.nodes[server.node] = Node(
                    server.node, server.is_control_plane, True, release, own, server.id
                )
                self.members |= {server.id} if server.is_control_plane else set()

    def declare(self, name, step, **fields):
        assert name not in self.declared, f"{name} is declared twice"
        own = self.labels | marks.of_server(self.rollout, self.rollout.planned[name], step)
        self.declared[name] = self.servers[name] = replace(self.servers[name], labels=own, **fields)

    def change_nodes(self, names, **fields):
        self.nodes |= {name: replace(self.nodes[name], **fields) for name in names if name in self.nodes}

    def power(self, names, running):
        self.servers |= {name: replace(self.servers[name], running=running) for name in names}

    def keep(self, names):
        for name in names:
            self.declare(name, do.Keep([name]))

    def build(self, names):
        release = rules.joinable_version(self.region, self.rollout.observed.nodes) or self.region.k3s_version
        for name in names:
            if name in self.servers:
                self.delete(name)
            self.spend()
            size, id = self.rollout.planned[name].size, str(next(self.ids))
            self.servers[name] = Server("Server", id, name, {}, size, 40, "127.0.0.2")
            self.releases[id] = Version.of(release)
            self.declare(name, do.Build([name]))
            if self.rollout.founds and name == self.region.control_plane[0].name:
                self.foundings, self.members = self.foundings + 1, {id}

    def resize(self, names):
        for name in names:
            self.declare(name, do.Resize([name]), running=False)
        if self.refuses_resize:
            raise StoppedError("Hetzner refused the size")
        for name in names:
            changes = {"size": self.rollout.planned[name].size, "running": True}
            self.declared[name] = self.servers[name] = replace(self.servers[name], **changes)

    def contact(self, _):
        if not self.quorate():
            raise StoppedError("the API never answered")
        self.join([self.region.control_plane[0].name])
        self.rollout = contact.resumed(self.rollout, self.declared, self.switched_on, self.cluster())
        if list(rules.refusals(self.rollout)):
            raise StoppedError("refused")
        self.steps = planner.steps(self.rollout)

    def halt(self, _):
        raise StoppedError(self.taken[-1].problem.cause)

    def record(self, _):
        version = rules.joinable_version(self.region, self.nodes) or self.region.k3s_version
        facts = {labels.CLUSTER: "uid", **history.facts(self.rollout, version)}
        self.founding = Resource("PlacementGroup", "0", "founded", self.labels | facts)

    def wait_ready(self, names):
        self.join(names)
        self.wait_healthy(names)

    def wait_healthy(self, names):
        nodes = self.cluster().nodes
        if down := [name for name in names if name not in nodes or not nodes[name].ready]:
            raise StoppedError(f"not Ready: {down}")

    def cordon(self, names):
        self.change_nodes(names, cordoned=True, in_maintenance=True)

    def uncordon(self, names):
        self.change_nodes(names, cordoned=False, in_maintenance=False)

    def drain(self, names):
        assert all(self.nodes[name].cordoned for name in names if name in self.nodes)

    def power_off(self, names):
        self.power(names, False)

    def power_on(self, names):
        self.switched_on |= set(names)
        self.power(names, True)

    def forget(self, names):
        for node in (self.nodes.pop(name) for name in names if name in self.nodes):
            server = self.servers.get(node.name)
            assert not (server and server.running and server.id == node.server_id), "it could register again"
            self.members.discard(node.server_id)
            self.banned |= {node.server_id} if node.control_plane else set()

    def upgrade(self, names):
        (name,), own = names, self.nodes[names[0]].labels
        self.change_nodes(names, labels=own | {WANTED: labels.encode(self.region.k3s_version)}, cordoned=True)
        self.spend()
        self.releases[self.servers[name].id] = pin = Version.of(self.region.k3s_version)
        self.change_nodes(names, labels={labels.POOL: own[labels.POOL]}, cordoned=False, version=pin)

    def cancel_upgrade(self, names):
        for name in names:
            self.change_nodes(
                [name], labels={labels.POOL: self.nodes[name].labels[labels.POOL]}, cordoned=False
            )

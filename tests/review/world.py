"""A Hetzner project as updates leave it, and edits to a stack's settings."""

import copy
from dataclasses import replace
from functools import partial

from sovereign import plan as planning
from sovereign.config import RegionStackConfig, SovereignConfig
from sovereign.errors import ConfigError, Edit, Source
from sovereign.observed.cluster import Node, ObservedCluster, Volume
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Resource, Server, Zone, manager_of
from sovereign.plan import catalog, labels, loading, names
from sovereign.plan.gateway import digest
from sovereign.plan.model import Version
from sovereign.render import topics
from sovereign.render.inputs import stand_in
from sovereign.review import gateway, history, review
from sovereign.update import marks
from sovereign.update.steps import Build, Keep

P = "catalyst-t-example-org"
OLD, PIN, NEXT, FAR = "v1.34.2+k3s1", "v1.35.3+k3s1", "v1.36.1+k3s1", "v1.37.0+k3s1"
MESH = {"clusterMeshName": "t-fsn", "clusterMeshId": 1}
HA = {"location": "fsn1", "controlPlane": {"count": 3}, "workers": {"count": 2}}
BACKUPS = {
    "objectStorage": {"region": "fsn1", "accessKey": "a", "secretKey": "s", "buckets": {"backups": {}}},
    "etcdSnapshots": {"bucket": "backups"},
}


def stack(*regions, **settings):
    listed = [{"location": region} if isinstance(region, str) else region for region in regions or ["fsn1"]]
    given = {"fqdn": "t.example.org", "gitops": {"url": "https://git.example.org/fleet"}, "k3sVersion": PIN}
    return copy.deepcopy({**given, "regions": listed, **settings})


def plan_of(data, part=None):
    config = SovereignConfig.model_validate(data)
    if part:
        return planning.of(
            config, Source(stack=f"prod-{part['region']}"), RegionStackConfig.model_validate(part)
        )
    return planning.of(config, Source(stack="prod"))


def applied(data, edits):
    """What `pulumi config set --path` and `rm --path` make of the settings."""
    data = copy.deepcopy(data)
    for edit in edits:
        *parents, last = edit.path
        holder = data
        for key, following in zip(parents, edit.path[1:], strict=True):
            empty = [] if isinstance(following, int) else {}
            holder = holder[key] if isinstance(key, int) else holder.setdefault(key, empty)
        if edit.value is None:
            del holder[last]
        elif isinstance(last, int):
            assert last == len(holder), "a fix may append to a list, and must overwrite nothing in it"
            holder.append(copy.deepcopy(edit.value))
        else:
            holder[last] = copy.deepcopy(edit.value)
    return data


def edited(data, changes):
    """`{"regions.0.workers.count": 3}`; None removes a key."""
    paths = (tuple(int(part) if part.isdigit() else part for part in key.split(".")) for key in changes)
    return applied(data, map(Edit, paths, changes.values()))


def edits_of(problems):
    return list(dict.fromkeys(edit for problem in problems for edit in problem.edits))


def autoscaled(region, group, name, version=None):
    own = labels.of_region(region, "prod", "prod") | labels.of_group(group) | {labels.NODE_GROUP: group.name}
    server = Server(
        "Server", f"id-of-{name}", name, own, group.pool.size, 40, "", manager=manager_of(own, stored=False)
    )
    return server, Node(
        name, False, True, version or Version.of(region.k3s_version), group.pool.labels, server.id
    )


class World:
    def __init__(self, data=None, **options):
        self.resources, self.sizes = [Zone("Zone", "6", "example.org", {}, "primary")], dict(catalog.SIZES)
        self.nodes, self.volumes, self.pruning = {}, (), frozenset()
        self.addons, self.balanced, self.more = frozenset(), (), {}
        if data:
            self.up(data, **options)

    def deployed(self, plan):
        owner = plan.config.owner or plan.source.stack
        part_of = plan.sovereign_source.stack if plan.part else owner
        return ObservedProject(owner, part_of, tuple(self.resources), self.sizes)

    def plan(self, data, part=None):
        plan = plan_of(data, part)
        return loading.following(plan, self.deployed(plan).records)

    def review(self, data, part=None, rebuild=(), **options):
        """With what each cluster that a run would look at says of itself."""
        plan = self.plan(data, part)
        judge = partial(review, plan, self.deployed(plan), tuple(rebuild), **options)
        observed = {
            rollout.region.name: replace(rollout.observed, cluster=cluster)
            for rollout in judge().rollouts
            if (cluster := self.observed(rollout.region.name)).nodes
            and not (rollout.halted or rollout.restoring)
        }
        return judge() if judge().refusals else judge(observed=observed)

    def observed(self, region):
        nodes = {
            name: node
            for name, node in self.nodes.items()
            if node.labels.get(labels.REGION, "fsn1") == region
        }
        return ObservedCluster(
            "uid", nodes, self.volumes, self.addons, self.pruning, self.balanced, **self.more
        )

    def refusals(self, data, part=None, rebuild=()):
        plan_of(data, part)
        try:
            return list(self.review(data, part, rebuild).refusals)
        except ConfigError as error:  # The file suits a new cluster, and not the running one.
            return list(error.problems)

    def advisories(self, data, part=None, rebuild=(), **options):
        verdict = self.review(data, part, rebuild, **options)
        assert not verdict.refusals
        return list(verdict.advisories)

    def up(self, data, part=None, rebuild=(), *, founded=True, refused=()):
        """Without `founded`, it fails before any API answers. Hetzner refuses servers whose names end so."""
        assert not self.refusals(data, part, rebuild)
        plan = self.plan(data, part)
        deployed = self.deployed(plan)
        own = labels.of_sovereign(plan.config.fqdn, deployed.owner)
        made = [] if part else [Resource("Firewall", "1", names.firewall(plan.config), own)]
        for each in gateway.rollouts(plan, deployed):
            name, marks = each.plan.name, own | {labels.ROLE: "gateway"}
            protected, place = plan.config.deletion_protection, {"location": each.location}
            made.append(Resource("PrimaryIp", "4", name, marks, protected=protected, **place))
            marks = marks | {labels.SETTINGS: digest(plan.config)}
            made.append(Server("Server", "5", name, marks, each.size, 40, "127.0.0.3", **place))
        for rollout in review(plan, deployed, tuple(rebuild)).rollouts:
            made += self._region(rollout, deployed, founded, tuple(refused))
        self.resources = [r for r in self.resources if r.labels.get(labels.OWNER) != deployed.owner] + made
        self.nodes = {name: node for name, node in self.nodes.items() if name in self.servers}
        return self

    def _region(self, rollout, deployed, founded, refused):
        region = rollout.region
        common = labels.of_region(region, deployed.owner, deployed.part_of)
        for balancer in region.balancers:
            own = common | ({labels.ROLE: balancer.role} if balancer.role else {})
            yield Resource(
                "LoadBalancer", "2", balancer.name, own, protected=region.sovereign.deletion_protection
            )
        if founded:
            facts = {labels.CLUSTER: "uid", **history.facts(rollout, region.k3s_version)}
            yield Resource("PlacementGroup", "3", names.founding_record(region.prefix), common | facts)
        for server in (server for server in region.servers if not server.name.endswith(refused)):
            was = None if server in rollout.created else rollout.existing[server.name]
            control = server.role == "control-plane"
            own = marks.of_server(rollout, server, (Keep if was else Build)([server.name]))
            yield Server(
                "Server",
                f"id-of-{server.name}",
                server.name,
                common | own,
                size=server.size,
                disk=was.disk if was else catalog.SIZES[server.size].disk,
                public_ip="127.0.0.2" if server.pool.public_address else "",
                location=server.location,
                protected=region.sovereign.deletion_protection,
            )
            if founded:
                version = Version.of(region.k3s_version)
                self.nodes[server.name] = Node(
                    server.name, control, True, version, server.pool.labels, f"id-of-{server.name}"
                )

    @property
    def servers(self):
        return {resource.node: resource for resource in self.resources if isinstance(resource, Server)}

    def scale(self, data, *names, group=0):
        """The autoscaler has made these servers, and they have joined."""
        region = plan_of(data).primary
        self.addons |= {"cluster-autoscaler", "cloud-controller"}
        for name in names:
            server, self.nodes[f"{P}-{name}"] = autoscaled(region, region.groups[group], f"{P}-{name}")
            self.resources.append(server)
        return self

    def lose(self, *servers):
        self.resources = [r for r in self.resources if r.name.removeprefix(f"{P}-") not in servers]
        return self

    def unrecord(self, label):
        """As an earlier release left the cluster."""
        self.resources = [
            replace(r, labels={k: v for k, v in r.labels.items() if k != label}) for r in self.resources
        ]
        return self

    def alter(self, server, **fields):
        self.resources = [replace(r, **fields) if r.name == f"{P}-{server}" else r for r in self.resources]
        return self

    def node(self, server, *, version=None, **fields):
        fields |= {"version": Version.of(version)} if version else {}
        self.nodes[f"{P}-{server}"] = replace(self.nodes[f"{P}-{server}"], **fields)
        return self

    def forget(self, server):
        del self.nodes[f"{P}-{server}"]
        return self

    def hold(self, storage_class="local-path", **claims):
        """Each claim with the servers that have a copy."""
        self.volumes += tuple(
            Volume(f"app/{claim}", storage_class, frozenset(f"{P}-{name}" for name in on.split()))
            for claim, on in claims.items()
        )
        return self

    def sell_out(self, *sizes, still_in=()):
        self.sizes |= {name: replace(self.sizes[name], locations=still_in) for name in sizes}
        return self


def built_with(data):
    world = World(data)
    for server in plan_of(data).primary.servers:
        own = server.pool.labels | digests(data)["fsn1"][server.pool.name]
        world.node(server.name.removeprefix(f"{P}-"), labels=own)
    return world


def digests(data):
    region = plan_of(data).primary
    inputs = replace(stand_in(region), reveal=lambda secret: secret.open())
    return {"fsn1": {pool.name: topics.digests(region, inputs, pool) for pool in region.pools}}

"""Checks on regions, pools and servers: what Hetzner or Kubernetes would reject halfway through."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from sovereign.config import SovereignConfig
from sovereign.config.regions import MAX_REGIONS, MAX_SERVERS_PER_ZONE, ClusterSettings, ControlPlaneSize
from sovereign.config.types import camel
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.plan import defaults, labels, names, resources
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan, PoolPlan, RegionPlan

MAX_HOST_NAME = 63
MAX_PLACEMENT_GROUPS = 50
MAX_SUBNETS = 50
RESERVED_LABEL = re.compile(
    rf"({labels.OURS}|(beta\.)?kubernetes\.io/).*|node-role\.kubernetes\.io/(control-plane|etcd|master)"
)
_RESERVED_TAINT = re.compile(
    r"node\.(cloudprovider\.|cilium\.io/)|node\.kubernetes\.io/"
    r"(not-ready|unreachable|unschedulable|network-unavailable|out-of-service|(memory|disk|pid)-pressure)[=:]"
)


def problems(plan: Plan) -> Iterator[Problem]:
    yield from _stacks_and_retired(plan)
    yield from _host_names(plan)
    for region in plan.regions:
        yield from _pools(region)
    for region in plan.built:
        if not region.choices.schedulable and not defaults.has_untainted_worker(region.config):
            yield nowhere_to_run(region)
    yield from _limits(resources.of_sovereign(plan))


def _limits(planned: list[resources.PlannedResource]) -> Iterator[Problem]:
    for zone, count in Counter(each.zone for each in planned if each.kind == "Server").items():
        if count > MAX_SERVERS_PER_ZONE:
            cause = f"{zone} would have {count} servers, and a Hetzner network holds {MAX_SERVERS_PER_ZONE}."
            yield DependentProblem(("regions",), cause, "Use fewer, larger servers")
    for zone, count in Counter(each.zone for each in planned if each.kind == "NetworkSubnet").items():
        if count > MAX_SUBNETS:
            cause = f"{zone} would have {count} subnets, and a Hetzner network holds {MAX_SUBNETS}."
            yield Problem(("regions",), cause, "Use fewer regions")
    groups = sum(each.kind == "PlacementGroup" for each in planned)
    if groups > MAX_PLACEMENT_GROUPS:
        cause = (
            f"needs {groups} placement groups (one per region, and one per ten servers of a pool); "
            f"a Hetzner project holds {MAX_PLACEMENT_GROUPS}."
        )
        yield Problem(("regions",), cause, "Use fewer pools")


def nowhere_to_run(region: RegionPlan) -> Problem:
    cause = (
        f"pods would have nowhere to run in {region.name}. Its control plane takes none, "
        "and it has no pool with a count and without taints."
    )
    fix = "Keep such a worker, or let pods run on the control plane"
    return DependentProblem(region.schedulable_path, cause, fix, (Edit(region.schedulable_path, True),))


def twins(plan: Plan) -> Iterator[Problem]:
    """Report regions that share a name or a slot. The values derived from those would clash too."""
    free = iter(sorted(set(range(MAX_REGIONS)) - {region.slot for region in plan.regions}))
    taken = {region.name for region in plan.regions}
    for index, region in enumerate(plan.regions):
        earlier = plan.regions[:index]
        if other := next((other for other in earlier if other.name == region.name), None):
            name = next(n for i in itertools.count(2) if (n := f"{region.location}-{i}") not in taken)
            taken.add(name)
            cause, edit = f"another region is named {region.name}.", Edit((*region.path, "name"), name)
            yield DependentProblem(region.path, cause, "Name this one", (edit,))
        if other := next((other for other in earlier if other.slot == region.slot), None):
            cause, edit = f"{other.name} has slot {region.slot}.", Edit((*region.path, "slot"), next(free))
            yield DependentProblem(region.path, cause, "Take a free one", (edit,))


def _stacks_and_retired(plan: Plan) -> Iterator[Problem]:
    stacks = {names.short(plan.source.stack)} if plan.source.stack and not plan.part else set()
    for region in plan.regions:
        if stack := region.config.stack:
            if names.short(stack) in stacks:
                yield Problem((*region.path, "stack"), f"{stack} is taken.", "Give each region its own stack")
            stacks.add(names.short(stack))
    # Last first, since removing an entry renumbers those after it.
    for index, name in reversed(list(enumerate(plan.config.retire))):
        if any(region.name == name for region in plan.regions):
            path, cause = ("retire", index), f"{name} is still in sovereign:regions."
            yield DependentProblem(path, cause, "Remove it there, or here", (Edit(path),))


def _host_names(plan: Plan) -> Iterator[Problem]:
    hosts: dict[str, tuple[RegionPlan, PoolPlan]] = {}
    for region in plan.regions:
        longest = max((server.name for server in region.servers), key=len)
        if len(longest) > MAX_HOST_NAME:
            cause = f"the host name {longest} has {len(longest)} characters; {MAX_HOST_NAME} fit."
            yield DependentProblem(
                region.path, cause, "Set a short namePrefix, or shorten the region's name or the pool's"
            )
        # An empty pool still claims its first name.
        claims = [(f"{region.prefix}-{pool.name}1", pool) for pool in region.pools]
        for name, pool in [*claims, *((server.name, server.pool) for server in region.servers)]:
            home, other = hosts.setdefault(name, (region, pool))
            if other is not pool:
                cause = f"its servers' names would clash with those of the pool {other.name} in {home.name}."
                kind = Problem if home is region else DependentProblem
                yield kind(pool.path, cause, "Rename the pool")


def _pools(region: RegionPlan) -> Iterator[Problem]:
    config = region.config
    given = {
        (*region.cluster_path, "pools", name, "labels"): pool.labels for name, pool in config.pools.items()
    }
    given[*region.cluster_path, "workers", "labels"] = config.workers.labels if config.workers else {}
    given[*region.path, "nodeLabels"] = config.node_labels
    for pool in region.pools[1:]:
        effects = [re.sub(r"=.*:", ":", taint) for taint in pool.taints]
        if len(set(effects)) < len(effects):
            yield Problem((*pool.path, "taints"), "repeats a key with the same effect.", "Keep one")
        for index, taint in enumerate(pool.taints):
            if _RESERVED_TAINT.match(taint):
                yield Problem((*pool.path, "taints", index), "is set by the cluster itself.", "Remove it")
    for path, own in given.items():
        for key in filter(RESERVED_LABEL.fullmatch, own):
            yield Problem((*path, key), "is set by the cluster itself.", "Remove it", (Edit((*path, key)),))


def left_to_their_stacks(written: SovereignConfig) -> Iterator[Problem]:
    """Report the settings that belong in a region's own stack file.

    This takes the config before its profile is expanded, because a profile may add variables to any region.
    """
    for index, region in enumerate(written.regions):
        given = region.model_fields_set & ClusterSettings.model_fields.keys()
        paths: list[KeyPath] = [(camel(name),) for name in sorted(given)]
        sizes = (
            name
            for name in ControlPlaneSize.model_fields
            if getattr(region.control_plane, name) not in (None, ())
        )
        paths += [("controlPlane", camel(name)) for name in sizes]
        for path in paths if region.stack else ():
            fix = f"Move it to that stack's file, as sovereign:{'.'.join(map(str, path))}"
            yield Problem(("regions", index, *path), f"belongs to the stack {region.stack}.", fix)


def advisories(plan: Plan) -> Iterator[Problem]:
    if plan.config.ssh_allowed_cidrs and not plan.config.ssh_public_keys:
        cause = "opens SSH, but sshd takes keys only and there is none."
        yield Problem(("sshAllowedCidrs",), cause, "Add one to sovereign:sshPublicKeys")

"""The node groups of autoscaled pools, and the checks on them and on Hetzner's cloud controller."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from sovereign import pins
from sovereign.errors import Edit, Problem
from sovereign.plan import labels
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import NodeGroup, Plan, PoolPlan, RegionPlan, Version

# Before this minor release the autoscaler cannot label its servers, so no load balancer would select them.
FIRST_MINOR = 36


def groups(prefix: str, pool: PoolPlan) -> Iterator[NodeGroup]:
    """One for each location and size. The locations share the pool's bounds as they would its servers."""
    if not pool.autoscale:
        return
    least, most = (
        Counter(pool.locations[n % len(pool.locations)] for n in range(count))
        for count in (pool.autoscale.min, pool.autoscale.max)
    )
    for location in most:
        for rank, size in enumerate(pool.sizes):
            # A group is its name throughout the Hetzner project, and the name has room for 46 characters.
            digest = labels.digest(prefix, pool.name, location, size, pool.public_address)[:8]
            name = f"{prefix[:20].rstrip('-')}-{pool.name[:15].rstrip('-')}-{digest}"
            marks = {**labels.topology(location, size), **pool.labels, labels.NODE_GROUP: name}
            own = replace(pool, size=size, fallback_sizes=(), locations=(location,), labels=marks)
            yield NodeGroup(name, own, 0 if rank else least[location], most[location], rank)


def problems(plan: Plan) -> Iterator[Problem]:
    for region in plan.built:
        for pool in region.autoscaled:
            yield from _pool(plan, region, pool)
        if region.autoscaled and region.release.minor < FIRST_MINOR:
            cause = f"is too old for an autoscaled pool, which needs k3s 1.{FIRST_MINOR} or later."
            fix = "Upgrade it one minor release at a time, and then add the pool"
            yield DependentProblem(region.version_path, cause, fix)
        if len({pool.public_address for pool in region.autoscaled}) > 1:
            cause = "the autoscaler gives public addresses to all of a cluster's new servers, or to none."
            path = (*region.autoscaled[-1].path, "publicAddress")
            yield Problem(path, cause, "Give every autoscaled pool of the region the same value")


def _pool(plan: Plan, region: RegionPlan, pool: PoolPlan) -> Iterator[Problem]:
    assert pool.autoscale
    path = (*pool.path, "autoscale")
    if "count" in region.written(pool).model_fields_set:
        count = (*pool.path, "count")
        yield Problem(count, "cannot go with autoscale.", "Keep one", (Edit(count),))
    if pool.autoscale.min > pool.autoscale.max:
        edit = Edit((*path, "max"), pool.autoscale.min)
        yield DependentProblem(edit.path, "is below min.", "Raise it", (edit,))
    if plan.node_address == "public":
        cause = "nodes meet at their public addresses here, and the firewall cannot admit future servers."
        yield DependentProblem(path, cause, "Give the pool a count, or keep all regions in one zone")
    if "cloud_controller" in plan.config.model_fields_set and not plan.config.cloud_controller:
        cause = "is needed for an autoscaled pool, to delete the Nodes of the servers that have left."
        yield Problem(("cloudController",), cause, "Turn it on", (Edit(("cloudController",), True),))
    for key in (key for key in pool.labels if not labels.kubelet_may_set(key)):
        cause = f"a node cannot give itself the label {key}, so the autoscaler's new nodes would lack it."
        yield Problem(path, cause, "Use a label outside kubernetes.io and k8s.io")


def advisories(plan: Plan) -> Iterator[Problem]:
    for region in (region for region in plan.built if region.autoscaled):
        yield from _passing_max(region)
        if region.release.minor > Version.of(pins.AUTOSCALER).minor:
            cause = f"is newer than the autoscaler {pins.AUTOSCALER}, which may misjudge where pods fit."
            yield Problem(region.version_path, cause, "Upgrade this package when it has a later one")


def _passing_max(region: RegionPlan) -> Iterator[Problem]:
    """The autoscaler has a limit for each size and one for the cluster, but none for a pool."""
    for pool in region.autoscaled:
        assert pool.autoscale
        most = min(pool.autoscale.max * len(pool.sizes), region.capacity - len(region.servers))
        if most > pool.autoscale.max:
            cause = (
                f"each size has the pool's whole max, so it can grow to {most} servers "
                "and take the room of the region's other autoscaled pools."
            )
            fix = "If its max must hold, make each size a pool of its own"
            yield Problem((*pool.path, "fallbackSizes"), cause, fix)

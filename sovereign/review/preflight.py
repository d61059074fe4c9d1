"""Refuses names that are in use, on which Hetzner would fail halfway through."""

from collections.abc import Iterator

from sovereign.errors import Edit, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Resource
from sovereign.plan import Plan, labels, resources


def collisions(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    config = plan.config
    planned = (*resources.of_stack(plan), *resources.shared(plan))
    wanted = {(each.kind, each.name) for each in planned}
    others = [
        r for r in deployed.resources if r.labels.get(labels.OWNER) not in (deployed.owner, deployed.part_of)
    ]
    foreign = [resource for resource in others if (resource.kind, resource.name) in wanted]
    if not foreign:
        yield from _same_domain(plan, others)
        yield from _handed_on(plan, deployed)
        return
    key = "namePrefix" if config.name_prefix else "fqdn"
    listed = ", ".join(sorted({resource.name for resource in foreign}))
    if owner := next((r.labels[labels.OWNER] for r in foreign if labels.OWNER in r.labels), None):
        cause = f"the Hetzner project already has {listed}, made by another stack ({owner})."
        fix = f"Use another {key} or project. Only if this is that stack under a new name"
        yield Problem((key,), cause, fix, (Edit(("owner",), owner),))
    else:
        cause = (
            f"the Hetzner project already has {listed}, made by something else, such as OpenOva's tofu layer."
        )
        yield Problem(
            (key,), cause, f"Running clusters are not adopted: use another Hetzner project or {key}"
        )


def _same_domain(plan: Plan, others: list[Resource]) -> Iterator[Problem]:
    """Load balancers select servers by the fqdn, so two name prefixes do not keep two Sovereigns apart."""
    for found in others:
        owner = found.labels.get(labels.OWNER)
        if found.kind == "Firewall" and owner and found.labels.get(labels.FQDN) == plan.config.fqdn:
            cause = f"another stack ({owner}) has built a Sovereign for this domain in the Hetzner project."
            yield Problem(("fqdn",), cause, "Use another fqdn or project")


def _handed_on(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    """Refuse a server name that would pass from one pool or region to another.

    For example, the eleventh server of a pool `db` has the same name as the first of a pool `db1`.
    """
    homes = {
        server.node: (name, server.labels.get(labels.POOL))
        for name, cluster in deployed.clusters.items()
        for server in cluster.servers
    }
    for region in plan.built:
        for server in region.servers:
            home, pool = homes.get(server.name, (region.name, server.pool.name))
            if (home, pool) != (region.name, server.pool.name):
                cause = f"its servers' names are in use by the pool {pool} in {home}."
                yield Problem(server.pool.path, cause, "Choose another name, or add it once those are gone")

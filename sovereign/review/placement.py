"""Chooses each server's size from Hetzner's stock, and refuses edits that would move a server."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sovereign.errors import Edit, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Resource, Server
from sovereign.plan import Plan, RegionPlan, ServerPlan, catalog, labels, placement
from sovereign.review.rollout import Rollout
from sovereign.review.servers import protected


def sized(rollout: Rollout, deployed: ObservedProject) -> Rollout:
    """A server that has one of its pool's sizes keeps it. Any other takes the first that is in stock."""

    def size(server: ServerPlan) -> str:
        was = None if server.name in rollout.created_names else rollout.existing[server.name]
        sizes = server.pool.sizes
        if was and was.size in sizes:
            return was.size
        stocked = deployed.in_stock(sizes, server.location)
        fitting = [name for name in stocked if not (was and deployed.misfit(was, name))]
        return (*fitting, *stocked, *sizes)[0]

    servers = tuple(replace(server, size=size(server)) for server in rollout.region.servers)
    return replace(rollout, region=replace(rollout.region, servers=servers))


def advisories(rollout: Rollout) -> Iterator[Problem]:
    for server in (*rollout.created, *rollout.resized):
        if server.size != server.pool.size:
            cause = f"{server.name} gets {server.size}, since it cannot have {server.pool.size} now."
            yield Problem((*server.pool.path, "fallbackSizes"), cause)


def sold_out(rollout: Rollout, deployed: ObservedProject) -> Iterator[Problem]:
    """Only new and resized servers are checked, so a withdrawn size never blocks a server that stays."""
    needed = () if rollout.halted else (*rollout.created, *rollout.resized)
    for server in {(server.pool.name, server.location): server for server in needed}.values():
        pool, location = server.pool, server.location
        if deployed.in_stock(pool.sizes, location):
            continue
        cause = f"Hetzner has no {' or '.join(pool.sizes)} available in {location}."
        # As a fallback, the other size leaves the running servers as they are.
        kept = [
            s.name for s in rollout.region.servers if s.pool is pool and s.name not in rollout.created_names
        ]
        resized = [rollout.existing[name] for name in kept if rollout.existing[name].size not in pool.sizes]
        as_fallback = bool(kept or pool.fallback_sizes)
        fitting = {
            name: size
            for name, size in deployed.sizes.items()
            if not any(deployed.misfit(each, name) for each in resized)
            if size.arch == catalog.arch(pool.size) or not as_fallback
        }
        like = {pool.size: deployed.sizes[pool.size]} if pool.size in deployed.sizes else {}
        other = catalog.nearest(pool.size, location, fitting | like, control_plane=pool.role != "worker")
        path = (*pool.path, "size")
        where = (*pool.path, "fallbackSizes", len(pool.fallback_sizes)) if as_fallback else path
        if other:
            yield Problem(
                path, cause, "Wait for stock, or take the nearest available size", (Edit(where, other),)
            )
        else:
            yield Problem(path, cause, "No other size there would do, so wait for stock")


def moves(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    """The Sovereign's stack also checks the control planes of other stacks, since it owns their addresses."""
    for region in plan.built if plan.part else plan.regions:
        if cluster := deployed.clusters.get(region.name):
            yield from _moves(region, cluster.by_node)
    for server, address in moved_addresses(plan, deployed):
        if address.protected:
            yield protected(f"{server.name}'s address cannot move to {server.location}")


def moved_addresses(plan: Plan, deployed: ObservedProject) -> Iterator[tuple[ServerPlan, Resource]]:
    """Each control-plane server that is gone and comes back elsewhere, with the address that it gives up."""
    running = {each.name for each in deployed.regional if isinstance(each, Server)}
    for server in (server for region in plan.regions for server in region.control_plane):
        address = deployed.own("PrimaryIp", server.name)
        if address and server.name not in running and address.location not in ("", server.location):
            yield server, address


def _moves(region: RegionPlan, found: Mapping[str, Server]) -> Iterator[Problem]:
    for pool in region.pools:
        planned = [server for server in region.servers if server.pool is pool]
        pairs = [(server, found[server.name]) for server in planned if server.name in found]
        if moved := [(server, was) for server, was in pairs if was.location not in ("", server.location)]:
            (server, was), path = moved[0], placement.locations_path(region, pool)
            cause = f"{server.name} would move from {was.location} to {server.location}, which it cannot do."
            now = [(s.name in found and found[s.name].location) or s.location for s in planned]
            edits = [Edit(path)] * ("locations" in region.written(pool).model_fields_set)
            edits += [Edit((*path, i), each) for i, each in enumerate(now) if set(now) != {region.location}]
            other = "Add a pool there and remove this one" if pool.role == "worker" else "Only new ones can"
            yield Problem(path, cause, f"{other}, or keep each server where it is", tuple(edits))
        if changed := [s.name for s, was in pairs if (labels.PRIVATE in was.labels) == pool.public_address]:
            cause = f"{changed[0]} would {'get a' if pool.public_address else 'lose its'} public address."
            edit = Edit((*pool.path, "publicAddress"), False if pool.public_address else None)
            yield Problem(edit.path, cause, "Add a new pool and remove this one, or keep it", (edit,))

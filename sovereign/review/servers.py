"""Checks that the cluster, its data and each server's disk survive a rollout."""

from collections.abc import Iterable, Iterator, Sequence

from sovereign.errors import Edit, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Resource, Server
from sovereign.plan import Plan, RegionPlan, catalog, labels
from sovereign.review.rollout import Rollout


def refusals(
    plan: Plan, deployed: ObservedProject, rollouts: Sequence[Rollout], replace: Sequence[str]
) -> Iterator[Problem]:
    known = {server.name for rollout in rollouts for server in rollout.region.servers}
    for name in (name for name in replace if name not in known):
        yield Problem((), f"this stack has no node {name} to replace.", "Use a name from `sovereign plan`")
    for rollout in rollouts:
        yield from _quorum(rollout)
        yield from _restore(rollout)
        yield from _protection(rollout, deployed)
    yield from _unseen_volumes(plan, rollouts)
    yield from _disks(plan, deployed, rollouts)
    for region in () if plan.part else (region for region in plan.regions if region.config.stack):
        yield from _shrunk_elsewhere(region, deployed)
    # A halted region normally fails the run at once. It fails the run only at the end if another region can
    # be updated, or if deletion protection must be removed before a restore.
    any_protected = any(server.protected for rollout in rollouts for server in rollout.existing.values())
    if all(rollout.halted for rollout in rollouts) and (plan.config.is_protected or not any_protected):
        yield from (rollout.halted for rollout in rollouts if rollout.halted)


def _keep_all(region: RegionPlan, servers: Iterable[Server], members: int = 0) -> tuple[Edit]:
    """Return an edit to an odd control-plane count that keeps all these servers, even if some are missing."""
    numbers = (int(server.node[-1]) for server in servers)
    return (Edit((*region.path, "controlPlane", "count"), max(members, *numbers) | 1),)


def _quorum(rollout: Rollout) -> Iterator[Problem]:
    region, members = rollout.region, rollout.members
    path, count = (*region.path, "controlPlane", "count"), len(region.control_plane)
    if rollout.halted or rollout.restoring:
        return
    staying = sum(server.name in rollout.existing for server in region.control_plane)
    if not rollout.record and staying < len(rollout.control_plane):
        cause = f"{region.name}'s API has not answered yet, so no server can be taken out of etcd."
        yield Problem(path, cause, "Keep them", _keep_all(region, rollout.control_plane))
    elif count < members and staying <= members // 2:
        cause = f"going from {members} control-plane servers to {count} would lose etcd's majority."
        yield Problem(path, cause, "Keep them", _keep_all(region, rollout.control_plane, members))
    for name in _indispensable(rollout) if rollout.record or rollout.observed.cluster else ():
        cause = f"replacing {name} would leave {region.name} without an etcd majority, or its data."
        if not rollout.record:
            # The cluster answers, so it was initialised. The update that built it failed before recording
            # that.
            yield Problem((), cause, "Run `pulumi up` without it")
        elif count == 1:
            fix = "Restore a snapshot instead, or first grow the control plane and run `pulumi up`"
            yield Problem(path, cause, fix, (Edit(path, 3),))
        else:
            yield Problem(path, cause, "First run `pulumi up`, which builds the missing servers")


def _indispensable(rollout: Rollout) -> list[str]:
    """Return the servers that the operator wants rebuilt, but that etcd needs to keep its majority."""
    present = rollout.control_plane
    tight = len(present) - 1 <= rollout.members // 2
    named = (server.node for server in present if server.node in rollout.requested)
    return [name for name in named if tight and not rollout.out_of_etcd(name)]


def _shrunk_elsewhere(region: RegionPlan, deployed: ObservedProject) -> Iterator[Problem]:
    """Refuse to shrink a control plane that another stack still runs.

    The Sovereign's stack would delete the addresses of servers that the other stack must drain first.
    """
    cluster = deployed.clusters.get(region.name)
    running = [server for server in cluster.servers if server.is_control_plane] if cluster else []
    if unplanned := sorted({s.node for s in running} - set(region.control_plane_names)):
        cause = f"the stack {region.config.stack} runs {', '.join(unplanned)} at this stack's addresses."
        yield Problem((*region.path, "controlPlane", "count"), cause, "Keep them", _keep_all(region, running))


def _deleted(rollout: Rollout) -> list[Server]:
    rebuilt = (server for name, server in rollout.existing.items() if name in rollout.created_names)
    return [*rebuilt, *rollout.leaving, *rollout.dropped]


def _restore(rollout: Rollout) -> Iterator[Problem]:
    region = rollout.region
    path = (*region.cluster_path, "restore")
    if region.config.restore and not rollout.record:
        cause = f"{region.name} is new to this stack, so the stack lacks the token for its snapshot."
        yield Problem(path, cause, "Remove it", (Edit(path),))
    running = sorted(
        server.name for server in _deleted(rollout) if server.running and server.is_control_plane
    )
    if rollout.restoring and running:
        cause = f"a restore replaces the control plane, and {', '.join(running)} still runs."
        fix = "Power those servers off in the Hetzner console, or cancel the restore"
        yield Problem(path, cause, fix, (Edit(path),))


def _unseen_volumes(plan: Plan, rollouts: Sequence[Rollout]) -> Iterator[Problem]:
    """Refuse to delete servers during a restore. Their volumes cannot be checked while the API is down."""
    accepted = plan.config.discard_volumes_on
    deleted = [server for rollout in rollouts if rollout.restoring for server in _deleted(rollout)]
    if names := sorted({server.node for server in deleted} - set(accepted)):
        cause = (
            f"{', '.join(names)} would be deleted during a restore, with no drain and no check of volumes. "
            "A snapshot does not hold the data of local-path or Longhorn volumes."
        )
        edits = tuple(Edit(("discardVolumesOn", i), name) for i, name in enumerate(names, len(accepted)))
        fix = "Keep the workers until the restore is done, and copy what you need from the other disks"
        yield Problem(("discardVolumesOn",), cause, f"{fix}. If you accept losing what they hold", edits)


def _disks(plan: Plan, deployed: ObservedProject, rollouts: Sequence[Rollout]) -> Iterator[Problem]:
    unfit = [
        (rollout, server, cause)
        for rollout in rollouts
        for server in rollout.resized
        if (cause := deployed.misfit(rollout.existing[server.name], server.size))
    ]
    lone = {r.region.control_plane[0].name for r in rollouts if r.members == 1 and r.record}
    # One command names all the servers, because a run that rebuilds only some is refused for the rest.
    stack = ["--stack", plan.source.stack] if plan.source.stack else []
    command = " ".join(["sovereign replace", *stack, *(s.name for _, s, _ in unfit if s.name not in lone)])
    for rollout, server, cause in unfit:
        path, was = (*server.pool.path, "size"), rollout.existing[server.name].size
        peers = [rollout.existing.get(s.name) for s in rollout.region.servers if s.pool is server.pool]
        if any(peer and deployed.misfit(peer, was) for peer in peers):
            yield Problem(path, cause, f"Rebuild the rest of them with `{command}`")
        else:
            fix = (
                "Keep the size" if server.name in lone else f"Rebuild them with `{command}`, or keep the size"
            )
            mixed = any(catalog.arch(size) != catalog.arch(was) for size in server.pool.fallback_sizes)
            edits = (Edit(path, was), *[Edit((*server.pool.path, "fallbackSizes"))] * mixed)
            yield Problem(path, cause, fix, edits)


def _dropped_balancers(region: RegionPlan, deployed: ObservedProject) -> Iterator[Resource]:
    kept = {balancer.role for balancer in region.balancers}
    for found in deployed.regional:
        here = found.kind == "LoadBalancer" and found.labels[labels.REGION] == region.name
        if here and found.labels.get(labels.ROLE) not in kept:
            yield found


def _protection(rollout: Rollout, deployed: ObservedProject) -> Iterator[Problem]:
    deleted = (*_deleted(rollout), *_dropped_balancers(rollout.region, deployed))
    if names := sorted(resource.name for resource in deleted if resource.protected):
        workers = all(each.labels.get(labels.ROLE) == "worker" for each in deleted if each.protected)
        yield protected(f"{', '.join(names)} would be deleted", "off or exceptWorkers" if workers else "off")


def protected(change: str, setting: str = "off") -> Problem:
    """Refuses a change that would delete a protected resource. `setting` is the least that would allow it."""
    fix = f"Undo that change, run `pulumi up` with deletionProtection {setting}, then make it again"
    return Problem(("deletionProtection",), f"{change}, and is protected.", fix)


def advisories(rollout: Rollout, deployed: ObservedProject) -> Iterator[Problem]:
    region = rollout.region
    if rollout.restoring and region.config.restore:
        cause = f"this run rebuilds {region.name}'s control plane from {region.config.restore.snapshot}."
        yield Problem((*region.cluster_path, "restore"), cause)
    if unmanaged := [server.name for server in rollout.unmanaged]:
        cause = f"{', '.join(unmanaged)} has {region.name}'s labels, but this stack did not make it."
        yield Problem((), cause, "It is left alone. Delete it in the Hetzner console, or take the labels off")
    built = {server.name for server in rollout.created}
    if loose := [name for name, each in rollout.existing.items() if not (each.is_spread or name in built)]:
        cause = f"No placement group holds {', '.join(loose)}, so two servers of a pool may share a host."
        yield Problem((), cause, f"A server that runs cannot join one. Run `sovereign replace {loose[0]}`")
    for found in _dropped_balancers(region, deployed):
        key = "apiEndpoint" if labels.ROLE in found.labels else "ingress"
        yield Problem((key,), f"this run deletes {found.name}, and its address does not come back.")


def unused_acknowledgements(plan: Plan, rollouts: Sequence[Rollout]) -> Iterator[Problem]:
    """Report `forceRemove` and `discardVolumesOn` settings that this run does not use.

    If they stayed, they would apply to whichever server has that name in a later run.
    """
    touched = {s.name for r in rollouts for s in (*r.created, *r.resized) if s.name in r.existing}
    touched |= {server.node for rollout in rollouts for server in (*rollout.leaving, *rollout.dropped)}
    config = plan.config
    for key, names in (("forceRemove", config.force_remove), ("discardVolumesOn", config.discard_volumes_on)):
        if names and touched.isdisjoint(names):
            cause = f"this run does not remove {', '.join(names)}, and a later one would do so unchecked."
            yield Problem((key,), cause, "Take it out", (Edit((key,)),))

"""Refuses changes to the identity of a region that has a server, and checks the removal of a region."""

from collections.abc import Iterator, Mapping

from sovereign.config.regions import MAX_REGIONS
from sovereign.config.tree import dump
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.observed.project import ObservedProject
from sovereign.observed.region import ObservedRegion
from sovereign.plan import Plan, RegionPlan, labels, mesh, names
from sovereign.review import placement

JOIN = "restart-all-pods"


def refusals(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    planned = {region.name: region for region in plan.regions}
    changes: list[Problem] = []
    retire = len(plan.config.retire)
    for name, cluster in deployed.clusters.items():
        ours = deployed.owns(cluster)
        if plan.part and ours and cluster.labels.get(labels.PART_OF) != deployed.part_of:
            cause = f"this stack built {name} for another Sovereign, and its servers would be deleted."
            yield Problem(("partOf",), cause, "Name that Sovereign's stack again, or destroy this one")
        elif plan.part and name != plan.part:
            if ours:
                cause = f"this stack built the region {name}, whose servers would be deleted."
                edit = Edit(("region",), name)
                yield Problem(("region",), cause, "Keep it, or destroy this stack", (edit,))
        elif region := planned.get(name):
            changes += _changes(plan, deployed, region, cluster.labels)
            if ours != (region in plan.built):
                yield _moved(plan, region, cluster, ours=ours)
        elif problem := _dropped(plan, deployed, name, cluster, Edit(("retire", retire), name)):
            retire += problem.path == ("regions",)
            yield problem
    for name, was in deployed.remains.items():
        yield from _half_made(plan, deployed, name, was)
    # A region inherits a Sovereign's setting unless it has its own. Restoring that one setting also fixes
    # those regions, so they need no error of their own.
    whole = {problem.path[0] for problem in changes if len(problem.path) == 1}
    derived = {(*r.path, key) for r in plan.regions for key in whole if dump(r.config).get(key) in (None, "")}
    yield from dict.fromkeys(problem for problem in changes if problem.path not in derived)


def _new_region_in_slot(plan: Plan, deployed: ObservedProject, slot: int) -> RegionPlan | None:
    """Return the region in that slot if it has no resources yet."""
    known = deployed.clusters.keys() | deployed.remains.keys()
    return next((r for r in plan.regions if r.slot == slot and r.name not in known), None)


def _step_aside(plan: Plan, deployed: ObservedProject, region: RegionPlan) -> Edit:
    """Return an edit that moves a new region to a free slot.

    Each new region gets a different slot. Slot 0 is never offered, because it would make the region the
    primary.
    """
    held = {int(resource.labels[labels.SLOT]) for resource in deployed.regional}
    new = {other.slot for other in plan.regions if _new_region_in_slot(plan, deployed, other.slot)}
    free = sorted(set(range(1, MAX_REGIONS * 2)) - held - new)
    waiting = [newcomer for slot in sorted(held) if (newcomer := _new_region_in_slot(plan, deployed, slot))]
    return Edit((*region.path, "slot"), free[waiting.index(region)])


def _slot(plan: Plan, deployed: ObservedProject, region: RegionPlan, slot: int) -> Problem:
    path = (*region.path, "slot")
    cause = (
        f"{region.name}'s slot would change from {slot} to {region.slot}, "
        "and with it its addresses and mesh id."
    )
    newcomer = _new_region_in_slot(plan, deployed, slot)
    edits = (Edit(path, slot), *([_step_aside(plan, deployed, newcomer)] if newcomer else []))
    return Problem(path, cause, "Keep it as it is", edits)


def _half_made(plan: Plan, deployed: ObservedProject, name: str, was: Mapping[str, str]) -> Iterator[Problem]:
    """Check a region for which a failed update made resources but no server.

    Pulumi creates before it deletes, so a region that replaces this one would find its names or addresses in
    use.
    """
    slot = int(was[labels.SLOT])
    if region := next((region for region in plan.regions if region.name == name), None):
        if region.slot != slot:
            yield _slot(plan, deployed, region, slot)
    elif newcomer := _new_region_in_slot(plan, deployed, slot):
        cause = (
            f"{newcomer.name} needs names and addresses that {name} still holds, from an update that failed."
        )
        if slot:
            yield Problem(newcomer.path, cause, "Take a free slot", (_step_aside(plan, deployed, newcomer),))
        else:
            fix = "Keep the name" if deployed.clusters else "Run `pulumi destroy` first, or keep the name"
            yield Problem(newcomer.path, cause, fix, (Edit((*newcomer.path, "name"), name),))


def joining(region: RegionPlan, was: Mapping[str, str]) -> bool:
    """Whether a cluster outside any mesh is being given an id, or its first name."""
    named = bool(region.mesh_name) and not was.get(labels.MESH_NAME)
    return was.get(labels.MESH_ID) == "0" and (region.meshed or named)


def _changes(
    plan: Plan, deployed: ObservedProject, region: RegionPlan, was: Mapping[str, str]
) -> Iterator[Problem]:
    now = labels.identity(region)
    changed = {label for label in now if was.get(label, now[label]) != now[label]}

    def refuse(label: str, path: KeyPath, what: str, harm: str) -> Problem:
        old, new = (values[label].replace("_", "/") for values in (was, now))
        whose = f"{region.name}'s " if len(path) > 1 else "the "
        cause = f"{whose}{what} would change from {old or 'none'} to {new or 'none'}, {harm}."
        edit = Edit(path, int(old) if label == labels.MESH_ID else old or None)
        return Problem(path, cause, "Keep it as it is", (edit,))

    if labels.FQDN in changed:
        yield refuse(labels.FQDN, ("fqdn",), "fqdn", "which relabels or replaces every server")
        return
    given = was.get(labels.NAME_PREFIX)
    if (old := given or names.default_prefix(plan.config.fqdn)) != plan.prefix:
        cause = f"would change from {old} to {plan.prefix}, which renames and so replaces every server."
        yield Problem(("namePrefix",), cause, "Keep it as it is", (Edit(("namePrefix",), given),))
        return
    if labels.LOCATION in changed:
        yield refuse(labels.LOCATION, (*region.path, "location"), "location", "which replaces its servers")
    if labels.SLOT in changed:
        yield _slot(plan, deployed, region, int(was[labels.SLOT]))
    if changed & {labels.LOCATION, labels.SLOT}:
        return
    if not joining(region, was):
        for label, key in ((labels.MESH_NAME, "Name"), (labels.MESH_ID, "Id")):
            if label in changed:
                path = mesh.setting(region.config, region.slot, region.path, f"clusterMesh{key}")
                yield refuse(label, path, f"mesh {key.lower()}", "which every pod embeds")
    elif plan.config.join_mesh != JOIN:
        cause = "running clusters would take a mesh identity. Afterwards every pod in them must be restarted."
        yield Problem(("joinMesh",), cause, "To go ahead", (Edit(("joinMesh",), JOIN),))
    for label, key in ((labels.POD_CIDR, "podCidr"), (labels.SERVICE_CIDR, "serviceCidr")):
        if label in changed:
            yield refuse(label, (*region.path, key), key, "which k3s cannot do in place")
    if labels.NODE_ADDRESS in changed:
        if was[labels.NODE_ADDRESS] == "private" and plan.meshed and len(plan.zones) > 1:
            cause = "a mesh across zones needs public node addresses, and running nodes cannot change theirs."
            yield Problem(("regions",), cause, "Keep the mesh in one zone, or build a new Sovereign")
        else:
            yield refuse(labels.NODE_ADDRESS, ("nodeAddress",), "node address", "which etcd's members embed")
    if labels.K3S_SHARED in changed and not labels.has_shared_flags(plan.config, was):
        flags = ", ".join(labels.SHARED_FLAGS)
        cause = f"one of {flags} has changed, so a new control-plane server could not join the running ones."
        anew = "" if labels.CLUSTER in was else " or, if no API has answered yet, `pulumi destroy` first"
        yield Problem(("k3s",), cause, f"Put the setting back as it was{anew}")


def _moved(plan: Plan, region: RegionPlan, cluster: ObservedRegion, *, ours: bool) -> Problem:
    if plan.part:
        cause = f"another stack has built {region.name}."
        fix = "Destroy it there first. Only if this is that stack under a new name"
        return Problem(("region",), cause, fix, (Edit(("owner",), cluster.labels[labels.OWNER]),))
    path = (*region.path, "stack")
    if ours:
        cause = f"this stack built {region.name}, and handing it over would delete its servers."
        return Problem(path, cause, "Put its sizes and pools back, and keep it here", (Edit(path),))
    return Problem(path, f"another stack has built {region.name}.", "Name it here again, or destroy it first")


def _dropped(
    plan: Plan, deployed: ObservedProject, name: str, cluster: ObservedRegion, retire: Edit
) -> Problem | None:
    was = cluster.labels
    slot = int(was[labels.SLOT])
    newcomer = _new_region_in_slot(plan, deployed, slot)
    if newcomer and name not in plan.config.retire:
        cause = f"{newcomer.name} stands in the place of the running region {name}, which would be deleted."
        location = was[labels.LOCATION]
        edits = [Edit((*newcomer.path, "location"), location)] if newcomer.location != location else []
        if (newcomer.config.name or location) != name:
            edits.append(Edit((*newcomer.path, "name"), name))
        return Problem(newcomer.path, cause, f"List {name} in sovereign:retire, or keep it", tuple(edits))
    if not deployed.owns(cluster):
        cause = f"the region {name} is gone from the list, and its own stack still has servers."
        return Problem(("retire",), cause, "Run `pulumi destroy` on that stack first")
    if any(server.protected for server in cluster.servers):
        cause = f"the region {name} is gone from the list, and its servers are protected from deletion."
        fix = "Put the region back, run `pulumi up` with deletionProtection off, then retire it"
        return Problem(("retire",), cause, fix)
    if name not in plan.config.retire:
        cause = f"the region {name} is gone from the list, and its servers and data would be deleted."
        return Problem(("regions",), cause, "Put it back. If you do want to delete it", (retire,))
    if newcomer:
        cause = f"slot {slot} is {name}'s until that region has been deleted."
        return Problem(
            (*newcomer.path, "slot"), cause, "Take a free one", (_step_aside(plan, deployed, newcomer),)
        )
    return None


def advisories(plan: Plan, deployed: ObservedProject) -> Iterator[Problem]:
    for region in plan.built:
        cluster = deployed.clusters.get(region.name)
        if cluster and joining(region, cluster.labels) and plan.config.join_mesh == JOIN:
            cause = f"{region.name} takes a mesh identity in this run."
            yield Problem(("joinMesh",), cause, "Once Cilium has rolled out, restart every pod in it")
    for name in plan.config.retire:
        if (cluster := deployed.clusters.get(name)) and not plan.part:
            yield Problem(
                ("retire",), f"this run deletes {name}: {len(cluster.servers)} servers and their data."
            )
    for server, address in placement.moved_addresses(plan, deployed):
        cause = f"{server.name} moves from {address.location} to {server.location}, so it gets a new address."
        yield Problem((), cause, "Afterwards, run `sovereign kubeconfig` and update your allow lists")
    slots = {name: int(cluster.labels[labels.SLOT]) for name, cluster in deployed.clusters.items()}
    former, primary = min(slots, key=slots.__getitem__, default=None), plan.primary
    # A primary that has no server yet may just be the one whose first update failed.
    unbuilt = primary.config.stack or primary.name in deployed.remains
    if (
        former not in (None, primary.name)
        and not plan.part
        and not (unbuilt and primary.slot < slots[former])
    ):
        cause = f"{primary.name} has the lowest slot, so it takes over the primary's outputs from {former}."
        yield Problem(primary.path, cause, "" if plan.config.dns else "Point DNS at the new `dns_records`")

"""Each region's ClusterMesh name and id, and whether nodes use public or private addresses."""

import re
from collections.abc import Iterator

from sovereign.config import RegionConfig, SovereignConfig
from sovereign.config.regions import MAX_MESH_ID, MAX_REGIONS
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.plan.catalog import ZONES
from sovereign.plan.defaults import numbers
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import NodeAddress, Plan, RegionPlan

API_PORTS = range(32379, 32379 + MAX_REGIONS)
MAX_NAME = 32
UNNAMED = "default"
_FIRST_WITH_SHARED_PORT = (1, 19)


def mesh_name(sovereign: SovereignConfig, region: RegionConfig, slot: int) -> str:
    if region.cluster_mesh_name:
        return region.cluster_mesh_name
    if slot == 0 or not sovereign.cluster_mesh_name:
        return sovereign.cluster_mesh_name
    return f"{sovereign.fqdn.split('.')[0]}-{region.site}"


def mesh_id(sovereign: SovereignConfig, region: RegionConfig, slot: int) -> int:
    if region.cluster_mesh_id is not None:
        return region.cluster_mesh_id
    # 0 means "not meshed", so it is never counted up from.
    return sovereign.cluster_mesh_id + slot if sovereign.cluster_mesh_id else 0


def api_port(cilium_version: str, slot: int, *, meshed: bool) -> int:
    # An earlier Cilium sends a connection to a peer's node port to the local Service with the same port.
    own = meshed and numbers(cilium_version) < _FIRST_WITH_SHARED_PORT
    return API_PORTS.start + (slot if own else 0)


def node_address(sovereign: SovereignConfig) -> NodeAddress:
    meshed = sovereign.cluster_mesh_id or any(region.cluster_mesh_id for region in sovereign.regions)
    spans_zones = len({ZONES[region.location] for region in sovereign.regions}) > 1
    return sovereign.node_address or ("public" if meshed and spans_zones else "private")


def setting(region: RegionConfig, slot: int, path: KeyPath, key: str) -> KeyPath:
    """Where to write a region's `clusterMeshName` or `clusterMeshId`."""
    own = region.cluster_mesh_name if key == "clusterMeshName" else region.cluster_mesh_id is not None
    return (key,) if slot == 0 and not own else (*path, key)


def problems(plan: Plan) -> Iterator[Problem]:
    yield from _names(plan)
    yield from _ids(plan)
    if plan.meshed and plan.node_address == "private" and len(plan.zones) > 1:
        yield DependentProblem(
            ("nodeAddress",),
            f"Hetzner's networks do not route between {' and '.join(plan.zones)}, "
            "so the mesh would connect and carry no pod traffic.",
            "Let nodes meet at their public addresses",
            (Edit(("nodeAddress",), "public"),),
        )
    for region in plan.regions:
        if region.config.stack and plan.node_address == "public":
            yield DependentProblem(
                (*region.path, "stack"),
                "with public node addresses one stack must know every server, to admit them in the firewall.",
                "Build the region here, or keep the mesh in one zone",
                (Edit((*region.path, "stack")),),
            )
        if region.slot == 0:
            yield from _primary_overrides(plan.config, region)


def _primary_overrides(config: SovereignConfig, region: RegionPlan) -> Iterator[Problem]:
    for key, given, own in (
        ("clusterMeshName", config.cluster_mesh_name, region.mesh_name),
        ("clusterMeshId", config.cluster_mesh_id, region.mesh_id),
    ):
        if given and given != own:
            cause = f"is {own}, but the primary takes sovereign:{key}, which is {given}."
            path = (*region.path, key)
            yield DependentProblem(path, cause, "Keep one", (Edit(path),))


def _by_slot(plan: Plan) -> list[RegionPlan]:
    """Order the regions so that a clash is reported at the later one. The earlier one may be running."""
    return sorted(plan.regions, key=lambda region: region.slot)


def _names(plan: Plan) -> Iterator[Problem]:
    seen: dict[str, RegionPlan] = {}
    taken = {region.mesh_name for region in plan.regions}
    for region in _by_slot(plan):
        name = region.mesh_name
        if not name and region.meshed:
            if region.slot and any(r.slot == 0 and r.meshed and not r.mesh_name for r in plan.regions):
                continue  # Naming the primary names them all.
            cause = f"mesh id {region.mesh_id} needs a mesh name."
        elif name and not re.fullmatch(rf"(?=.{{1,{MAX_NAME}}}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
            cause = (
                f"its mesh name would be {name!r}; "
                f"Cilium takes up to {MAX_NAME} lower-case letters, digits and inner dashes."
            )
        elif name == UNNAMED and region.meshed:
            cause = f"Cilium keeps the name {UNNAMED!r} for clusters outside a mesh."
        elif name in seen:
            if seen[name].slot == region.slot:
                continue  # The shared slot is reported instead.
            cause = f"its mesh name would be {name}, which region {seen[name].name} has."
        else:
            seen |= {name: region} if name else {}
            continue
        stem = f"{plan.config.fqdn.split('.')[0][:20].rstrip('-')}-{region.config.site}"
        free = next(n for n in (stem, *(f"{stem}-{i}" for i in range(2, 99))) if n not in taken)
        taken.add(free)
        where = setting(region.config, region.slot, region.path, "clusterMeshName")
        place = where if len(where) == 1 or region.config.cluster_mesh_name else region.path
        derived = not name or place == region.path
        kind = DependentProblem if derived or name in seen else Problem
        yield kind(place, cause, "Give it a free name", (Edit(where, free),))


def _ids(plan: Plan) -> Iterator[Problem]:
    seen: dict[int, RegionPlan] = {}
    taken = {region.mesh_id for region in plan.regions}
    base = plan.config.cluster_mesh_id
    for region in _by_slot(plan) if plan.meshed else ():
        if region.mesh_id > MAX_MESH_ID:
            cause = (
                f"its mesh id would be {region.mesh_id} (clusterMeshId {base} + slot {region.slot}); "
                f"ids end at {MAX_MESH_ID}."
            )
        elif region.mesh_id == 0:
            cause = "its mesh id would be 0, which its meshed peers reject."
        elif region.mesh_id in seen:
            cause = f"its mesh id would be {region.mesh_id}, which region {seen[region.mesh_id].name} has."
        else:
            seen[region.mesh_id] = region
            continue
        free = min(set(range(1, MAX_MESH_ID + 1)) - taken, key=lambda n: (abs(n - region.mesh_id), -n))
        taken.add(free)
        edit = Edit((*region.path, "clusterMeshId"), free)
        yield DependentProblem(region.path, cause, "Give it a free id", (edit,))


def advisories(plan: Plan) -> Iterator[Problem]:
    if len(plan.regions) > 1 and not plan.meshed and not plan.part:
        yield Problem(
            ("clusterMeshId",),
            f"the {len(plan.regions)} regions are not meshed, and joining later restarts every pod.",
            "To mesh them, set clusterMeshName and clusterMeshId before the first `up`",
        )

"""The plan against what a running cluster says of itself."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sovereign.errors import Edit, Problem
from sovereign.observed.cluster import Node, ObservedCluster
from sovereign.plan import RegionPlan, labels
from sovereign.render.addons import flux
from sovereign.render.addons.storage import CHARTS
from sovereign.review import charts, encryption, node_changes, pruning, reservations
from sovereign.review.rollout import Rollout

NODE_RUNBOOK = "See 'A node never joined or is not Ready' in the runbook"


def behind(region: RegionPlan, nodes: Mapping[str, Node]) -> list[Node]:
    groups = region.pool_of_group
    ours = [nodes[server.name] for server in region.servers if server.name in nodes]
    ours += [node for node in nodes.values() if node.ready and node.labels.get(labels.NODE_GROUP) in groups]
    return [node for node in ours if node.version and node.version < region.release]


def joinable_version(region: RegionPlan, nodes: Mapping[str, Node]) -> str | None:
    """What a new node gets while the servers are behind the pin, since no kubelet may be ahead of them."""
    versions = (node.version for node in nodes.values() if node.control_plane and node.version)
    oldest = min(versions, default=None)
    return str(oldest) if oldest and oldest < region.release else None


def departed(rollout: Rollout) -> list[str]:
    """Our Nodes that are not in the plan, and whose servers are gone."""
    region, nodes = rollout.region, rollout.observed.nodes
    unplanned = nodes.keys() - rollout.planned.keys() - rollout.observed.by_node.keys()
    # An autoscaler's nodes carry a pool's labels too, but not its names.
    return sorted(
        name
        for name in unplanned
        if re.fullmatch(rf"{region.prefix}-{re.escape(nodes[name].labels.get(labels.POOL, '?'))}\d+", name)
    )


def _by_version(nodes: Iterable[Node]) -> str:
    groups: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        groups[str(node.version or "an unknown release")].append(node.name)
    return "; ".join(f"{version} on {', '.join(names)}" for version, names in sorted(groups.items()))


def drift(region: RegionPlan, nodes: Mapping[str, Node]) -> Iterator[Problem]:
    pin, path = region.release, region.version_path
    if older := behind(region, nodes):
        cause = f"the stack file has {pin}, and {region.name} runs {_by_version(older)}."
        yield Problem(path, cause, "`pulumi up` upgrades them, servers first and one at a time")
    if newer := [node for node in nodes.values() if not node.version or node.version > pin]:
        newest = max((node.version for node in newer if node.version), default=None)
        cause = f"the stack file has {pin}, and {region.name} runs {_by_version(newer)}."
        if newest:
            yield Problem(
                path, cause, "k3s cannot be downgraded, so raise the version", (Edit(path, str(newest)),)
            )
        else:
            yield Problem(path, cause, "Run `sovereign doctor`")


def advisories(rollout: Rollout) -> Iterator[Problem]:
    region, observed = rollout.region, rollout.observed.cluster
    faults = {name: fault for name in rollout.existing if (fault := rollout.observed.fault(name))}
    if faults:
        cause = f"In {region.name}, {', '.join(f'{name} {fault}' for name, fault in faults.items())}."
        yield Problem((), cause, "Run `sovereign doctor`")
    if not observed:
        if rollout.observed.silence and not obstacle(rollout):
            yield Problem(
                (), f"The k3s versions in {region.name} are unknown, since its API has not answered yet."
            )
        return
    yield from drift(region, observed.nodes)
    yield from _outdated(rollout)
    for name in (s.name for s in region.servers if s.name in observed.nodes.keys() - rollout.existing.keys()):
        claims = sorted(volume.claim for volume in observed.volumes if volume.nodes == {name})
        data = f" The only copy of {', '.join(claims)} went with it." if claims else ""
        yield Problem((), f"The server {name} is gone, and this run builds it again.{data}")
    if flux.ADDON.name in observed.addons and not region.sovereign.gitops:
        cause = f"is not set, and the Flux that was installed in {region.name} stays there."
        yield Problem(("gitops",), cause, "See 'Removing Flux' in the runbook")
    installed = (observed.addons & CHARTS.keys()) | {rollout.first_storage}
    for former in sorted(installed - {region.storage}):
        if claims := sorted(volume.claim for volume in observed.volumes if volume.storage_class == former):
            cause = f"{former} stays in {region.name} for the claims left on it: {', '.join(claims)}."
            yield Problem(region.storage_path, cause, "See 'Moving volumes to another class' in the runbook")


def refusals(rollout: Rollout) -> Iterator[Problem]:
    """After a restore the cluster shows the past, and it is too late to refuse anything."""
    if (observed := rollout.observed.cluster) and not rollout.restoring and not obstacle(rollout):
        yield from _versions(rollout, observed.nodes)
        yield from _dead_voters(rollout, observed.nodes)
        yield from _volumes(rollout, observed)
        yield from pruning.refusals(rollout.region, observed)
        yield from encryption.refusals(rollout.region, observed.nodes)
        yield from node_changes.refusals(rollout)
        yield from charts.refusals(rollout.region, observed)
        yield from reservations.refusals(rollout)


def left_off(rollout: Rollout) -> list[str]:
    """The control-plane servers that an update switched off, and that may be why the API is silent."""
    servers = (server.node for server in rollout.control_plane if server.node in rollout.planned)
    return list(filter(rollout.observed.switched_off_by_update, servers))


def obstacle(rollout: Rollout) -> Problem | None:
    """Why the region can only be left as it is. The other regions go on."""
    cluster, founded, name = rollout.observed.cluster, rollout.record.get(labels.CLUSTER), rollout.region.name
    if rollout.halted or not founded:
        return rollout.halted
    if cluster and cluster.uid != founded:
        cause = f"The cluster that answers ({cluster.uid}) is not the original ({founded}): its data is gone."
        return Problem(
            (), f"{cause} Nothing was applied to it.", "See 'A control plane is lost' in the runbook"
        )
    if cluster or rollout.restoring or left_off(rollout):
        return None
    off = [server.node for server in rollout.control_plane if not server.running]
    reason = f"Switched off: {', '.join(off)}." if off else rollout.observed.silence
    cause = f"The k3s versions in {name} are unknown: it is unreachable, and is left as it is. {reason}"
    return Problem((), cause, "See 'A region is unreachable' in the runbook")


def _versions(rollout: Rollout, nodes: Mapping[str, Node]) -> Iterator[Problem]:
    region = rollout.region
    pin, path = region.release, region.version_path
    running = [node.version for server in region.servers if (node := nodes.get(server.name)) and node.version]
    servers = [node.version for node in nodes.values() if node.control_plane and node.version]
    if not running or not servers:
        return
    # An unchanged pin that nodes have passed is only drift, until a server is to join etcd at that pin.
    joins = any(server.role == "control-plane" for server in rollout.created)
    newest = max(running) if pin != rollout.reached else max(servers) if joins else pin
    if newest > pin:
        cause = f"a node of {region.name} runs {newest}, and k3s cannot be downgraded to {pin}."
        yield Problem(path, cause, "Pin what it runs", (Edit(path, str(newest)),))
    oldest = min(servers)
    if pin.minor > oldest.minor + 1:
        cause = (
            f"{region.name} runs {oldest}, and Kubernetes cannot skip a minor release on the way to {pin}."
        )
        fix = f"Choose a v1.{oldest.minor + 1} release and run `pulumi up` first, or stay"
        stay = max(version for version in (*running, *servers) if version.minor <= oldest.minor + 1)
        yield Problem(path, cause, fix, (Edit(path, str(stay)),))


def _dead_voters(rollout: Rollout, nodes: Mapping[str, Node]) -> Iterator[Problem]:
    """Servers leave etcd at the end of a run. Until then, those that are down count against its majority."""
    region, observed = rollout.region, rollout.observed
    voters = {name for name, node in nodes.items() if node.control_plane and not node.left_etcd}
    dead = sorted(filter(observed.fault, voters - rollout.planned.keys()))
    due = [s.name for s in (*rollout.queued, *rollout.resized) if s.name in voters]
    members = len(voters | set(region.control_plane_names))
    if dead and due and members - len(dead) - 1 <= members // 2:
        cause = f"etcd would lose its majority without {due[0]}, since it still counts {', '.join(dead)}."
        fix = "First run `pulumi up` with the smaller count alone. Then resize or rebuild the others"
        yield Problem((*region.path, "controlPlane", "count"), cause, fix)


def _volumes(rollout: Rollout, observed: ObservedCluster) -> Iterator[Problem]:
    region = rollout.region
    accepted = region.sovereign.discard_volumes_on
    leaving = {server.node for server in (*rollout.leaving, *rollout.dropped)}
    rebuilt = {server.name for server in rollout.queued}
    # A copy counts only on a node that works, and Longhorn takes a while to notice one that does not.
    sound = {name for name, node in observed.nodes.items() if node.ready} - leaving
    sound -= {name for name in rollout.planned if rollout.observed.fault(name)}
    lost: dict[str, list[str]] = defaultdict(list)
    for volume in observed.volumes:
        left = volume.nodes & sound
        # No round of rebuilds takes all copies of a volume, and they are copied again between rounds.
        # A node in forceRemove does not wait for that.
        forced = volume.nodes & (leaving | rebuilt) & set(region.sovereign.force_remove)
        if (len(left) <= 1 or forced) and left <= rebuilt:
            for node in (volume.nodes & (leaving | rebuilt)) - set(accepted):
                lost[node].append(volume.claim)
    for index, (node, claims) in enumerate(sorted(lost.items()), len(accepted)):
        cause = f"{node} would be deleted with the last copy of {', '.join(sorted(claims))}."
        edit = Edit(("discardVolumesOn", index), node)
        yield Problem(("discardVolumesOn",), cause, "Move the data first. If you accept losing it", (edit,))


def _outdated(rollout: Rollout) -> Iterator[Problem]:
    if not (stale := rollout.with_old_image(n for n in rollout.planned if n not in rollout.created_names)):
        return
    lone = rollout.region.control_plane[0].name if rollout.members == 1 else None
    fixes = ["Rebuild them with `sovereign replace --outdated`"] if stale != [lone] else []
    fixes += [f"{lone} can be rebuilt once there are three control-plane servers"] if lone in stale else []
    yield Problem(("image",), f"these still run the old image: {', '.join(stale)}.", ". ".join(fixes))

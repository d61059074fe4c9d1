"""The last steps of an update: the nodes that have left the stack file are drained and removed."""

from collections.abc import Mapping
from itertools import groupby

from sovereign.errors import Problem
from sovereign.plan import labels
from sovereign.render.addons import autoscaler
from sovereign.review import cluster as rules
from sovereign.update import steps as do
from sovereign.update.draft import Draft, them


def add_steps(draft: Draft) -> None:
    """Nodes leave only once it is certain that the run goes on to delete their servers."""
    rollout = draft.rollout
    leaving = sorted(rollout.leaving, key=lambda server: server.labels.get(labels.POOL, ""))
    limits = {pool.name: pool.max_unavailable for pool in draft.region.pools}
    _warn_of_a_full_cluster(draft)
    draft.add(do.Barrier())
    # All are cordoned first, so that no pod moves to a node that is next.
    draft.add(do.Cordon([server.node for server in (*leaving, *rollout.dropped)]))
    _drop_autoscaled(draft, limits)
    # After a restore, their pods are only records from the snapshot.
    drained = [] if rollout.restoring else draft.unforced(server.node for server in leaving)
    for pool, servers in groupby(leaving, lambda server: server.labels.get(labels.POOL, "")):
        names, size = [s.node for s in servers if s.node in drained], draft.at_once(limits.get(pool, 1))
        for batch in (names[start : start + size] for start in range(0, len(names), size)):
            draft.add(do.Drain(batch), f"drain {{}}, then delete {them(batch)}")
    draft.add(do.Cordon([s.node for s in leaving if s.node not in drained]), "delete {} without a drain")
    draft.add(do.Barrier())
    draft.remove([server.node for server in leaving if not server.is_control_plane])
    for server in (server for server in leaving if server.is_control_plane):
        draft.add(do.WaitHealthy(draft.region.control_plane_names, before=[server.node]))
        draft.remove([server.node])
    draft.add(do.Forget(rules.departed(rollout)), "delete the Node of {}, whose server is gone")


def _drop_autoscaled(draft: Draft, limits: Mapping[str, int]) -> None:
    """Each round is deleted before the next, which gives the autoscaler room for the pods that it held."""
    rollout, cluster = draft.rollout, draft.observed.cluster
    ends = cluster and autoscaler.ADDON.name in cluster.addons and not draft.region.groups
    if ends:
        draft.add(do.StopAutoscaler(), "stop the autoscaler")
    for pool, servers in groupby(rollout.dropped, lambda server: server.labels.get(labels.POOL, "")):
        names, size = [server.node for server in servers], limits.get(pool, 1)
        for batch in (names[start : start + size] for start in range(0, len(names), size)):
            # One that is not Ready may be starting or on its way out, and its pods would never end.
            drained = draft.unforced(name for name in batch if not draft.observed.fault(name))
            draft.add(do.Drain(drained), f"drain {{}}, then delete {them(drained)}")
            draft.add(do.Cordon([name for name in batch if name not in drained]), "delete {} without a drain")
            draft.add(do.DeleteAutoscaled(batch))
    # A node group that was empty when the run began may have grown since, before it was dropped.
    if ends or rollout.dropped or draft.region.groups:
        draft.add(do.DeleteLatecomers())


def _warn_of_a_full_cluster(draft: Draft) -> None:
    """The autoscaler's limit on the number of nodes also counts those that are being drained."""
    rollout, region = draft.rollout, draft.region
    workers = [server for server in rollout.leaving if not server.is_control_plane]
    room = region.capacity - len(rollout.serving) - len(rollout.leaving) - len(rollout.dropped)
    # Autoscaled servers are deleted round by round, so one free place is enough for them.
    needed = len(workers) + bool(rollout.dropped)
    if region.caps_nodes and needed > max(room, 0):
        cause = (
            f"The autoscaler of {region.name} counts the nodes that leave, so it can add "
            f"{max(room, 0)} servers while they are drained. Their pods may have no room meanwhile."
        )
        fix = f"To avoid that, raise autoscale.max by {needed - room} for this run"
        draft.add(do.Warn(Problem((), cause, fix)))

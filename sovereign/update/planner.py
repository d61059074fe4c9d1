"""Plans one region's update.

The planner must be right for any observed state, including one that an interrupted run left. That is how an
update resumes: nothing else remembers how far a run came.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby

from sovereign.errors import Problem
from sovereign.plan import ServerPlan, labels
from sovereign.render import topics
from sovereign.render.addons.upgrade import WANTED
from sovereign.render.objects import AFTER_BOOT, BEFORE_BOOT, BEFORE_UPGRADE
from sovereign.review import Rollout, node_changes, reservations
from sovereign.review import cluster as rules
from sovereign.update import encryption, retirement
from sovereign.update import steps as do
from sovereign.update.draft import Draft


def steps(rollout: Rollout) -> list[do.Step]:
    draft = Draft(rollout)
    if problem := rules.obstacle(rollout):
        _leave_alone(draft, problem)
    elif not rollout.observed.cluster:
        _start_api(draft)
    else:
        _converge(draft)
    return draft.steps


def _names(servers: Iterable[ServerPlan]) -> list[str]:
    return [server.name for server in servers]


def _leave_alone(draft: Draft, problem: Problem) -> None:
    """Its resources are still declared, so that they can lose their protection."""
    draft.add(do.Record(unchanged=True))
    draft.add(do.Keep([name for name in draft.rollout.existing if name not in draft.rollout.built]))
    draft.add(do.Admit())
    draft.add(do.Halt(problem))
    # Only a preview comes this far. Without these it would list every object as deleted.
    draft.add(do.Apply((*BEFORE_BOOT, *AFTER_BOOT)))
    draft.add(do.SendKubeconfig())


def _start_api(draft: Draft) -> None:
    """The least that gives the cluster an API. All else is planned once that answers."""
    rollout = draft.rollout
    created, resized = _names(rollout.created), _names(rollout.resized)
    if not rollout.record:
        # There is no cluster yet whose nodes would have to take turns.
        kept = [name for name in rollout.existing if name not in (*created, *resized)]
        draft.add(do.PowerOn([n for n in kept if not rollout.existing[n].running]), "switch {} on")
        draft.add(do.Keep(kept))
        draft.add(do.Resize(resized), "resize {}")
        draft.add(do.Build(created))
        draft.add(do.Admit())
    elif rollout.restoring:
        draft.add(do.Build([name for name in rollout.region.control_plane_names if name in created]))
    else:
        draft.add(do.PowerOn(rules.left_off(rollout)), "switch {} on again")
    draft.add(do.Contact())


def _converge(draft: Draft) -> None:
    rollout = draft.rollout
    if not rollout.record:
        draft.add(do.Record())
    _finish_interrupted_steps(draft)
    encryption.finish_begun(draft)
    rebuilt = _build_servers(draft)
    draft.add(do.Apply(BEFORE_BOOT))
    draft.add(do.WaitBoot())
    # A new registry login may be what the charts need, so the nodes get their settings first.
    _deliver_settings(draft)
    # Charts are rendered for the release that the servers run, so an upgrade goes before them.
    upgrades = _due_for_upgrade(rollout, rebuilt)
    if not upgrades:
        _apply(draft)
    draft.wait_for_starting()
    _labels_and_taints(draft)
    _resize(draft)
    draft.add(do.Apply(BEFORE_UPGRADE))
    if upgrades:
        _upgrade(draft, [name for name in upgrades if name not in draft.taken(do.Upgrade)])
        _apply(draft)
    if rollout.record:
        draft.add(do.Record())
    draft.add(do.SendKubeconfig())
    retirement.add_steps(draft)
    encryption.add_steps(draft)


def _apply(draft: Draft) -> None:
    region, cluster = draft.region, draft.observed.cluster
    was, now = (cluster.charts or {}).get("cilium") if cluster else None, region.choices.cilium
    changes = was not in (None, now) and not region.sovereign.cilium.helm_release
    draft.add(do.Apply(AFTER_BOOT), f"take Cilium from {was} to {now}; its pods restart" if changes else "")
    draft.add(do.WaitAddons(AFTER_BOOT))


def _labels_and_taints(draft: Draft) -> None:
    for words, names in node_changes.described(draft.rollout).items():
        draft.add(do.Announce(names), f"on {{}}, {words}")
    draft.sync()
    while draft.to_evict:
        name = draft.to_evict.pop(0)
        draft.take_out([draft.rollout.serving[name]], "taint")
        draft.sync()
        draft.uncordon([name])


def _finish_interrupted_steps(draft: Draft) -> None:
    """Undoes what an interrupted or reverted run left, and clears the way for servers that were lost."""
    rollout, observed, region = draft.rollout, draft.observed, draft.region
    # k3s refuses a new server for as long as the Node of an earlier one has its name.
    stale = [name for name in rollout.planned if name in observed.nodes and not observed.node_of(name)]
    # Deleting the restored server's Node would remove etcd's only member.
    restored = [name for name in stale if rollout.restoring and name == region.control_plane[0].name]
    draft.add(do.Adopt(restored), "give the restored Node of {} to its new server")
    draft.add(do.Forget([name for name in stale if name not in restored]), "delete the old Node of {}")
    pin = labels.encode(region.k3s_version)
    called_off = (name for name, node in observed.nodes.items() if node.labels.get(WANTED, pin) != pin)
    draft.add(
        do.CancelUpgrade([name for name in called_off if name not in draft.taken(do.Forget)]),
        "call off the upgrade of {}",
    )
    kept = [name for name in rollout.existing if name not in _names(rollout.queued)]
    off = [name for name in kept if observed.switched_off_by_update(name)]
    draft.add(do.PowerOn(off), "switch {} on again")
    draft.lift_cordons(name for name in rollout.serving if name in draft.working)
    if region.groups:
        draft.add(do.ResumeAutoscaler())
    # A node that was down before this run has been named in a warning, and holds nothing up.
    draft.starting += [name for name in kept if name in (*off, *rollout.built) or not observed.node_of(name)]


def _build_servers(draft: Draft) -> set[str]:
    """Creates what is missing and rebuilds what is queued. Returns the servers that get a new machine."""
    rollout = draft.rollout
    missing = [name for name in rollout.planned if name not in rollout.existing]
    due, workers = list(rollout.queued), [server for server in rollout.queued if server.role == "worker"]
    changing = {*_names((*due, *rollout.resized)), *rollout.built}
    draft.add(do.Keep([name for name in rollout.existing if name not in changing]))
    first: list[ServerPlan] = []
    if draft.region.node_address == "public" and workers:
        # A rebuilt worker has a new address, and Pulumi writes the firewall once. So there is one round.
        first = draft.next_round(workers)
        if first[0].name in draft.working:
            first = [] if missing else first
            if first:
                _wait_for_unfinished_nodes(draft)
                first = draft.next_round(workers)
        if first:
            draft.take_out(first, "rebuild")
            draft.remove(_names(first))
        later = [server.name for server in workers if server not in first]
        draft.add(do.Keep(later), "leave {} for the next `pulumi up`, since the firewall changes once a run")
        off = list(filter(draft.observed.switched_off_by_update, later))
        draft.add(do.PowerOn(off), "switch {} on again")
        draft.starting += off
        due = [server for server in due if server not in workers]
    draft.add(do.Build([*missing, *_names(first)]))
    draft.starting += [*missing, *_names(first)]
    draft.add(do.Admit())
    rebuilt = {*missing, *_names((*first, *due))}
    while due:
        # Nodes that are down may be why others cannot start, so they are rebuilt without waiting for those.
        if any(server.name in draft.working or draft.votes(server.name) for server in draft.next_round(due)):
            _wait_for_unfinished_nodes(draft)
        servers = draft.next_round(due)
        draft.take_out(servers, "rebuild")
        draft.remove(_names(servers))
        draft.add(do.Build(_names(servers)))
        draft.put_back(_names(servers))
        due = [server for server in due if server not in servers]
    return rebuilt


def _wait_for_unfinished_nodes(draft: Draft) -> None:
    """Before a working node is taken out, those that are starting or half upgraded come back into service."""
    draft.wait_for_starting()
    pin, done = labels.encode(draft.region.k3s_version), draft.taken(do.Upgrade, do.Build)
    begun = (name for name, node in draft.observed.nodes.items() if node.labels.get(WANTED) == pin)
    if names := [name for name in begun if name in draft.working and name not in done]:
        _upgrade(draft, names)


def _deliver_settings(draft: Draft) -> None:
    """Pods outlive a restart of k3s, so only a node that is too full for its reservations is drained."""
    rollout, servers = draft.rollout, draft.region.control_plane_names
    due = {name: found for name in rollout.serving if (found := rollout.settings_due(name))}
    restarting = [name for name, found in due.items() if topics.restarts_k3s(found)]
    if restarting or due.keys() & draft.starting:
        _wait_for_unfinished_nodes(draft)
    ready = [name for name in due if name in draft.working]
    if down := [name for name in due if name not in ready]:
        cause = f"These nodes are down, so they keep their old settings: {', '.join(down)}."
        draft.add(do.Warn(Problem((), cause, "Run `pulumi up` again when they are back")))
    if {*restarting} & {*servers} & {*ready} and not draft.can_spare_a_voter():
        # Workers wait too, since they never get a change before the servers.
        ready = [name for name in ready if name not in restarting]
        cause = "No node gets settings that restart k3s, because etcd would lose its majority meanwhile."
        fix = "Repair or replace the control-plane servers that are down, then run `pulumi up` again"
        draft.add(do.Warn(Problem((), cause, fix)))
    for pool in draft.region.pools:
        members = [name for name, server in rollout.serving.items() if server.pool.name == pool.name]
        size = max(1, pool.max_unavailable - len(set(members) - draft.working))
        for found, group in groupby((name for name in members if name in ready), due.__getitem__):
            names, restarts = list(group), topics.restarts_k3s(found)
            for batch in (names[start : start + size] for start in range(0, len(names), size)):
                if restarts and pool.role == "control-plane":
                    draft.add(do.WaitHealthy([n for n in servers if n in draft.working - {*batch}], batch))
                effect = "k3s restarts" if restarts else "k3s keeps running"
                effect += ", and the API is down meanwhile" if restarts and servers == batch else ""
                story = f"give {{}} new settings ({topics.describe(found)}); {effect}"
                # A kubelet that restarts with less to give would stop pods, against any disruption budget.
                full = [name for name in batch if reservations.is_overfull(rollout, name)]
                draft.add(do.Configure([name for name in batch if name not in full]), story)
                for name in full:
                    draft.take_out([rollout.serving[name]], "reserve memory on")
                    draft.add(do.Configure([name]), story)
                    draft.uncordon([name])


def _resize(draft: Draft) -> None:
    due = list(draft.rollout.resized)
    while due:
        _wait_for_unfinished_nodes(draft)
        # A resize is no repair, so a control-plane server that is down does not go ahead of the others.
        servers = due[:1] if due[0].role == "control-plane" else draft.next_round(due)
        draft.take_out(servers, "resize")
        draft.add(do.Resize(_names(servers)))
        draft.put_back(_names(servers))
        due = [server for server in due if server not in servers]


def _due_for_upgrade(rollout: Rollout, rebuilt: set[str]) -> list[str]:
    """Servers go first. A node that an earlier run left halfway goes before its peers."""
    region, nodes = rollout.region, rollout.observed.nodes
    pin, begun = region.release, labels.encode(region.k3s_version)
    # A new node starts on the servers' release, since no kubelet may be ahead of them.
    new_is_behind = bool(rules.joinable_version(region, nodes))
    due = {}
    for server in rollout.serving.values():
        node = None if server.name in rebuilt else rollout.observed.node_of(server.name)
        halfway = bool(node and node.labels.get(WANTED) == begun)
        if halfway or ((node.version and node.version < pin) if node else new_is_behind):
            due[server.name] = (server.role == "worker", not halfway)
    return sorted(due, key=due.__getitem__)


def _upgrade(draft: Draft, names: Sequence[str]) -> None:
    region, nodes = draft.region, draft.observed.nodes
    servers = region.control_plane_names
    draft.add(do.WaitHealthy(servers, before=names[:1]))
    # One that an earlier run left halfway is waited for, so that a release that breaks nodes breaks only one.
    halfway = [name for name, node in nodes.items() if WANTED in node.labels]
    down = [name for name in names if name not in (*draft.working, *servers, *halfway)]
    for name in (name for name in names if name not in down):
        pause = "; the API is down meanwhile" if servers == [name] else ""
        draft.add(do.Upgrade([name]), f"upgrade {{}} to {region.k3s_version}{pause}")
    if down:
        cause = f"Not upgraded, because not Ready: {', '.join(down)}."
        draft.add(do.Halt(Problem((), cause, rules.NODE_RUNBOOK)))

"""Plans the encryption of a running cluster's Secrets, from whatever stage its servers report.

The stages are those of k3s's manual. `render.encryption_job` says what each does.
"""

from collections.abc import Sequence

from sovereign.errors import Problem
from sovereign.render.encryption_job import Stage
from sovereign.review import encryption
from sovereign.review.encryption import ACTIVE, FINISHED, START
from sovereign.update import steps as do
from sovereign.update.draft import Draft

_STORIES = {
    Stage.ENABLE: "take an etcd snapshot on {}, and prepare the encryption of Secrets",
    Stage.FLAG: "turn on the encryption of Secrets on {}; k3s restarts",
    Stage.ROTATE: "encrypt every Secret, through {}",
    Stage.RELOAD: "load the key for Secrets on {}; k3s restarts",
    Stage.PURGE: "compact and defragment etcd on {}, to remove the old copies of Secrets",
}


def finish_begun(draft: Draft) -> None:
    """This comes first in a run, since some servers may be unable to read Secrets until it is done."""
    marks = encryption.reported(draft.observed.nodes)
    intact = marks.keys() == {server.name for server in draft.region.control_plane} <= draft.working
    if intact and any(marks.values()):
        _add_steps(draft, marks)


def add_steps(draft: Draft) -> None:
    """This comes last in a run, when the servers have been upgraded and those that leave are gone."""
    if draft.taken(do.Encrypt):
        return
    new = {server.name for server in draft.rollout.created} | draft.rollout.built
    marks = encryption.reported(draft.observed.nodes)
    # A new server takes the stage of its peers when it joins.
    staying = (server.name for server in draft.region.control_plane if server.name not in new)
    _add_steps(draft, {name: marks.get(name, "") for name in staying})


def _add_steps(draft: Draft, marks: dict[str, str]) -> None:
    region, servers = draft.region, [server.name for server in draft.region.control_plane]
    # Any other stage is one of a rotation that the operator has begun by hand.
    by_hand = any(mark and not mark.startswith((START, ACTIVE, FINISHED)) for mark in marks.values())
    if not encryption.is_wanted(region) or draft.rollout.restoring or by_hand:
        return None
    ahead = [name for stage in (ACTIVE, FINISHED, START) for name in marks if marks[name].startswith(stage)]
    leader = (*ahead, *servers)[0]
    done = marks.get(leader, "").startswith(FINISHED)
    if done and len(set(marks.values())) == 1:
        return _purge(draft, leader)
    if not encryption.can_migrate(region.k3s_version):
        return draft.add(do.Warn(encryption.too_old(region)))
    if down := [name for name in servers if name not in draft.working]:
        cause = f"The Secrets of {region.name} cannot be encrypted while these are down: {', '.join(down)}."
        return draft.add(do.Warn(Problem((), cause, "Run `pulumi up` again when they are back")))
    others = [name for name in servers if name != leader]
    if done:
        stale = [name for name in others if marks.get(name) != marks[leader]]
        _stage(draft, Stage.RELOAD, leader, [leader, *stale] if stale == others else stale)
        return _purge(draft, leader)
    if not ahead:
        _stage(draft, Stage.ENABLE, leader, [leader])
    if not marks.get(leader, "").startswith(ACTIVE):
        # A snapshot can bring back a Node that reports a flag which its new server lacks, so none is skipped.
        _stage(draft, Stage.FLAG, leader, [leader, *others], quiet=ahead)
    _stage(draft, Stage.ROTATE, leader, [leader])
    _stage(draft, Stage.RELOAD, leader, [leader, *others])
    return _purge(draft, leader)


def _purge(draft: Draft, leader: str) -> None:
    cluster, servers = draft.observed.cluster, [server.name for server in draft.region.control_plane]
    if cluster and not cluster.purged and draft.working.issuperset(servers):
        draft.add(do.WaitHealthy(servers, before=servers))
        draft.add(do.Encrypt(servers, Stage.PURGE, leader), _STORIES[Stage.PURGE])


def _stage(draft: Draft, stage: Stage, leader: str, names: Sequence[str], quiet: Sequence[str] = ()) -> None:
    """`quiet` lists the servers on which the stage should have nothing to do."""
    servers = [server.name for server in draft.region.control_plane]
    pause = ", and the API is down meanwhile" * (len(servers) == 1 and stage in (Stage.FLAG, Stage.RELOAD))
    if stage is Stage.ROTATE and len(servers) > 1:
        pause = "; requests for Secrets can fail until every server has restarted"
    for name in names:
        draft.add(do.WaitHealthy(servers, before=[name]))
        story = "" if name in quiet else _STORIES[stage] + pause
        draft.add(do.Encrypt([name], stage, leader), story)

"""Plans the encryption of a running cluster's Secrets, from whatever stage its servers report.

The stages are those of k3s's manual. `render.node_job` says what each does.
"""

from collections.abc import Sequence

from sovereign.errors import Problem
from sovereign.render.node_job import EncryptionStage
from sovereign.review import encryption
from sovereign.review.encryption import ACTIVE, FINISHED, START
from sovereign.update import steps as do
from sovereign.update.draft import Draft

_STORIES = {
    EncryptionStage.ENABLE: "take an etcd snapshot on {}, and prepare the encryption of Secrets",
    EncryptionStage.FLAG: "turn on the encryption of Secrets on {}; k3s restarts",
    EncryptionStage.ROTATE: "encrypt every Secret, through {}",
    EncryptionStage.RELOAD: "load the key for Secrets on {}; k3s restarts",
    EncryptionStage.PURGE: "compact and defragment etcd on {}, to remove the old copies of Secrets",
}


def finish_begun(draft: Draft) -> None:
    """This comes first in a run, since some servers may be unable to read Secrets until it is done."""
    marks = encryption.reported(draft.observed.nodes)
    intact = marks.keys() == set(draft.region.control_plane_names) <= draft.working
    if intact and any(marks.values()):
        _add_steps(draft, marks)


def add_steps(draft: Draft) -> None:
    """This comes last in a run, when the servers have been upgraded and those that leave are gone."""
    if draft.taken(do.Encrypt):
        return
    new = draft.rollout.created_names | draft.rollout.built
    marks = encryption.reported(draft.observed.nodes)
    # A new server takes the stage of its peers when it joins.
    staying = (name for name in draft.region.control_plane_names if name not in new)
    _add_steps(draft, {name: marks.get(name, "") for name in staying})


def _add_steps(draft: Draft, marks: dict[str, str]) -> None:
    region, servers = draft.region, draft.region.control_plane_names
    # Any other stage is one of a rotation that the operator has begun by hand.
    by_hand = any(mark and not mark.startswith((START, ACTIVE, FINISHED)) for mark in marks.values())
    if not encryption.is_wanted(region) or draft.rollout.restoring or by_hand:
        return
    ahead = [name for stage in (ACTIVE, FINISHED, START) for name in marks if marks[name].startswith(stage)]
    leader = (*ahead, *servers)[0]
    if not marks.get(leader, "").startswith(FINISHED) or len(set(marks.values())) > 1:
        if problem := _obstacle(draft):
            draft.add(do.Warn(problem))
            return
        _encrypt(draft, marks, leader, ahead)
    cluster = draft.observed.cluster
    if cluster and not cluster.purged and draft.working.issuperset(servers):
        draft.add(do.WaitHealthy(servers, before=servers))
        draft.add(do.Encrypt(servers, EncryptionStage.PURGE, leader), _STORIES[EncryptionStage.PURGE])


def _obstacle(draft: Draft) -> Problem | None:
    region = draft.region
    if not encryption.can_migrate(region.k3s_version):
        return encryption.too_old(region)
    if down := [name for name in region.control_plane_names if name not in draft.working]:
        cause = f"The Secrets of {region.name} cannot be encrypted while these are down: {', '.join(down)}."
        return Problem((), cause, "Run `pulumi up` again when they are back")
    return None


def _encrypt(draft: Draft, marks: dict[str, str], leader: str, ahead: Sequence[str]) -> None:
    """`ahead` lists the servers that have begun."""
    others = [name for name in draft.region.control_plane_names if name != leader]
    if marks.get(leader, "").startswith(FINISHED):
        stale = [name for name in others if marks.get(name) != marks[leader]]
        _stage(draft, EncryptionStage.RELOAD, leader, [leader, *stale] if stale == others else stale)
        return
    if not ahead:
        _stage(draft, EncryptionStage.ENABLE, leader, [leader])
    if not marks.get(leader, "").startswith(ACTIVE):
        # A snapshot can bring back a Node that reports a flag which its new server lacks, so none is skipped.
        _stage(draft, EncryptionStage.FLAG, leader, [leader, *others], quiet=ahead)
    _stage(draft, EncryptionStage.ROTATE, leader, [leader])
    _stage(draft, EncryptionStage.RELOAD, leader, [leader, *others])


def _stage(
    draft: Draft, stage: EncryptionStage, leader: str, names: Sequence[str], quiet: Sequence[str] = ()
) -> None:
    """`quiet` lists the servers on which the stage should have nothing to do."""
    servers = draft.region.control_plane_names
    pause = ", and the API is down meanwhile" * (
        len(servers) == 1 and stage in (EncryptionStage.FLAG, EncryptionStage.RELOAD)
    )
    if stage is EncryptionStage.ROTATE and len(servers) > 1:
        pause = "; requests for Secrets can fail until every server has restarted"
    for name in names:
        draft.add(do.WaitHealthy(servers, before=[name]))
        story = "" if name in quiet else _STORIES[stage] + pause
        draft.add(do.Encrypt([name], stage, leader), story)

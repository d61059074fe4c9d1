"""Takes control-plane servers through the stages of the encryption of Secrets."""

from functools import partial

from sovereign.errors import Problem, SovereignError
from sovereign.live.kube import node_job, nodes
from sovereign.live.kube.client import KubeClient, path, unless_absent
from sovereign.live.waiting import NotYet, until
from sovereign.plan import RegionPlan, ServerPlan, labels
from sovereign.plan.secrets import SYSTEM
from sovereign.render.node_job import EncryptionStage, for_encryption
from sovereign.review.encryption import FINISHED

RUNBOOK = "See 'Secrets are not encrypted' in the runbook"
# On the namespace kube-system, so that a snapshot from before the encryption lacks it.
PURGED = f"{labels.OURS}etcd-purged"


async def run(
    client: KubeClient, region: RegionPlan, server: ServerPlan, stage: EncryptionStage, leader: str
) -> None:
    """Returns when the server's Node shows the stage. `leader` is the server that makes the key."""
    seconds, name = region.sovereign.timeouts.nodes, server.name
    job = for_encryption(region, server, stage)
    code, lines = await node_job.run(client, job, "encryption", seconds, RUNBOOK)
    if code:
        raise SovereignError(
            f"{name} failed in the stage {stage} of the encryption of Secrets.{lines}\n  {RUNBOOK}."
        )

    async def shown() -> None:
        found = await nodes.read(client)
        own, leaders = (found[each].encryption if each in found else "" for each in (name, leader))
        if not own or (stage is not EncryptionStage.FLAG and not own.startswith(FINISHED)):
            raise NotYet(f"it reports {own.partition('-')[0] or 'nothing'}")
        if own != leaders:
            raise NotYet(f"its keys are not those of {leader}")

    if stage is not EncryptionStage.ENABLE:
        await until(f"{name} to report the encryption's stage {stage}", seconds, shown, RUNBOOK)


async def purge(client: KubeClient, region: RegionPlan, leader: str) -> list[Problem]:
    """The cluster works without this, so a failure is a warning. The next run tries again."""
    seconds, mark = region.sovereign.timeouts.nodes, {"metadata": {"annotations": {PURGED: "true"}}}
    try:
        await until("the API to write every Secret again", seconds, partial(_rewrite, client))
        for server in region.control_plane:
            await run(client, region, server, EncryptionStage.PURGE, leader)
        record = partial(client.patch, path("v1", "namespaces", name=SYSTEM), mark)
        await until("the API to record that etcd was purged", seconds, record)
    except SovereignError as error:
        return [Problem((), f"Snapshots of {region.name} may still hold Secrets in clear text. {error}")]
    return []


async def _rewrite(client: KubeClient) -> None:
    """Until its restart, a server without the key stored new Secrets in clear text.

    An empty patch makes the API server write only those again, and changes no other.
    """
    for secret in await client.items(path("v1", "secrets")):
        with unless_absent():
            await client.patch(path("v1", "secrets", *map(secret["metadata"].get, ("namespace", "name"))), {})

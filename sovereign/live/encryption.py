"""Takes one control-plane server through a stage of the encryption of Secrets."""

from sovereign.errors import SovereignError
from sovereign.live import node_job, nodes
from sovereign.live.cluster import KubeClient
from sovereign.live.waiting import NotYet, until
from sovereign.plan import RegionPlan, ServerPlan
from sovereign.render import encryption_job
from sovereign.render.encryption_job import Stage
from sovereign.review.encryption import FINISHED

RUNBOOK = "See 'Secrets are not encrypted' in the runbook"


async def run(client: KubeClient, region: RegionPlan, server: ServerPlan, stage: Stage, leader: str) -> None:
    """Returns when the server's Node shows the stage. `leader` is the server that makes the key."""
    seconds, name = region.sovereign.timeouts.nodes, server.name
    job = encryption_job.of(region, server, stage)
    code, lines = await node_job.run(client, job, "encryption", seconds, RUNBOOK)
    if code:
        raise SovereignError(
            f"{name} failed in the stage {stage} of the encryption of Secrets.{lines}\n  {RUNBOOK}."
        )

    async def shown() -> None:
        found = await nodes.read(client)
        own, leaders = (found[each].encryption if each in found else "" for each in (name, leader))
        if not own or (stage is not Stage.FLAG and not own.startswith(FINISHED)):
            raise NotYet(f"it reports {own.partition('-')[0] or 'nothing'}")
        if own != leaders:
            raise NotYet(f"its keys are not those of {leader}")

    if stage is not Stage.ENABLE:
        await until(f"{name} to report the encryption's stage {stage}", seconds, shown, RUNBOOK)

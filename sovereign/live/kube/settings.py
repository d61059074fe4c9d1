"""Runs the settings Job on one node, and records the outcome on its Node."""

from functools import partial

from sovereign.errors import SovereignError
from sovereign.live.kube import node_job
from sovereign.live.kube.client import KubeClient
from sovereign.live.kube.nodes import NODES, SETTINGS_PENDING
from sovereign.live.waiting import until
from sovereign.observed.cluster import Node
from sovereign.on_node import UNDONE
from sovereign.render import topics
from sovereign.render.kube import Object
from sovereign.render.node_job import SettingsJob

RUNBOOK = "See 'A settings change failed' in the runbook"


async def deliver(client: KubeClient, job: SettingsJob, before: Node, seconds: int) -> None:
    """`seconds` is how long the API may take to accept a request, and the pod to start."""

    async def mark(labels: Object, pending: list[str]) -> None:
        metadata = {"labels": labels, "annotations": {SETTINGS_PENDING: " ".join(pending) or None}}
        patch = partial(client.patch, f"{NODES}/{job.node}", {"metadata": metadata})
        await until(f"the API to accept the labels of {job.node}", seconds, patch)

    # Until the outcome is known, the node may have either settings. A later run then delivers them again.
    await mark({}, job.due)
    code, lines = await node_job.run(client, job, "settings", seconds, RUNBOOK)
    if code == 0:
        return await mark({label: job.digests.get(label) for label in topics.IN_PLACE}, [])
    if code == UNDONE:
        # k3s puts the new digests on the Node if it gets far enough with the new files.
        await mark(
            {label: before.labels.get(label) for label in topics.IN_PLACE}, list(before.settings_pending)
        )
    cause = f"{job.node} did not take its new settings ({topics.describe(job.due)}), so the rollout stops."
    raise SovereignError(f"{cause}{lines}\n  {RUNBOOK}.")

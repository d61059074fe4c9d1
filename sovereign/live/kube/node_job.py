"""Runs a Job on one node to its end."""

from contextlib import suppress
from functools import partial

from sovereign.errors import SovereignError
from sovereign.live.kube.client import KubeClient, path, path_of
from sovereign.live.waiting import NotYet, until
from sovereign.plan.secrets import SYSTEM
from sovereign.render.node_job import NodeJob


async def run(client: KubeClient, job: NodeJob, kind: str, seconds: int, fix: str) -> tuple[int, str]:
    """Returns its exit code, and its last output if it failed, indented for a message.

    `seconds` is how long the API may take to accept a request, and the pod to start.
    """
    what = f"the {kind} Job on {job.node}"
    try:
        uid = await until(f"the API to accept {what}", seconds, partial(_start, client, job))
        await until(f"{what} to start", seconds, partial(_outcome, client, job, uid), fix)
        code, message = await until(what, job.seconds, partial(_ended, client, job, uid), fix)
    finally:
        # Kubernetes deletes both by itself a little later, if the API does not answer now.
        with suppress(SovereignError):
            await until(f"the API to delete {what}", min(seconds, 30), partial(_clear, client, job))
    return code, "".join(f"\n    {line}" for line in message.splitlines())


async def _clear(client: KubeClient, job: NodeJob) -> None:
    await client.delete(path_of(job.files))
    await client.delete(path_of(job.job), propagationPolicy="Background")


async def _start(client: KubeClient, job: NodeJob) -> str:
    await _clear(client, job)
    made = await client.request("POST", path("batch/v1", "jobs", SYSTEM), job.job)
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        **{key: made["metadata"][key] for key in ("name", "uid")},
    }
    files = job.files | {"metadata": job.files["metadata"] | {"ownerReferences": [owner]}}
    await client.request("POST", path_of(files).rpartition("/")[0], files)
    return str(owner["uid"])


async def _ended(client: KubeClient, job: NodeJob, uid: str) -> tuple[int, str]:
    if outcome := await _outcome(client, job, uid):
        return outcome
    raise NotYet("it is running")


async def _outcome(client: KubeClient, job: NodeJob, uid: str) -> tuple[int, str] | None:
    """The exit code of the Job's pod, and its last output if it failed. None while it runs."""
    # The Job is read first. A pod that ends between the two reads must not lose its output.
    status = (await client.get(path_of(job.job)) or {"status": {"failed": 1}}).get("status", {})
    pods = await client.items(
        path("v1", "pods", SYSTEM), labelSelector=f"batch.kubernetes.io/controller-uid={uid}"
    )
    states = [each["state"] for pod in pods for each in pod.get("status", {}).get("containerStatuses", ())]
    for ended in (state["terminated"] for state in states if "terminated" in state):
        return ended["exitCode"], ended.get("message") or f"Its pod ended with the code {ended['exitCode']}."
    if status.get("failed"):
        return 1, "Its pod was stopped. The node finishes or undoes the change by itself."
    if any("running" in state for state in states):
        return None
    reasons = (state["waiting"].get("message") or state["waiting"].get("reason") for state in states)
    raise NotYet(f"its pod is waiting: {next(reasons, 'it has not been made')}")

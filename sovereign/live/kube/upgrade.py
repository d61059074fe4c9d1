"""Upgrades k3s on one node, through the upgrade controller."""

from contextlib import suppress
from functools import partial

from sovereign.errors import SovereignError
from sovereign.live.kube import nodes
from sovereign.live.kube.client import ApiError, KubeClient, path
from sovereign.live.waiting import NotYet, until
from sovereign.plan import RegionPlan, labels
from sovereign.render.addons.upgrade import NAMESPACE, PLANS, WANTED
from sovereign.render.kube import Object
from sovereign.sentinel import condition

JOBS = path("batch/v1", "jobs", NAMESPACE)
_RUNBOOK = "See 'An upgrade failed or stalled' in the runbook"
_BUILT_EARLIER = "Error: Current build date"


async def run(cluster: KubeClient, region: RegionPlan, name: str) -> None:
    """Hands the node to the Plans, and returns when it is Ready on the pinned release."""
    seconds = region.sovereign.timeouts.upgrade
    before = (await until("the list of nodes", seconds, partial(nodes.read, cluster))).get(name)

    async def start() -> None:
        # A job that failed in an earlier run is never tried again while it is there.
        for job in await _failed(cluster):
            await cluster.delete(f"{JOBS}/{job['metadata']['name']}", propagationPolicy="Background")
        done = dict.fromkeys(f"plan.upgrade.cattle.io/{plan}" for plan in PLANS.values())
        # The controller looks again only when the Node changes, so the label comes off first.
        for wanted in (None, labels.encode(region.k3s_version)):
            await cluster.patch(f"{nodes.NODES}/{name}", {"metadata": {"labels": {WANTED: wanted, **done}}})

    async def finished() -> None:
        if failed := await _failed(cluster):
            job = f"{NAMESPACE}/{failed[0]['metadata']['name']}"
            lines = [*await _causes(cluster, failed[0]), f"{_RUNBOOK}."]
            raise SovereignError("\n  ".join([f"The upgrade of {name} failed in the job {job}.", *lines]))
        node = (await nodes.read(cluster)).get(name)
        if not node or node.version != region.release:
            raise NotYet(f"it runs {node.version if node else 'nothing'}")
        if not node.ready:
            raise NotYet("it is not Ready")
        # The controller lifts the cordon when the job has ended.
        if node.cordoned:
            raise NotYet("it is still cordoned")
        await cluster.patch(f"{nodes.NODES}/{name}", {"metadata": {"labels": {WANTED: None}}})

    if not before or before.cordoned or before.version != region.release:
        await until(f"the API to start the upgrade of {name}", seconds, start)
    await until(f"{name} to reach {region.k3s_version}", seconds, finished, _RUNBOOK)


async def cancel(cluster: KubeClient, name: str) -> None:
    """Calls off an upgrade to a release that is no longer the pin. Its job had cordoned the node."""
    for job in await cluster.items(JOBS, labelSelector=f"upgrade.cattle.io/node={name}"):
        await cluster.delete(f"{JOBS}/{job['metadata']['name']}", propagationPolicy="Background")
    change = {"metadata": {"labels": {WANTED: None}}, "spec": {"unschedulable": None}}
    await cluster.patch(f"{nodes.NODES}/{name}", change)


async def _failed(cluster: KubeClient) -> list[Object]:
    jobs = await cluster.items(JOBS, labelSelector=f"upgrade.cattle.io/plan in ({','.join(PLANS.values())})")
    return [job for job in jobs if condition(job, "Failed").get("status") == "True"]


async def _causes(cluster: KubeClient, job: Object) -> list[str]:
    """What the job's status and its pods' logs say about its failure."""
    if any(c.get("reason") == "DeadlineExceeded" for c in job["status"]["conditions"]):
        return ["It ran out of time. If the node is only slow, raise sovereign:timeouts.upgrade."]
    pods, log = path("v1", "pods", NAMESPACE), ""
    # A node that is down cannot give its logs, and the failure must be reported all the same.
    with suppress(ApiError):
        for pod in await cluster.items(pods, labelSelector=f"job-name={job['metadata']['name']}"):
            where = f"{pods}/{pod['metadata']['name']}/log"
            log += await cluster.request("GET", where, container="upgrade", tailLines="20")
    errors = list(dict.fromkeys(line for line in log.splitlines() if line.startswith(("Error:", "[ERROR]"))))
    if any(line.startswith(_BUILT_EARLIER) for line in errors):
        errors.append("Choose a release that was built in the same month as the running one, or later.")
    return errors

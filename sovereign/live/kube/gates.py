"""The waits between a server that exists and a cluster that Pulumi can apply to."""

from collections.abc import Callable, Sequence

from sovereign.live.kube import probe
from sovereign.live.kube.client import KubeClient, path, path_of
from sovereign.live.waiting import NotYet, until
from sovereign.observed.cluster import ObservedCluster
from sovereign.observed.objects import default_flags, has_ready_pod
from sovereign.plan import RegionPlan, labels
from sovereign.plan.secrets import SYSTEM
from sovereign.render.addons import storage
from sovereign.render.addons.model import ObjectRef
from sovereign.render.kube import BOOT_RECORD, DEFAULT_CLASS, StagedManifest, make

CLASSES = path("storage.k8s.io/v1", "storageclasses")


async def api(cluster: KubeClient, seconds: int) -> ObservedCluster:
    fix = "Is this machine in apiAllowedCidrs? See 'The API never answered' in the runbook"
    return await until("the API, which never answered", seconds, lambda: probe.observe(cluster), fix)


async def boot(
    cluster: KubeClient,
    manifests: Sequence[StagedManifest],
    seconds: int,
    progress: Callable[[str], None],
    *,
    mend: bool,
) -> None:
    """Waits until the first server's boot script has finished.

    User-data cannot be corrected. So with `mend`, the current objects of the running stage are applied too.
    """
    failure = stage = ""
    mended: set[str] = set()

    async def attempt() -> None:
        nonlocal failure, stage
        record = (await cluster.get(path("v1", "configmaps", SYSTEM, BOOT_RECORD)) or {}).get("data", {})
        if record.get("state") == "done" or (not record and await _taken_over(cluster, manifests)):
            return
        if stage != (stage := record.get("stage", "api")):
            progress(f"booting: {stage}")
        if mend and stage not in mended:
            for manifest in (manifest for manifest in manifests if manifest.boot and manifest.stage == stage):
                await cluster.apply(manifest.body)
            mended.add(stage)
        # Each attempt passes through the earlier stages again, which must not hide the one that fails.
        if record.get("error"):
            failure = f"stage {stage} failed: {record['error'].strip()}"
        raise NotYet(failure or f"stage {stage} has not finished")

    fix = "It keeps trying. Fix the cause and run `pulumi up`; see 'A boot stage failed' in the runbook"
    await until("the boot stages", seconds, attempt, fix)


async def _taken_over(cluster: KubeClient, manifests: Sequence[StagedManifest]) -> bool:
    """Whether Pulumi has applied the boot's last object. If so, the boot is over even without a record."""
    last = await cluster.get(path_of([manifest for manifest in manifests if manifest.boot][-1].body))
    return bool(last and "pulumi.com/patchFieldManager" in last["metadata"].get("annotations", {}))


async def kind(cluster: KubeClient, manifest: StagedManifest, seconds: int) -> None:
    """Waits for the manifest's CRD, because pulumi-kubernetes gives up after about half a minute."""

    async def attempt() -> None:
        await cluster.request("GET", path_of(manifest.body).rpartition("/")[0], limit="1")

    await until(f"the cluster to know the kind {manifest.body['kind']}", seconds, attempt)


async def default_class(cluster: KubeClient, region: RegionPlan) -> list[str]:
    """Makes the chosen class the default among ours. Returns other people's classes that also claim to be."""
    defaults = default_flags(await cluster.items(CLASSES))
    if region.storage not in defaults:
        raise NotYet("it does not exist")
    # The chosen one first, so that there is never none.
    for name in (region.storage, *({"local-path", *storage.CHARTS} - {region.storage})):
        if name in defaults and defaults.pop(name) != (name == region.storage):
            change = {"annotations": {DEFAULT_CLASS: str(name == region.storage).lower()}}
            purpose = f"make {region.storage} the only default among our StorageClasses"
            await cluster.patch(f"{CLASSES}/{name}", {"metadata": change}, purpose)
    return [name for name, default in defaults.items() if default]


async def confine_local_path(cluster: KubeClient, region: RegionPlan) -> None:
    """Lets local-path make volumes only on nodes that the autoscaler never deletes.

    k3s's manifest does not have this field, so k3s leaves it alone.
    """
    if not (found := await cluster.get(f"{CLASSES}/local-path")):
        return
    has = found.get("allowedTopologies", [])
    fixed = {"key": labels.POOL, "values": [pool.name for pool in region.pools if not pool.autoscale]}
    # A volume needs to match only one term, so each of the operator's terms gets our rule too.
    theirs = [[rule for rule in term["matchLabelExpressions"] if rule["key"] != labels.POOL] for term in has]
    terms = [[*rules, fixed] for rules in theirs or [[]]] if region.autoscaled else filter(None, theirs)
    if (wanted := [{"matchLabelExpressions": rules} for rules in terms]) != has:
        await cluster.patch(
            f"{CLASSES}/local-path",
            {"allowedTopologies": wanted or None},
            "set the nodes on which local-path may make volumes",
        )


async def rolled_out(cluster: KubeClient, workload: ObjectRef) -> None:
    """Raises NotYet until the Deployment or DaemonSet has an updated pod and a ready pod."""
    if not (body := await cluster.get(path_of(make(*workload)))):
        raise NotYet("it does not exist")
    status = body.get("status", {})
    current = status.get("observedGeneration", 0) >= body["metadata"].get("generation", 1)
    if not (current and (status.get("updatedNumberScheduled") or status.get("updatedReplicas"))):
        raise NotYet("it has no updated pod")
    # One pod is enough, because a server that is down must not hold up every later run.
    if not has_ready_pod(body):
        raise NotYet("it has no ready pod")

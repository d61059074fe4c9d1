"""The look at a running cluster with which every preview and update begins."""

import asyncio
from dataclasses import replace

import pulumi

from sovereign.components import keys
from sovereign.components.region import Region
from sovereign.components.runtime import known
from sovereign.errors import Edit, Problem, SovereignError
from sovereign.live.kube import probe
from sovereign.live.kube.client import KubeClient
from sovereign.live.waiting import NotYet, until
from sovereign.observed.cluster import ObservedCluster
from sovereign.observed.region import ObservedRegion
from sovereign.render import k3s
from sovereign.render.inputs import KeyPair
from sovereign.review import Rollout
from sovereign.review import cluster as rules


async def observe(region: Region) -> tuple[ObservedRegion, KubeClient | None]:
    """Adds what the cluster says to what Hetzner has said. Also returns the client, if it was answered."""
    rollout, plan = region.rollout, region.rollout.region
    addresses = {
        name: server.public_ip for name, server in rollout.existing.items() if server.is_control_plane
    }
    if rollout.halted or _restores_now(rollout) or not addresses:
        return rollout.observed, None
    await known(region.shared.firewall_id)  # This run may be the one that lets this machine in.
    if not (kubeconfig := await _kubeconfig(region, addresses)):
        return replace(rollout.observed, silence="Its keys are not in this stack's state."), None
    client = KubeClient(kubeconfig)
    patient = bool(rollout.record) and not pulumi.runtime.is_dry_run() and not rules.left_off(rollout)
    try:
        cluster = await _ask(client, plan.sovereign.timeouts.probe, patient=patient)
    except SovereignError as error:
        await client.close()
        return replace(rollout.observed, silence=str(error)), None
    return replace(rollout.observed, cluster=cluster), client


def _restores_now(rollout: Rollout) -> bool:
    return rollout.restoring and rollout.region.control_plane[0] in rollout.created


async def _kubeconfig(region: Region, addresses: dict[str, str]) -> str | None:
    """It needs nothing that this run has yet to make, so a preview sees what the update will see."""
    parts = (region.server_ca.certificate, region.client_ca.certificate, region.client_ca.key)
    server_ca, client_ca, client_key = [await known(part) for part in parts]
    if not (server_ca and client_ca and client_key):
        return None
    certificate, key = await known(region.admin.certificate), await known(region.admin.key)
    admin = (
        KeyPair(certificate, key)
        if certificate and key
        else keys.temporary_admin_certificate(KeyPair(client_ca, client_key))
    )
    return k3s.kubeconfig(addresses, server_ca, admin)


async def _ask(client: KubeClient, seconds: int, *, patient: bool) -> ObservedCluster:
    async def attempt() -> ObservedCluster:
        try:
            return await probe.observe(client)
        except NotYet as error:
            if patient:
                raise
            raise SovereignError(f"{error}.") from None

    return await until("its API", seconds, attempt)


async def missing_snapshot(region: Region) -> list[Problem]:
    """A restore deletes the old control plane, so the snapshot is looked for first."""
    if not _restores_now(region.rollout):
        return []
    from sovereign.live import s3  # The S3 client is slow to import.

    plan = region.rollout.region
    store, snapshots = plan.sovereign.object_storage, plan.sovereign.etcd_snapshots
    restore = plan.config.restore
    assert store and snapshots and restore
    access_key, secret_key = [
        await known(region.pending_inputs.secrets[key]) for key in (store.access_key, store.secret_key)
    ]
    if not access_key or not secret_key:
        return []
    access = s3.Store(store.url, store.signing_region, access_key, secret_key)
    found = await asyncio.to_thread(s3.snapshots, access, snapshots.bucket, plan.snapshot_folder)
    if restore.snapshot in [snapshot.name for snapshot in found]:
        return []
    path = (*plan.cluster_path, "restore", "snapshot")
    cause = f"{snapshots.bucket}/{plan.snapshot_folder} has no snapshot {restore.snapshot}."
    if not found:
        return [Problem(path, cause, "It has none at all: check sovereign:etcdSnapshots")]
    return [Problem(path, cause, "To take the newest", (Edit(path, found[-1].name),))]

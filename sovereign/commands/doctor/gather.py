"""Reads the stack's regions. It changes nothing, and what cannot be read is noted, not raised."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from ipaddress import IPv4Address
from urllib.parse import urlsplit

import yaml

from sovereign.commands.doctor.evidence import Evidence
from sovereign.errors import SovereignError
from sovereign.live import s3
from sovereign.live.hetzner import project
from sovereign.live.hetzner.client import HetznerClient
from sovereign.live.kube import mesh, probe
from sovereign.live.kube.client import REQUEST_SECONDS, ApiError, connect
from sovereign.live.kube.objects import LiveObjects
from sovereign.observed import queries
from sovereign.observed.cluster import MeshStatus, ObservedCluster
from sovereign.observed.objects import name
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Server
from sovereign.observed.stack import Deployment, RegionState, objects_of
from sovereign.plan import Plan, RegionPlan, labels, variables

HETZNER_SECONDS = 30


async def look_at_all(
    plan: Plan, stack: str, states: Mapping[str, RegionState], deployment: Deployment
) -> list[Evidence]:
    """Hetzner is asked once for all regions, while their clusters are read."""
    listing = asyncio.ensure_future(_project(plan, states))

    async def look(region: RegionPlan) -> Evidence:
        if not (state := states.get(region.name)):
            unbuilt = "The stack has not built this region."
            return Evidence(region, plan, stack, datetime.now(UTC), None, unbuilt, snapshots=unbuilt)
        (cluster, peers), snapshots, fault = await asyncio.gather(
            _cluster(region, state),
            asyncio.to_thread(_snapshots, region, state),
            _api_balancer_fault(region, state),
        )
        changed = [] if isinstance(cluster, str) else await _changed_objects(region, state, deployment)
        listed, now = await listing, datetime.now(UTC)
        return Evidence(
            region,
            plan,
            stack,
            now,
            state,
            cluster,
            listed,
            snapshots,
            peers,
            api_balancer_fault=fault,
            deployment=deployment,
            changed_objects=changed,
        )

    return await asyncio.gather(*map(look, plan.built))


async def _project(plan: Plan, states: Mapping[str, RegionState]) -> ObservedProject | str | None:
    if not (access := next((state.cloud for state in states.values() if state.cloud), None)):
        return None
    zone, owner = plan.config.dns.zone if plan.config.dns else None, access.owner
    try:
        if not (api := HetznerClient.open(access.token, access.endpoint)):
            return "There is no Hetzner token in the stack's state, or in HCLOUD_TOKEN."
        found = await project.read(api, owner, owner, access.server_ids, zone, HETZNER_SECONDS)
    except SovereignError as error:
        return str(error)
    if any(server.labels.get(labels.OWNER) == owner for server in found.of_type(Server)):
        return found
    # With the token of another project, everything would seem to be gone.
    gone = "Hetzner lists none of this stack's servers. They are gone, or the token is another project's."
    return str(found.unread.get("Server", gone))


async def _cluster(region: RegionPlan, state: RegionState) -> tuple[ObservedCluster | str, list[MeshStatus]]:
    hidden = (queries.hidden_variables(each.name) for each in variables.kustomizations(region.sovereign))
    seconds = region.sovereign.timeouts.probe
    async with connect(state.kubeconfig) as client:
        try:
            await asyncio.wait_for(client.context(), seconds)
        except (ApiError, TimeoutError) as error:
            return str(error) or f"No control-plane server answered within {seconds} s.", []
        cluster = await probe.survey(client, (*queries.for_doctor(), *hidden))
        pods = cluster.answers[queries.CILIUM_PODS]
        asks = region.meshed and region.peers
        peers = await mesh.ask(client, pods) if asks and not isinstance(pods, str) else []
    # An API that says it is ready and then refuses everything is no better than a dead one.
    if all(isinstance(answer, str) for answer in cluster.answers.values()):
        return str(cluster.answers[queries.BOOT]), []
    return cluster, peers


async def _changed_objects(region: RegionPlan, state: RegionState, deployment: Deployment) -> list[str] | str:
    stored, found = objects_of(deployment, region.prefix), []
    try:
        async with asyncio.timeout(REQUEST_SECONDS), connect(state.kubeconfig) as client:
            objects = LiveObjects(client)
            for (body, outputs), live in zip(stored, await objects.read([b for b, _ in stored]), strict=True):
                if what := await objects.difference(body, outputs, live):
                    found.append(f"{body['kind']} {name(body)} {what}")
    except (ApiError, TimeoutError) as error:
        return str(error) or f"Waited {REQUEST_SECONDS} s for the objects."
    return found


async def _api_balancer_fault(region: RegionPlan, state: RegionState) -> str | None:
    if not region.api_balancer:
        return None
    try:
        # Until the setting is applied, the state has no address, or still has the API's DNS name.
        address = IPv4Address(state.api_address or "")
    except ValueError:
        return "The stack has not built it. Run `pulumi up`."
    seconds = region.sovereign.timeouts.probe
    async with connect(_through(address, state.kubeconfig)) as cluster:
        try:
            await asyncio.wait_for(cluster.context(), seconds)
        except (ApiError, TimeoutError) as error:
            return str(error).partition(": ")[2] or f"{address} did not answer within {seconds} s."
    return None


def _through(address: IPv4Address, kubeconfig: str) -> str:
    """Keeps one context, so that no server can answer in the load balancer's place."""
    config = yaml.safe_load(kubeconfig)
    for cluster in (each["cluster"] for each in config["clusters"]):
        url = urlsplit(cluster["server"])
        cluster["server"] = f"{url.scheme}://{address}:{url.port}"
    return yaml.safe_dump(config | {"contexts": config["contexts"][:1]})


def _snapshots(region: RegionPlan, state: RegionState) -> list[s3.Snapshot] | str:
    storage, snapshots = region.sovereign.object_storage, region.sovereign.etcd_snapshots
    if not (storage and snapshots):
        return []
    if not state.s3_keys:
        return "The stack's state has no keys for the bucket; run `pulumi up`."
    store = s3.Store(storage.url, storage.signing_region, *state.s3_keys)
    try:
        return s3.snapshots(store, snapshots.bucket, region.snapshot_folder)
    except SovereignError as error:
        return str(error)

"""Reads a region and its bucket. It changes nothing, and what cannot be read is noted, not raised."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from sovereign.commands.doctor import api_balancer, peers
from sovereign.commands.doctor.nodes import read_servers
from sovereign.commands.doctor.seen import CILIUM_PODS, QUERIES, Evidence, MeshStatus, Query, hidden_variables
from sovereign.errors import SovereignError
from sovereign.live import s3
from sovereign.live.kube.client import REQUEST_SECONDS, ApiError, KubeClient, connect, path_of
from sovereign.observed.stack import RegionState
from sovereign.plan import RegionPlan, variables
from sovereign.render.kube import Object


async def look_at_all(
    regions: Sequence[RegionPlan], stack: str, states: Mapping[str, RegionState]
) -> list[Evidence]:
    """Hetzner is asked once for all regions, while their clusters are read."""
    looks = asyncio.gather(*(look(region, stack, states.get(region.name)) for region in regions))
    access = next((state.cloud for state in states.values() if state.cloud), None)
    servers = await read_servers(access) if access else None
    return [replace(seen, servers=servers) if seen.state else seen for seen in await looks]


async def look(region: RegionPlan, stack: str, state: RegionState | None) -> Evidence:
    if not state:
        unbuilt = "The stack has not built this region."
        return Evidence(region, stack, datetime.now(UTC), None, unbuilt, snapshots=unbuilt)
    (unreachable, answers, mesh), snapshots, fault = await asyncio.gather(
        _cluster(region, state),
        asyncio.to_thread(_snapshots, region, state),
        api_balancer.fault(region, state),
    )
    seen = Evidence(region, stack, datetime.now(UTC), state, unreachable, answers, snapshots, mesh=mesh)
    return replace(seen, api_balancer_fault=fault)


async def _cluster(
    region: RegionPlan, state: RegionState
) -> tuple[str | None, dict[Query, list[Object] | str], list[MeshStatus]]:
    queries = [
        *QUERIES,
        *(hidden_variables(each.name) for each in variables.kustomizations(region.sovereign)),
    ]
    seconds = region.sovereign.timeouts.probe
    async with connect(state.kubeconfig) as cluster:
        try:
            await asyncio.wait_for(cluster.context(), seconds)
        except (ApiError, TimeoutError) as error:
            return str(error) or f"No control-plane server answered within {seconds} s.", {}, []
        answers = await asyncio.gather(*(_answer(cluster, query) for query in queries))
        pods = answers[queries.index(CILIUM_PODS)]
        meshed = region.meshed and region.peers
        mesh = await peers.ask(cluster, pods) if meshed and not isinstance(pods, str) else []
    # An API that says it is ready and then refuses everything is no better than a dead one.
    unreachable = str(answers[0]) if all(isinstance(answer, str) for answer in answers) else None
    return unreachable, dict(zip(queries, answers, strict=True)), mesh


async def _answer(cluster: KubeClient, query: Query) -> list[Object] | str:
    metadata = {"namespace": query.namespace, "name": None}
    path = path_of({"apiVersion": query.api_version, "kind": query.kind, "metadata": metadata})
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            return await cluster.items(path, fieldSelector=query.fields, labelSelector=query.labels)
    except (ApiError, TimeoutError) as error:
        return str(error) or f"Waited {REQUEST_SECONDS} s for {path}."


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

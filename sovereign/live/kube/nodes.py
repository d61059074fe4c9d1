"""Nodes: reading them, waiting for them, and keeping their labels and taints as the plan has them."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from sovereign.live.kube.client import KubeClient, path
from sovereign.live.waiting import NotYet, until
from sovereign.observed.cluster import Node
from sovereign.observed.objects import annotation
from sovereign.plan import PoolPlan, RegionPlan, ServerPlan, labels
from sovereign.plan.model import Version
from sovereign.render.kube import CONTROL_PLANE, Object, taint
from sovereign.review.cluster import NODE_RUNBOOK
from sovereign.sentinel import condition

NODES = path("v1", "nodes")
# The labels and taints that we have set, so that we take away none but those.
MANAGED = f"{labels.OURS}managed"
# An update has taken the Node out of service. The value is "true" if it also cordoned it.
CORDONED = f"{labels.OURS}cordoned"
# The topics that a settings Job was delivering, until its outcome is known.
SETTINGS_PENDING = f"{labels.OURS}settings-pending"
LEAVE_ETCD, LEFT_ETCD = "etcd.k3s.cattle.io/remove", "etcd.k3s.cattle.io/removed-node-name"
ETCD_MEMBER = "etcd.k3s.cattle.io/node-name"
ENCRYPTION = "k3s.io/encryption-config-hash"
# A Node that came back from a snapshot keeps the provider id of the server that was lost.
SERVER_ID = f"{labels.OURS}server-id"


def node(body: Object) -> Node:
    metadata, spec, status = body["metadata"], body.get("spec", {}), body.get("status", {})
    release = re.match(
        r"v\d+\.\d+\.\d+(-rc\d+)?(\+k3s\d+)?", status.get("nodeInfo", {}).get("kubeletVersion", "")
    )
    annotations = metadata.get("annotations", {})
    provider, _, server_id = spec.get("providerID", "").partition("://")
    taints, managed = spec.get("taints", ()), _managed(body)
    return Node(
        name=metadata["name"],
        control_plane=CONTROL_PLANE in metadata.get("labels", {}),
        ready=condition(body, "Ready").get("status") == "True",
        version=Version.of(release[0]) if release else None,
        labels=metadata.get("labels", {}),
        server_id=annotations.get(SERVER_ID, server_id if provider == "hcloud" else None),
        boot_id=status.get("nodeInfo", {}).get("bootID", ""),
        cordoned=spec.get("unschedulable", False),
        in_maintenance=CORDONED in annotations,
        # Once k3s has removed the member, it takes the request and the member's name off the Node.
        left_etcd=annotations.get(LEAVE_ETCD) == "true"
        or (LEFT_ETCD in annotations and ETCD_MEMBER not in annotations),
        settings_pending=tuple(annotations.get(SETTINGS_PENDING, "").split()),
        encryption=annotations.get(ENCRYPTION, ""),
        taints=tuple(map(_taint_text, taints)),
        our_taints=tuple(_taint_text(t) for t in taints if [t["key"], t["effect"]] in managed["taints"]),
        our_labels=frozenset(managed["labels"]),
    )


def _taint_text(given: Object) -> str:
    return f"{given['key']}={given.get('value', '')}:{given['effect']}".replace("=:", ":")


def _managed(body: Object) -> Object:
    return dict(json.loads(annotation(body, MANAGED) or '{"labels": [], "taints": []}'))


async def read(cluster: KubeClient) -> dict[str, Node]:
    return {body["metadata"]["name"]: node(body) for body in await cluster.items(NODES)}


async def assign(cluster: KubeClient, name: str, server_id: str) -> None:
    """Hetzner's cloud controller would try to make the lost server a target, and fail on every Service."""
    excluded = {"node.kubernetes.io/exclude-from-external-load-balancers": "true"}
    await cluster.patch(
        f"{NODES}/{name}", {"metadata": {"annotations": {SERVER_ID: server_id}, "labels": excluded}}
    )


async def cordon(cluster: KubeClient, name: str) -> None:
    """A cordon that someone else set is never lifted by us."""
    if body := await cluster.get(f"{NODES}/{name}"):
        marked = annotation(body, CORDONED) == "true"
        ours = marked or not body.get("spec", {}).get("unschedulable")
        change = {"metadata": {"annotations": {CORDONED: str(ours).lower()}}, "spec": {"unschedulable": True}}
        await cluster.patch(f"{NODES}/{name}", change)


async def uncordon(cluster: KubeClient, name: str) -> None:
    body = await cluster.get(f"{NODES}/{name}")
    if body and (mark := annotation(body, CORDONED)):
        spec = {"unschedulable": None} if mark == "true" else {}
        await cluster.patch(f"{NODES}/{name}", {"metadata": {"annotations": {CORDONED: None}}, "spec": spec})


async def wait(
    cluster: KubeClient, what: str, seconds: int, *, ready: Collection[str], rebooted: Collection[Node] = ()
) -> dict[str, Node]:
    """`rebooted` holds Nodes as they were before their servers were restarted."""

    async def attempt() -> dict[str, Node]:
        found = await read(cluster)
        faults = [f"{name} never joined" for name in ready if name not in found]
        faults += [f"{name} is not Ready" for name in ready if name in found and not found[name].ready]
        # A Node stays Ready for a while after its server has lost power.
        if not faults:
            faults = [f"{n.name} has not come back" for n in rebooted if found[n.name].boot_id == n.boot_id]
        if faults:
            raise NotYet(", ".join(faults))
        return found

    return await until(what, seconds, attempt, NODE_RUNBOOK)


async def sync(cluster: KubeClient, region: RegionPlan, skipped: Collection[str] = ()) -> None:
    """k3s reads labels and taints only when a node first joins."""

    async def attempt() -> None:
        planned = {server.name: server for server in region.servers}
        for body in await cluster.items(NODES):
            name = body["metadata"]["name"]
            group = region.pool_of_group.get(body["metadata"].get("labels", {}).get(labels.NODE_GROUP))
            pool = _with_topology(body, planned[name]) if name in planned else group
            if pool and name not in skipped and (change := changes(body, pool)):
                # The planner announces a pool's own labels and taints.
                has, own = (
                    body["metadata"].get("labels", {}),
                    planned[name].pool.labels if name in planned else pool.labels,
                )
                moved = any(has.get(key) != value for key, value in pool.labels.items() if key not in own)
                purpose = "set the Nodes' labels for their location and size" if moved else ""
                await cluster.patch(f"{NODES}/{name}", change, purpose)

    await until("the API to accept the nodes' labels and taints", region.sovereign.timeouts.nodes, attempt)


def _with_topology(body: Object, server: ServerPlan) -> PoolPlan:
    """A value that the stack file or a cloud controller has given stays. k3s itself writes only "k3s"."""
    metadata = body["metadata"]
    managed = _managed(body)["labels"]
    usual = labels.topology(server.location, server.size).items()
    free = {k: v for k, v in usual if k in managed or metadata.get("labels", {}).get(k, "k3s") == "k3s"}
    return replace(server.pool, labels={**free, **server.pool.labels})


def changes(body: Object, pool: PoolPlan) -> Object | None:
    """The patch that brings a Node in line with its pool."""
    metadata, spec = body["metadata"], body.get("spec", {})
    current = metadata.get("labels", {})
    wanted = [taint(text) for text in pool.taints]
    before = _managed(body)
    now = {"labels": sorted(pool.labels), "taints": [[t["key"], t["effect"]] for t in wanted]}
    foreign = [
        t for t in spec.get("taints", ()) if [t["key"], t["effect"]] not in before["taints"] + now["taints"]
    ]
    in_place = pool.labels.items() <= current.items() and all(t in spec.get("taints", ()) for t in wanted)
    if before == now and in_place:
        return None
    return {
        "metadata": {
            # Taints are replaced as a whole, so the patch must fail if the Node has changed meanwhile.
            "resourceVersion": metadata["resourceVersion"],
            "labels": dict.fromkeys(before["labels"]) | dict(pool.labels),
            "annotations": {MANAGED: json.dumps(now)},
        },
        "spec": {"taints": foreign + wanted},
    }


async def remove(cluster: KubeClient, name: str, seconds: int) -> None:
    """For a control-plane node, k3s takes the etcd member out before it lets the Node go."""

    async def gone() -> None:
        if await cluster.get(f"{NODES}/{name}"):
            raise NotYet("it is still there")

    await until(f"the API to delete the Node {name}", seconds, partial(cluster.delete, f"{NODES}/{name}"))
    await until(f"the Node {name} to go", seconds, gone)

"""kured's sentinel command. It exits with 0 if this node needs a reboot and the cluster can spare it now.

kured itself looks neither at other nodes nor at etcd. It runs this every minute, with the host's Python,
from a ConfigMap that is mounted beside the pod's token. So this file may import only the standard library.

With the argument `drained`, it checks the cluster's health once more, just before the reboot.
"""

import json
import os
import ssl
import sys
import urllib.request
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

ROOT = Path(os.environ.get("SOVEREIGN_ROOT", "/"))
NAME, NAMESPACE = "sovereign-kured", "kube-system"
DAEMONSETS, NODES = "/apis/apps/v1/daemonsets", "/api/v1/nodes"
BUDGETS = "/apis/policy/v1/poddisruptionbudgets"
DAEMONSET = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/{NAME}"
LOCK = "weave.works/kured-node-lock"
# The name in which an update holds the lock. No Node can have it.
UPDATE = "pulumi up"
# On a Node that needs a reboot: since when, in which boot, what blocks it, and when it last held the lock.
WAITING = "sovereign/reboot"
# A drain that fails has moved other pods for nothing, so it is tried once in each day's window.
RETRY = timedelta(hours=20)
REQUEST_SECONDS = 10
UTC = timezone.utc  # noqa: UP017 - Ubuntu 22.04 has Python 3.10

Json = dict[str, Any]


def moment(text: str) -> datetime:
    """kured and Kubernetes both write UTC, and kured adds nanoseconds."""
    return datetime.fromisoformat(text[:19]).replace(tzinfo=UTC)


def stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def annotation(item: Json, key: str) -> Json:
    return dict(json.loads(item["metadata"].get("annotations", {}).get(key) or "{}"))


def holder(daemonset: Json, now: datetime) -> str:
    """Empty if the lock is free, or has expired."""
    lock = annotation(daemonset, LOCK)
    expired = lock.get("TTL") and now - moment(lock["created"]) >= timedelta(seconds=lock["TTL"] / 1e9)
    return "" if expired else str(lock.get("nodeID", ""))


def lock_change(daemonset: Json, lock: "Json | None") -> Json:
    """A patch that the API server refuses if the DaemonSet has changed since it was read."""
    version = daemonset["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "annotations": {LOCK: lock and json.dumps(lock)}}}


def is_ours(daemonset: Json) -> bool:
    return (daemonset["metadata"]["namespace"], daemonset["metadata"]["name"]) == (NAMESPACE, NAME)


def is_kured(daemonset: Json) -> bool:
    images = (each.get("image", "") for each in daemonset["spec"]["template"]["spec"]["containers"])
    return any(image.partition("@")[0].rpartition("/")[2].partition(":")[0] == "kured" for image in images)


def condition(node: Json, kind: str) -> Json:
    return next((each for each in node.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def faults(name: str, nodes: dict[str, Json]) -> Iterator[str]:
    """Why the cluster cannot spare this node."""
    voters = [
        each
        for each, node in nodes.items()
        if "node-role.kubernetes.io/etcd" in node["metadata"].get("labels", {})
    ]
    for each, node in nodes.items():
        if condition(node, "Ready").get("status") != "True":
            yield f"{each} is not Ready"
        elif each in voters and (vote := condition(node, "EtcdIsVoter")).get("status") != "True":
            yield f"{each} is not a healthy etcd voter ({vote.get('reason', 'k3s has not said')})"
    if name in voters and len(voters) == 2:
        yield "etcd has two voters, and needs both"


def takes_pods(node: Json) -> bool:
    taints = node["spec"].get("taints", ())
    return not node["spec"].get("unschedulable") and all(t["effect"] == "PreferNoSchedule" for t in taints)


def obstacles(name: str, nodes: dict[str, Json], daemonsets: list[Json]) -> Iterator[str]:
    """Why kured should not begin with this node."""
    yield from faults(name, nodes)
    # After a drain that fails, kured would lift that cordon.
    if nodes[name]["spec"].get("unschedulable"):
        yield "it is cordoned"
    for other in (each["metadata"] for each in daemonsets if is_kured(each) and not is_ours(each)):
        yield f"another kured runs as {other['namespace']}/{other['name']}"
    ours = next(filter(is_ours, daemonsets))["spec"]["template"]["spec"]["containers"][0]
    drains = not any(word.startswith("--drain-pod-selector") for word in ours.get("args", ()))
    if drains and [each for each, node in nodes.items() if takes_pods(node)] == [name]:
        # Such a drain would keep all other pods down until it timed out. Longhorn lifts its own budgets.
        for budget in request(BUDGETS)["items"]:
            status, where = budget.get("status", {}), "{namespace}/{name}".format_map(budget["metadata"])
            holds = status.get("currentHealthy", 0) > status.get("disruptionsAllowed", 0)
            if holds and not where.startswith("longhorn-system/"):
                yield f"no other node can take the pods of the disruption budget {where}"


def request(path: str, change: "Json | None" = None) -> Json:
    here, host = Path(sys.argv[0]).parent, os.environ["KUBERNETES_SERVICE_HOST"]
    call = urllib.request.Request(
        f"https://{host}:{os.environ['KUBERNETES_SERVICE_PORT']}{path}",
        json.dumps(change).encode() if change else None,
        {
            "Authorization": f"Bearer {(here / 'token').read_text().strip()}",
            "Content-Type": "application/merge-patch+json",
        },
        method="PATCH" if change else "GET",
    )
    context = ssl.create_default_context(cafile=here / "ca.crt")
    # From Python 3.13 on this is set, and it refuses certificates that Kubernetes' own clients accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with urllib.request.urlopen(call, timeout=REQUEST_SECONDS, context=context) as answer:
        return dict(json.load(answer))


def read_nodes() -> dict[str, Json]:
    return {each["metadata"]["name"]: each for each in request(NODES)["items"]}


def blocked(name: str, now: datetime) -> str:
    """Why this node may not reboot now. It is also written on the Node, for `sovereign doctor`."""
    nodes, daemonsets = read_nodes(), request(DAEMONSETS)["items"]
    ours = next(filter(is_ours, daemonsets))
    boot, before = nodes[name]["status"]["nodeInfo"]["bootID"], annotation(nodes[name], WAITING)
    note = dict(before) if before.get("boot") == boot else {"since": stamp(now), "boot": boot}
    reasons, locked_by = list(obstacles(name, nodes, daemonsets)), holder(ours, now)
    if locked_by == name:
        reasons, note["tried"] = [], annotation(ours, LOCK)["created"]
    elif locked_by == UPDATE or locked_by in nodes:
        reasons.append(f"{locked_by} holds the lock")
    elif locked_by:
        request(DAEMONSET, lock_change(ours, None))
    if locked_by != name and "tried" in note and now - moment(note["tried"]) < RETRY:
        reasons.append("its last drain failed")
    note["blocked"] = "; ".join(reasons[:5])
    if note != before:
        request(f"{NODES}/{name}", {"metadata": {"annotations": {WAITING: json.dumps(note)}}})
    return str(note["blocked"])


def main() -> int:
    if not (ROOT / "run/reboot-required").exists():
        return 1
    try:
        name = os.environ["KURED_NODE_ID"]
        reason = "; ".join(faults(name, read_nodes())) if sys.argv[1:] else blocked(name, datetime.now(UTC))
    except (OSError, ValueError, LookupError, StopIteration) as error:
        reason = f"the cluster could not be read: {error!r}"
    if not reason:
        return 0
    # kured logs the output for every code but 0 and 1.
    print(f"This node needs a reboot, but {reason}.")
    return 2


if __name__ == "__main__":
    sys.exit(main())

"""A cluster in memory, and a clock that jumps to the end of each sleep."""

import asyncio
import copy
import re
import selectors

from sovereign.errors import Source
from sovereign.live.actions import LiveActions
from sovereign.live.kube.client import ApiError, KubeClient, path_of
from sovereign.render.kube import CONTROL_PLANE, make

OWNED = {"ownerReferences": [{"kind": "ReplicaSet", "controller": True}]}


class _Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


def run(coroutine):
    clock = _Clock()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(coroutine)


def merged(body, change):
    """A JSON merge patch."""
    if not isinstance(change, dict):
        return change
    body = body if isinstance(body, dict) else {}
    return {key: value for key, value in body.items() if key not in change} | {
        key: merged(body.get(key), value) for key, value in change.items() if value is not None
    }


class Fake(KubeClient):
    def __init__(self, *bodies):
        self.objects, self.writes, self.budgeted, self.later = {}, [], set(), {}
        self._context = None
        self.put(*bodies)

    def put(self, *bodies):
        self.objects |= {path_of(body): body for body in bodies}

    def at(self, seconds, *bodies):
        """What the cluster will hold from then on."""
        self.later[seconds] = bodies
        return self

    def named(self, name):
        return next((body for body in self.objects.values() if body["metadata"]["name"] == name), None)

    async def context(self):
        return "catalyst-t-example-org-cp1"

    async def close(self):
        pass

    async def request(self, method, path, body=None, kind=None, **query):
        for due in sorted(due for due in self.later if due <= asyncio.get_running_loop().time()):
            self.put(*self.later.pop(due))
        if method == "GET":
            return copy.deepcopy(self.objects.get(path) or self._list(path, query))
        path = path.removesuffix("/eviction")
        name = path.rpartition("/")[2]
        if path not in self.objects and "fieldManager" not in query:
            raise ApiError("not found", 404)
        if method == "POST" and name in self.budgeted:
            raise ApiError("too many requests", 429)
        if "dryRun" in query:
            return merged(self.objects.get(path), body)
        self.writes.append((method, name))
        if method == "PATCH":
            self.objects[path] = merged(self.objects.get(path), body)
        else:
            del self.objects[path]
        return {}

    def _list(self, path, query):
        field, _, value = query.get("fieldSelector", "").partition("=")
        part, _, key = field.partition(".")
        items = [
            body
            for place, body in self.objects.items()
            if path in (holder := place.rpartition("/")[0], re.sub("/namespaces/[^/]+", "", holder))
            or (path.endswith("/pods") and body["kind"] == "Pod")
            if not field or body[part][key] == value
        ]
        if not items:
            raise ApiError("not found", 404)
        return {"items": items}


def actions(cluster, region, hetzner=None):
    """Each server's id is its name. The warnings are kept in `cluster.warnings`."""

    async def ids():
        return {server.name: server.name for server in region.servers}

    cluster.warnings = []
    return LiveActions(
        region, Source(), "prod", False, cluster, hetzner, ids, list, None, print, cluster.warnings.append
    )


def node(name, *, ready=True, boot="1", release="v1.35.3+k3s1", metadata=None, **spec):
    own = {"labels": {CONTROL_PLANE: "true"} if "cp" in name else {}, "resourceVersion": "1"}
    status = {
        "conditions": [{"type": "DiskPressure", "status": "True"}, {"type": "Ready", "status": str(ready)}],
        "nodeInfo": {"kubeletVersion": release, "bootID": boot},
    }
    return make("v1", "Node", None, name, metadata=own | (metadata or {}), spec=spec, status=status)


def pod(name, on="w1", phase="Running", **metadata):
    return make("v1", "Pod", "app", name, metadata=metadata, spec={"nodeName": on}, status={"phase": phase})


def volume(name, storage_class, claimed=True, **spec):
    spec |= {"claimRef": {"namespace": "app", "name": name}} if claimed else {}
    return make(
        "v1", "PersistentVolume", None, f"pv-{name}", spec={"storageClassName": storage_class, **spec}
    )


def pinned(key, value, kind="matchExpressions"):
    return {"required": {"nodeSelectorTerms": [{kind: [{"key": key, "operator": "In", "values": [value]}]}]}}

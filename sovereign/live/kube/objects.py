"""Our objects as the cluster holds them, and who owns which of their fields.

The API server records the owners in `metadata.managedFields`, with one tree of fields for each manager. In
that tree, `f:name` is a field, `k:{...}` and `v:...` are items of a list, and `.` is the parent itself.
"""

import asyncio
import json
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from sovereign.live.kube.client import ApiError, KubeClient, path, path_of
from sovereign.merging import merge
from sovereign.render.kube import FIELD_MANAGER, UNMANAGED, Object

HAND_MANAGER = "added-with-kubectl"
# When pulumi-kubernetes updates an object, it drops the undeclared fields of managers with these prefixes.
_TAKEN_OVER = ("kubectl", "before-first-apply")
# It holds a copy of what kubectl applied, secrets included, so it is not worth keeping.
_LAST_APPLIED = {"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": ""}}}
# Flux puts one of these on each object that it applies.
_FLUX_LABELS = {"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}
_ABSENT = object()


class LiveObjects:
    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._kinds: dict[tuple[str, str], Object] = {}

    async def read(self, bodies: Sequence[Object]) -> list[Object | None]:
        """For each body, the cluster's object of that name, or None if it has none."""
        # A guessed plural could make an object look missing, and a missing one may be replaced.
        versions = list({b["apiVersion"] for b in bodies if (b["apiVersion"], b["kind"]) not in self._kinds})
        listings = await asyncio.gather(*(self._client.get(path(version, "")) for version in versions))
        for version, listing in zip(versions, listings, strict=True):
            served = (listing or {}).get("resources", [])
            self._kinds |= {(version, each["kind"]): each for each in served if "/" not in each["name"]}
        return await asyncio.gather(*(self._client.get(self._path(body)) for body in bodies))

    async def keep_additions(self, body: Object, live: Object) -> None:
        """Gives the fields that kubectl added to a manager whose fields the provider leaves alone."""
        metadata = live["metadata"]
        if owners := _with_additions_kept(metadata.get("managedFields", []), merge(_LAST_APPLIED, body)):
            # With the version, the API server refuses the patch if the object has changed since it was read.
            change = {"resourceVersion": metadata["resourceVersion"], "managedFields": owners}
            await self._client.patch(self._path(body), {"metadata": change})

    async def difference(self, body: Object, stored: Object, live: Object | None) -> str | None:
        """What has happened behind Pulumi's back to an object that it has applied. `stored` is its record."""
        if _is_given_away(body) or not is_applied(body, stored):
            return None
        if live and not differs(body, live):
            return None
        if not live or "deletionTimestamp" in live["metadata"]:
            return "was deleted"
        # An item that was added to a list may be one that an apply leaves alone.
        try:
            applied = await self.apply(body, dryRun="All")
        except ApiError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
            return "was changed"
        return "was changed" if _content(applied) != _content(live) else None

    async def apply(self, body: Object, **query: str) -> Object:
        return await self._client.apply(body, self._path(body), **query)

    def _path(self, body: Object) -> str:
        if not (kind := self._kinds.get((body["apiVersion"], body["kind"]))):
            return path_of(body)
        namespace = body["metadata"].get("namespace", "default") if kind["namespaced"] else None
        return path(body["apiVersion"], kind["name"], namespace, body["metadata"]["name"])


def differs(body: Object, live: Object) -> bool:
    """An object that Flux has applied too is left to Flux."""
    if _FLUX_LABELS & live["metadata"].get("labels", {}).keys():
        return False
    return "deletionTimestamp" in live["metadata"] or not _contains(live, body)


def _is_given_away(body: Object) -> bool:
    """Whether it is a chart that Flux has taken over, or a Secret that its reader deletes."""
    notes = body["metadata"].get("annotations", {})
    return UNMANAGED in notes or any(k.endswith("/single-use") and v == "true" for k, v in notes.items())


def _content(live: Object) -> Object:
    metadata = {key: live["metadata"].get(key) for key in ("labels", "annotations")}
    return live | {"metadata": metadata, "status": None}


def is_suspended(live: Object) -> bool:
    group = live["apiVersion"].partition("/")[0]
    return group.endswith(".fluxcd.io") and bool(live.get("spec", {}).get("suspend"))


def is_applied(body: Object, live: Object) -> bool:
    """Whether `live` has all that `body` declares, and no field that only an earlier body declared."""
    if not (owners := live["metadata"].get("managedFields")):
        return _contains(live, body)
    ours = (each for each in owners if (each["manager"], each["operation"]) == (FIELD_MANAGER, "Apply"))
    # Pulumi fills an output that the object lacks with the input of that name, but then it has no owner.
    owned = {key.removeprefix("f:") for each in owners for key in each.get("fieldsV1", {})}
    return (
        _contains(live, body)
        and body.keys() <= owned | {"apiVersion", "kind", "metadata"}
        and not any(_split(each.get("fieldsV1", {}), body)[1] for each in ours)
    )


def _contains(live: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_contains(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(live) == len(wanted) and all(map(_contains, live, wanted))
    # The API server leaves out empty values.
    return bool(live == wanted) or (live is None and not wanted)


def _with_additions_kept(owners: list[Object], body: Object) -> list[Object] | None:
    """The new `managedFields`, or None if kubectl has added nothing."""
    kept, added = [], dict[str, Object]()
    for owner in owners:
        if owner["manager"].startswith(_TAKEN_OVER) and not owner.get("subresource"):
            declared, others = _split(owner.get("fieldsV1", {}), body)
            if others:
                entry = owner | {"manager": HAND_MANAGER, "operation": "Update", "fieldsV1": others}
                added[owner["apiVersion"]] = merge(added.get(owner["apiVersion"], {}), entry)
            kept += [owner | {"fieldsV1": declared}] if declared else []
        else:
            kept.append(owner)
    if not added:
        return None
    # A manager has only one entry for each API version.
    for owner in [each for each in kept if each["manager"] == HAND_MANAGER and each["apiVersion"] in added]:
        added[owner["apiVersion"]] = merge(owner, added[owner["apiVersion"]])
        kept.remove(owner)
    return [*kept, *added.values()]


def _split(fields: Object, value: Any) -> tuple[Object, Object]:
    """Divides a manager's tree into the fields that `value` has and the others."""
    declared, others = {}, {}
    for key, below in fields.items():
        if (part := _part(value, key)) is _ABSENT:
            others[key] = below
            continue
        inside, outside = _split(below, part)
        if inside or not outside:
            declared[key] = inside
        if outside:
            others[key] = outside
    return declared, others


def _part(value: Any, key: str) -> Any:
    form, _, name = key.partition(":")
    if form == "f":
        return value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    if form not in ("k", "v"):
        return value
    wanted = json.loads(name)
    for item in value if isinstance(value, list) else ():
        # An item may leave out a key that has a default, such as a port's protocol.
        if item == wanted if form == "v" else all(item.get(k, v) == v for k, v in wanted.items()):
            return item
    return _ABSENT

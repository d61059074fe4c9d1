"""Pulumi's provider protocol, which the daemon serves for the stand-ins."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from google.rpc import status_pb2
from pulumi.runtime.proto import plugin_pb2, provider_pb2

from sovereign.components import sdk
from sovereign.sandbox.assets import table
from sovereign.sandbox.state import Json, RefusedError, SandboxState

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
SECRET = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"}
JOURNALED = ("Create", "Update", "Delete", "Read", "Invoke")


def secret(value: object) -> Json:
    return {**SECRET, "value": value}


def rule(provider: str, name: str) -> Any:
    return table("providers/rules")[provider][name]


def known(value: object) -> bool:
    return UNKNOWN not in json.dumps(value)


class UnfinishedError(RefusedError):
    """A create or update that failed halfway. The engine records it, and updates the resource next time."""

    def __init__(self, reason: str, id: str, outputs: Json, inputs: Json) -> None:
        super().__init__(reason)
        self.id, self.outputs = id, outputs
        self.status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=reason)
        self.status.details.add().Pack(
            provider_pb2.ErrorResourceInitFailed(
                id=id, properties=packed(outputs), inputs=packed(inputs), reasons=[reason]
            )
        )


class StandIn:
    """One configured instance of a provider, on plain values.

    It does not accept secrets, so the engine unwraps them, and marks the outputs of the same name again.
    """

    def __init__(self, world: SandboxState, token: str = "") -> None:
        """`token` is the HCLOUD_TOKEN of the engine's environment."""
        self.world, self.token = world, token

    def configure(self, config: Json) -> None:
        pass

    def config_replaces(self, old: Json, new: Json) -> list[str]:
        return []

    def check(self, kind: str, name: str, old: Json, new: Json) -> Json:
        return new

    def last_seen(self, kind: str, outputs: Json, old: Json, new: Json) -> Json:
        """What a diff compares the new inputs with."""
        return old

    def replaces(self, kind: str, outputs: Json, old: Json, new: Json) -> list[str]:
        """The properties that force a replacement."""
        raise NotImplementedError

    def deletes_first(self, old: Json, new: Json) -> bool:
        return False

    def preview(self, kind: str, outputs: Json, old: Json, new: Json) -> Json:
        return outputs | new

    def create(self, kind: str, inputs: Json) -> tuple[str, Json]:
        raise NotImplementedError

    def update(self, kind: str, id: str, outputs: Json, inputs: Json) -> Json:
        return outputs | inputs

    def read(self, kind: str, id: str, outputs: Json, inputs: Json) -> tuple[Json, Json] | None:
        """Outputs and inputs, unless the resource is gone."""
        return outputs, inputs

    def delete(self, kind: str, id: str, outputs: Json, seconds: float = 0) -> None:
        """`seconds` is the resource's custom timeout, or 0 if it has none."""

    def invoke(self, function: str, arguments: Json) -> Json:
        raise RefusedError(f"the sandbox has no function {function}")


def plain(struct: Any) -> Json:
    return dict(sdk.plain(json_format.MessageToDict(struct)))


def packed(value: Json) -> Any:
    return json_format.ParseDict(value, struct_pb2.Struct())


def changes(old: Json, new: Json, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each differing property path, with ADD, DELETE or UPDATE."""
    for key in sorted(old.keys() | new.keys()):
        path = f"{prefix}.{key}".lstrip(".") if key.isidentifier() else f"{prefix}[{json.dumps(key)}]"
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from changes(before, after, path)
        elif before != after:
            yield path, "ADD" if before is None else "DELETE" if after is None else "UPDATE"


def diff(old: Json, new: Json, replaces: list[str], delete_first: bool = False) -> Any:
    found = dict.fromkeys(replaces, "UPDATE") | dict(changes(old, new))
    tops = {path: path.split(".")[0].split("[")[0] for path in found}
    detail = provider_pb2.PropertyDiff
    return provider_pb2.DiffResponse(
        changes=provider_pb2.DiffResponse.DIFF_SOME if found else provider_pb2.DiffResponse.DIFF_NONE,
        diffs=sorted(set(tops.values())),
        replaces=replaces,
        deleteBeforeReplace=delete_first,
        hasDetailedDiff=True,
        detailedDiff={
            path: detail(kind=detail.Kind.Value(kind + "_REPLACE" * (tops[path] in replaces)), inputDiff=True)
            for path, kind in found.items()
        },
    )


def parsed(method: str, content: bytes) -> Any:
    name = (
        provider_pb2.DESCRIPTOR.services_by_name["ResourceProvider"].methods_by_name[method].input_type.name
    )
    return getattr(provider_pb2, name, empty_pb2.Empty).FromString(content)


@contextmanager
def journaled(world: SandboxState, method: str, request: Any) -> Iterator[Json]:
    """The journal's entry for a call, which is written when the call ends."""
    types, _, name = getattr(request, "urn", "").split("::", 2)[-1].partition("::")
    entry: Json = {
        "type": getattr(request, "tok", types.rpartition("$")[2]),
        "name": name,
        "start": time.time(),
    }
    try:
        yield entry
    finally:
        if method == "Invoke" or (method in JOURNALED and not getattr(request, "preview", False)):
            world.journal(method.lower(), **entry)


class Servicer(grpc.GenericRpcHandler):  # type: ignore[misc]
    """The methods of the gRPC service. The engine copes with those that are missing."""

    def __init__(self, provider: StandIn, version: str) -> None:
        self.provider = provider
        self.version = version

    def GetPluginInfo(self, kind: str, request: Any) -> Any:
        return plugin_pb2.PluginInfo(version=self.version)

    def Configure(self, kind: str, request: Any) -> Any:
        self.provider.configure(plain(request.args))
        return provider_pb2.ConfigureResponse(supportsPreview=True)

    def DiffConfig(self, kind: str, request: Any) -> Any:
        old, new = plain(request.old_inputs), plain(request.news)
        return diff(old, new, self.provider.config_replaces(old, new))

    def Check(self, kind: str, request: Any) -> Any:
        name = request.urn.rpartition("::")[2]
        inputs = self.provider.check(kind, name, plain(request.olds), plain(request.news))
        return provider_pb2.CheckResponse(inputs=packed(inputs))

    def Diff(self, kind: str, request: Any) -> Any:
        old, new = plain(request.old_inputs), plain(request.news)
        old = self.provider.last_seen(kind, plain(request.olds), old, new) | _ignored(request)
        replaces = self.provider.replaces(kind, plain(request.olds), old, new)
        return diff(old, new, replaces, self.provider.deletes_first(old, new))

    def Create(self, kind: str, request: Any) -> Any:
        inputs = plain(request.properties)
        if request.preview:
            return provider_pb2.CreateResponse(properties=packed(self.provider.preview(kind, {}, {}, inputs)))
        id, outputs = self.provider.create(kind, inputs)
        return provider_pb2.CreateResponse(id=id, properties=packed(outputs))

    def Update(self, kind: str, request: Any) -> Any:
        outputs, new = plain(request.olds), plain(request.news)
        if request.preview:
            outputs = self.provider.preview(kind, outputs, plain(request.old_inputs), new)
        else:
            outputs = self.provider.update(kind, request.id, outputs | _ignored(request), new)
        return provider_pb2.UpdateResponse(properties=packed(outputs))

    def Read(self, kind: str, request: Any) -> Any:
        found = self.provider.read(kind, request.id, plain(request.properties), plain(request.inputs))
        if found is None:
            return provider_pb2.ReadResponse()
        return provider_pb2.ReadResponse(id=request.id, properties=packed(found[0]), inputs=packed(found[1]))

    def Delete(self, kind: str, request: Any) -> Any:
        self.provider.delete(kind, request.id, plain(request.properties), request.timeout)
        return empty_pb2.Empty()

    def Invoke(self, kind: str, request: Any) -> Any:
        result: Json = {"return": packed(self.provider.invoke(kind, plain(request.args)))}
        return provider_pb2.InvokeResponse(**result)

    def service(self, details: Any) -> Any:
        method = details.method.removeprefix("/pulumirpc.ResourceProvider/")
        if not hasattr(self, method):
            return None

        def answer(content: bytes, context: Any) -> Any:
            request = parsed(method, content)
            with journaled(self.provider.world, method, request) as entry:
                try:
                    return getattr(self, method)(
                        entry["type"].rpartition(":")[2], request
                    ).SerializeToString()
                except RefusedError as error:
                    entry["error"] = str(error)
                    if isinstance(error, UnfinishedError):
                        details = error.status.SerializeToString()
                        context.set_trailing_metadata([("grpc-status-details-bin", details)])
                    context.abort(grpc.StatusCode.UNKNOWN, str(error))

        return grpc.unary_unary_rpc_method_handler(answer)


def _ignored(request: Any) -> Json:
    """A real provider takes the new values of `ignoreChanges` for the ones that the resource has."""
    return {key: value for key, value in plain(request.news).items() if key in request.ignoreChanges}

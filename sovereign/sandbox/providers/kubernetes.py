"""The kubernetes provider: real server-side apply, with pulumi-kubernetes's rules around it."""

import asyncio
import base64
import functools
import secrets
import threading
import time
import weakref
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import yaml
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from sovereign.live.kube.client import CONNECT_SECONDS, ApiError, KubeClient, path
from sovereign.merging import merge
from sovereign.render.kube import make
from sovereign.sandbox.charts import APPLY, JSON, MERGE
from sovereign.sandbox.providers.protocol import StandIn, known, rule, secret
from sovereign.sandbox.state import Json, RefusedError, require

DELETE_SECONDS = 600
IDENTITY = ("kind", "metadata.name", "metadata.namespace")


class StatusError(RefusedError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


# Only a missing namespace or kind is worth another try.
_absent = retry_if_exception(lambda error: isinstance(error, StatusError) and error.status == 404)
_outlast_absence = retry(retry=_absent, wait=wait_exponential(), stop=stop_after_attempt(6), reraise=True)


@functools.cache
def event_loop() -> asyncio.AbstractEventLoop:
    """The client is asynchronous, and the engine's calls arrive on many threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def target(config: Json) -> tuple[Json, list[str]]:
    """The kubeconfig's entry for the chosen cluster, and the names of the other contexts."""
    with suppress(LookupError, TypeError, yaml.YAMLError):
        file = yaml.load(config["kubeconfig"], yaml.CSafeLoader)
        contexts, clusters = ({e["name"]: e[key] for e in file[f"{key}s"]} for key in ("context", "cluster"))
        chosen = contexts.pop(config.get("context") or file["current-context"])
        return clusters[chosen["cluster"]], list(contexts)
    return {}, []


def dig(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else value
    return value


def option(item: Json, name: str) -> str:
    return str((dig(item, "metadata.annotations") or {}).get(f"pulumi.com/{name}", ""))


def normalized(item: Json) -> Json:
    """Moves a Secret's `stringData` into `data`, as the API server will."""
    if item.get("kind") != "Secret" or not item.get("stringData") or not known(item):
        return item
    data = {key: base64.b64encode(text.encode()).decode() for key, text in item["stringData"].items()}
    return {key: item[key] for key in item.keys() - {"stringData"}} | {"data": item.get("data", {}) | data}


def sealed(item: Json) -> Json:
    """A Secret's data is secret in the state, whether or not the program said so."""
    keys = item.keys() & {"data", "stringData"} if item.get("kind") == "Secret" else ()
    return item | {key: secret(item[key]) for key in keys}


def as_live(wanted: Any, live: Any) -> Any:
    """The inputs as the cluster now has them. The API server leaves out empty values."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        kept = {key: value for key, value in wanted.items() if key in live or not value}
        return {key: as_live(value, live.get(key, value)) for key, value in kept.items()}
    if isinstance(wanted, list) and isinstance(live, list):
        return list(map(as_live, wanted, live))
    return live


def checkpoint(inputs: Json, live: Json, manager: str) -> Json:
    """The whole live object goes into the state, with every annotation in clear."""
    # The engine does not tell this provider which inputs are secret, so all of `__inputs` is.
    notes = {"__inputs": secret(inputs), "__initialApiVersion": live["apiVersion"], "__fieldManager": manager}
    return sealed(live) | notes


class KubernetesStandIn(StandIn):
    config: Json

    def configure(self, config: Json) -> None:
        """This is the only probe. A cluster that comes back later stays unreachable for this provider."""
        self.config, self.unreachable, self._loop = config, "", event_loop()
        self._served: dict[tuple[str, str], Json] = {}
        cluster, others = target(config)
        try:
            require(cluster, "the sandbox needs the content of a kubeconfig that has the chosen context")
            ours = str(urlsplit(cluster.get("server", "")).hostname) in map(str, self.world.range)
            require(ours, f"{cluster.get('server')} is not in this sandbox")
            self._api = api = KubeClient(config["kubeconfig"], avoid=others)
            weakref.finalize(self, lambda: asyncio.run_coroutine_threadsafe(api.close(), event_loop()))
            self._probe()
        except (RefusedError, OSError) as error:
            self.unreachable = f"configured Kubernetes cluster is unreachable: {error}"

    def enabled(self, option: str) -> bool:
        return self.config.get(option) in (True, "true")

    def config_replaces(self, old: Json, new: Json) -> list[str]:
        if "clusterIdentifier" in old and "clusterIdentifier" in new:
            return ["clusterIdentifier"] if old["clusterIdentifier"] != new["clusterIdentifier"] else []
        return ["kubeconfig"] if target(old)[0] != target(new)[0] else []

    def check(self, kind: str, name: str, old: Json, new: Json) -> Json:
        if self.unreachable and self.enabled("skipUpdateUnreachable"):
            return sealed(old)
        require(not known(new) or dig(new, "metadata.name"), "the sandbox needs metadata.name")
        return sealed(normalized(new))

    def last_seen(self, kind: str, outputs: Json, old: Json, new: Json) -> Json:
        # The server drops the namespace of a cluster-wide object, and that is no change.
        home = {"metadata": {"namespace": name}} if (name := dig(old, "metadata.namespace")) else {}
        return dict(as_live(normalized(old), merge(home, outputs)))

    def replaces(self, kind: str, outputs: Json, old: Json, new: Json) -> list[str]:
        fixed = rule("kubernetes", "immutable").get(kind, [])
        if self.enabled(rule("kubernetes", "mutable_by").get(kind, "")) and not old.get("immutable"):
            fixed = [path for path in fixed if path == "type"]
        changed = [path for path in (*IDENTITY, *fixed) if dig(old, path) != dig(new, path)]
        return sorted({path.split(".")[0] for path in changed})

    def deletes_first(self, old: Json, new: Json) -> bool:
        return all(dig(old, path) == dig(new, path) for path in IDENTITY)

    def preview(self, kind: str, outputs: Json, old: Json, new: Json) -> Json:
        """A dry run on the server, whenever the inputs are known and the cluster serves their kind."""
        if self.unreachable or not known(new) or not self._resource(new):
            return sealed(new)
        try:
            if outputs:
                return self.update(kind, "", outputs, new, dryRun="All")
            return sealed(new) if kind.endswith("Patch") else self._create(kind, new, dryRun="All")
        except StatusError as error:
            # An earlier step of the update may create the namespace, or delete the object that is replaced.
            later = error.status in (404, 409) or "field is immutable" in str(error)
            if error.status == 403 or (later and not outputs):
                return sealed(new)
            raise

    def create(self, kind: str, inputs: Json) -> tuple[str, Json]:
        live = _outlast_absence(self._create)(kind, inputs)
        return "/".join(filter(None, map(live["metadata"].get, ("namespace", "name")))), live

    def update(self, kind: str, id: str, outputs: Json, inputs: Json, **query: str) -> Json:
        live = self._request("GET", self._url(inputs))
        manager = option(inputs, "patchFieldManager") or outputs["__fieldManager"]
        if not query and not kind.endswith("Patch"):
            self._take_over(live, manager)
        return self._apply(inputs, manager, **query)

    def read(self, kind: str, id: str, outputs: Json, inputs: Json) -> tuple[Json, Json] | None:
        if self.unreachable and self.enabled("deleteUnreachable"):
            return None
        if self.unreachable and self.enabled("skipUpdateUnreachable"):
            live = outputs
        elif not (live := self._unless_absent("GET", outputs)):
            return None
        else:
            inputs = self.last_seen(kind, live, inputs, inputs)
        return checkpoint(inputs, live, outputs.get("__fieldManager", "")), sealed(inputs)

    def delete(self, kind: str, id: str, outputs: Json, seconds: float = 0) -> None:
        if self.unreachable and self.enabled("deleteUnreachable"):
            return
        if kind.endswith("Patch"):
            if self._unless_absent("GET", outputs):
                patched, name, namespace = (dig(outputs, path) for path in IDENTITY)
                bare = make(outputs["apiVersion"], patched, namespace, name)
                self._apply(bare, outputs["__fieldManager"])
            return
        inputs = outputs.get("__inputs", outputs)
        policy = option(inputs, "deletionPropagationPolicy").title()
        policy = policy if policy in ("Orphan", "Background") else "Foreground"
        self._unless_absent("DELETE", outputs, propagationPolicy=policy)
        if option(inputs, "skipAwait") == "true" and kind in rule("kubernetes", "not_awaited"):
            return
        start, annotated = time.monotonic(), option(inputs, "timeoutSeconds")
        seconds = seconds or (int(annotated) if annotated.isdecimal() else DELETE_SECONDS)
        while live := self._unless_absent("GET", outputs):
            waited, names = time.monotonic() - start, ", ".join(live["metadata"].get("finalizers", []))
            hint = f"finalizers might be preventing deletion ({names})"
            require(waited < seconds, f"timed out waiting for the condition; {hint}")
            time.sleep(min(0.1 + waited / 10, 1))

    def _create(self, kind: str, inputs: Json, **query: str) -> Json:
        manager = option(inputs, "patchFieldManager") or f"pulumi-kubernetes-{secrets.token_hex(4)}"
        if self.enabled("upsertExistingObjects") or kind.endswith("Patch"):
            return self._apply(inputs, manager, **query, **({"force": "true"} if query else {}))
        url = self._url(inputs).rpartition("/")[0]
        live = self._request("POST", url, inputs, fieldManager="pulumi-kubernetes", **query)
        return checkpoint(inputs, live, manager)

    def _apply(self, inputs: Json, manager: str, **query: str) -> Json:
        if option(inputs, "patchForce") == "true" or self.enabled("enablePatchForce"):
            query["force"] = "true"
        live = self._request("PATCH", self._url(inputs), inputs, APPLY, fieldManager=manager, **query)
        return checkpoint(inputs, live, manager)

    def _take_over(self, live: Json, manager: str) -> None:
        """Makes kubectl's fields the manager's own, so that its next apply drops those it does not set."""
        entries = live["metadata"].get("managedFields", [])
        whole = [entry for entry in entries if "subresource" not in entry]
        starts = rule("kubernetes", "taken_over")
        if taken := [each for each in whole if each["manager"].startswith(tuple(starts[each["operation"]]))]:
            taken += [each for each in whole if (each["manager"], each["operation"]) == (manager, "Apply")]
            ours = functools.reduce(merge, taken) | {"manager": manager, "operation": "Apply"}
            change = {"metadata": {"managedFields": [*(e for e in entries if e not in taken), ours]}}
            self._request("PATCH", self._url(live), change, MERGE)

    def _probe(self, attempts: int = 10) -> Json:
        """The client gives up on a slow answer much sooner than the real provider, so it asks again."""
        start = time.monotonic()
        try:
            return self._request("GET", "/api")
        except StatusError:
            if attempts == 1 or time.monotonic() - start < CONNECT_SECONDS:
                raise
            return self._probe(attempts - 1)

    def _request(self, method: str, url: str, body: object = None, form: str = JSON, **query: str) -> Json:
        require(not self.unreachable, self.unreachable)
        call = self._api.request(method, url, body, form, **query)
        try:
            return dict(asyncio.run_coroutine_threadsafe(call, self._loop).result())
        except ApiError as error:
            raise StatusError(str(error), error.status) from None

    def _unless_absent(self, method: str, item: Json | str, **query: str) -> Json:
        try:
            return self._request(method, item if isinstance(item, str) else self._url(item), None, **query)
        except StatusError as error:
            if error.status != 404:
                raise
            return {}

    def _resource(self, item: Json) -> Json | None:
        """The cluster's description of the object's kind, if it serves that kind."""
        version, kind = item["apiVersion"], item["kind"]
        if (version, kind) not in self._served:
            found = self._unless_absent("GET", path(version, "")).get("resources", [])
            self._served |= {(version, each["kind"]): each for each in found if "/" not in each["name"]}
        return self._served.get((version, kind))

    def _url(self, item: Json) -> str:
        if not (resource := self._resource(item)):
            raise StatusError(f'no matches for kind "{item["kind"]}" in version "{item["apiVersion"]}"', 404)
        namespace = item["metadata"].get("namespace", "default") if resource["namespaced"] else None
        return path(item["apiVersion"], resource["name"], namespace, item["metadata"]["name"])

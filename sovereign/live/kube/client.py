"""One cluster's API, through whichever of its control-plane servers answers."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx2
import lightkube
import yaml
from httpx2.websockets import HTTPXWSException, WebSocketUpgradeError
from lightkube.config.client_adapter import AsyncClient, ConnectionParams
from lightkube.config.kubeconfig import KubeConfig

from sovereign.live.waiting import NotYet
from sovereign.observed.queries import Query
from sovereign.render.kube import FIELD_MANAGER, Object

REQUEST_SECONDS = 20
CONNECT_SECONDS = 3
# The request itself is wrong or forbidden, so asking again would give the same answer.
FINAL_STATUSES = (400, 403, 405, 413, 415, 422)


class ApiError(NotYet):
    """Status 0 means that no server answered."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status, self.final = status, status in FINAL_STATUSES


@contextmanager
def unless_absent() -> Iterator[None]:
    """Leaves the block without an error if its object does not exist."""
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


def path(api_version: str, plural: str, namespace: str | None = None, name: str | None = None) -> str:
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    return "/".join(filter(None, (root, namespace and f"namespaces/{namespace}", plural, name)))


def path_of(body: Object) -> str:
    metadata = body["metadata"]
    return path(body["apiVersion"], _plural(body["kind"]), metadata.get("namespace"), metadata["name"])


def _plural(kind: str) -> str:
    word = kind.lower()
    return f"{word[:-1]}ies" if word.endswith("y") else f"{word}es" if word.endswith("s") else f"{word}s"


class KubeClient:
    def __init__(self, kubeconfig: str, avoid: Collection[str] = ()) -> None:
        self._config = config = KubeConfig.from_dict(yaml.safe_load(kubeconfig))
        parameters = ConnectionParams(timeout=httpx2.Timeout(REQUEST_SECONDS, connect=CONNECT_SECONDS))
        contexts = {name: config.get(name) for name in config.contexts if name not in avoid}
        self._clients = {name: AsyncClient(each, parameters) for name, each in contexts.items() if each}
        self._context: str | None = None
        self._avoided: Collection[str] = ()

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    async def context(self) -> str:
        """The first server that is ready, so that the choice is the same from run to run."""
        if self._context:
            return self._context
        probes = {
            name: asyncio.ensure_future(self._unready(name))
            for name in self._clients
            if name not in self._avoided
        }
        try:
            for name, probe in probes.items():
                if not await probe:
                    self._context = name
                    return name
        finally:
            for probe in probes.values():
                probe.cancel()
        raise ApiError("; ".join(f"{name}: {probe.result()}" for name, probe in probes.items()))

    def avoid(self, names: Collection[str]) -> None:
        """From now on, asks none of these servers."""
        self._avoided = names
        if self._context in names:
            self.forget()

    def forget(self) -> None:
        """Choose a server anew at the next request."""
        self._context = None

    async def _unready(self, name: str) -> str:
        client = self._clients[name]
        try:
            response = await client.get("/readyz", timeout=CONNECT_SECONDS)
        except (httpx2.TransportError, ssl.SSLError) as error:
            return f"{client.base_url} gives {str(error) or 'no answer'}"
        return "" if response.is_success else f"{client.base_url} is not ready (HTTP {response.status_code})"

    async def request(
        self, method: str, path: str, body: object = None, kind: str = "application/json", **query: str
    ) -> Any:
        client = self._clients[await self.context()]
        # An apply is read as YAML, which refuses JSON's escapes for characters such as emoji.
        content = None if body is None else json.dumps(body, ensure_ascii=False)
        try:
            response = await client.request(
                method, path, content=content, params=query, headers={"Content-Type": kind}
            )
        except (httpx2.TransportError, ssl.SSLError) as error:
            self.forget()
            raise ApiError(f"{client.base_url} gives {str(error) or 'no answer'}") from None
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        if response.is_success:
            return response.json() if is_json else response.text
        if response.is_server_error:
            self.forget()
        reason = response.json().get("message") if is_json else response.text.strip()
        raise ApiError(f"{method} {path}: {reason}", response.status_code)

    async def _unless_absent(self, method: str, path: str, **query: str) -> Any:
        with unless_absent():
            return await self.request(method, path, None, "application/json", **query)
        return None

    async def get(self, path: str) -> Object | None:
        found: Object | None = await self._unless_absent("GET", path)
        return found

    async def items(self, path: str, **query: str) -> list[Object]:
        """Empty when the cluster does not know the kind."""
        found = await self._unless_absent("GET", path, **query)
        return list(found["items"]) if found else []

    async def ask(self, query: Query) -> list[Object]:
        place = path(query.api_version, _plural(query.kind), query.namespace)
        return await self.items(place, fieldSelector=query.fields, labelSelector=query.labels)

    async def delete(self, path: str, **query: str) -> None:
        await self._unless_absent("DELETE", path, **query)

    async def patch(self, path: str, change: Object, purpose: str = "") -> None:
        """`purpose` is what a preview says of a patch that no step announces. See `housekeeping`."""
        await self.request("PATCH", path, change, "application/merge-patch+json")

    async def apply(self, body: Object, path: str = "", **query: str) -> Object:
        """`path` is for a kind whose plural cannot be guessed."""
        query |= {"fieldManager": FIELD_MANAGER, "force": "true"}
        return dict(
            await self.request("PATCH", path or path_of(body), body, "application/apply-patch+yaml", **query)
        )

    async def execute(self, namespace: str, pod: str, container: str, command: Sequence[str]) -> str:
        """Runs a command in a container, and returns its output. The caller sets the deadline."""
        client = lightkube.AsyncClient(self._config.get(await self.context()))
        try:
            result = await client.exec(
                pod, namespace=namespace, container=container, command=command, stdout=True, stderr=True
            )
        except WebSocketUpgradeError as error:
            status = error.response.status_code
            raise ApiError(f"the API refused to run a command in the pod (HTTP {status})", status) from None
        except (httpx2.HTTPError, HTTPXWSException, OSError, ExceptionGroup) as error:
            said = str(error) if isinstance(error, httpx2.HTTPError | OSError) else ""
            raise ApiError(said or "the connection to the pod broke") from None
        finally:
            await client.close()
        if result.exit_code:
            said = " ".join(str(result.stderr).split())
            raise ApiError(f"{command[0]} ended with the code {result.exit_code}. {said}".rstrip())
        return str(result.stdout)


@asynccontextmanager
async def connect(kubeconfig: str, avoid: Collection[str] = ()) -> AsyncIterator[KubeClient]:
    """`avoid` names servers that are about to go."""
    cluster = KubeClient(kubeconfig, avoid)
    try:
        yield cluster
    finally:
        await cluster.close()

"""The few things that we ask of Hetzner ourselves: power, and what the provider does not tell."""

import asyncio
import os
import threading
from collections.abc import Callable, Container
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from sovereign.errors import SovereignError
from sovereign.live.waiting import NotYet, until
from sovereign.observed.region import Server, manager_of

REQUEST_SECONDS = 30
POWER_SECONDS = 180
SHUTDOWN_SECONDS = 60
# Each look costs one of the project's 3,600 requests an hour.
POLL_SECONDS = 1
PAGE_SIZE = 50


class TokenError(SovereignError):
    """Hetzner does not accept the token."""


class GoneError(SovereignError):
    """Hetzner has no such resource."""


_ERRORS: dict[object, type[SovereignError]] = {"unauthorized": TokenError, "not_found": GoneError}
_ERRORS |= dict.fromkeys(("locked", "service_error", "server_error"), NotYet)


class HetznerClient:
    def __init__(self, token: str, endpoint: str | None) -> None:
        import hcloud  # Most runs switch no server, and need not pay for this import.

        options: dict[str, Any] = {"api_endpoint": endpoint} if endpoint else {}
        self._client = hcloud.Client(token, application_name="sovereign", timeout=REQUEST_SECONDS, **options)

    @classmethod
    def open(cls, token: str | None, endpoint: str | None) -> Self | None:
        """Takes the provider's settings. Returns None if there is no token.

        Hetzner's library does not read the environment itself. HCLOUD_ENDPOINT wins over the setting, so
        that whoever redirects the API for a rehearsal also redirects the calls that switch servers off.
        """
        token = token or os.environ.get("HCLOUD_TOKEN")
        if not token and (file := os.environ.get("HCLOUD_TOKEN_FILE")):
            try:
                token = Path(file).read_text().strip()
            except OSError as error:
                raise SovereignError(f"HCLOUD_TOKEN_FILE: cannot read {file}: {error.strerror}.") from None
        return cls(token, os.environ.get("HCLOUD_ENDPOINT") or endpoint) if token else None

    async def request(self, method: str, path: str, **query: str) -> dict[str, Any]:
        import hcloud

        try:
            return await _in_thread(lambda: self._client.request(method, path, params=query))
        except hcloud.APIException as error:
            kind = _ERRORS.get(error.code, SovereignError)
            raise kind(f"Hetzner answered {method} {path} with: {error.message} ({error.code}).") from None
        except OSError as error:
            raise NotYet(f"Hetzner's API did not answer: {type(error).__name__}") from None

    async def servers(self, selector: str, stored: Container[str]) -> list[Server]:
        """Those with these labels. `stored` holds the ids of the servers in the stack's state."""
        return [_observed(body, stored) for body in await self.list_of("/servers", label_selector=selector)]

    async def server_named(self, name: str) -> Server | None:
        return next((_observed(body, ()) for body in await self.list_of("/servers", name=name)), None)

    async def routes(self, network: str) -> dict[str, str]:
        """The next hop of each destination. Empty if there is no network of that name."""
        found = await self.list_of("/networks", name=network)
        return {route["destination"]: route["gateway"] for body in found for route in body["routes"]}

    async def balancer_addresses(self, name: str) -> dict[str, str]:
        """By the type of the DNS record that would hold each. Empty if there is no such load balancer."""
        return {
            kind: body["public_net"][family]["ip"]
            for body in await self.list_of("/load_balancers", name=name)
            for kind, family in (("A", "ipv4"), ("AAAA", "ipv6"))
        }

    async def record_sets(self, zone: str) -> dict[tuple[str, str], list[str]]:
        """The values of each, by its relative name and its type. Empty if there is no such zone."""
        return {
            (body["name"], body["type"]): [record["value"] for record in body["records"]]
            for found in await self.list_of("/zones", name=zone)
            for body in await self.list_of(f"/zones/{found['id']}/rrsets")
        }

    async def list_of(self, path: str, **query: str) -> list[dict[str, Any]]:
        found, page = [], 1
        while page:
            answer = await self.request("GET", path, **query, page=str(page), per_page=str(PAGE_SIZE))
            found += answer[path.rpartition("/")[2]]
            page = answer.get("meta", {}).get("pagination", {}).get("next_page")
        return found

    async def delete(self, kind: str, name: str, id: object) -> None:
        """Returns once it is gone, since it holds an address in its subnet until then."""
        asked = False

        async def attempt() -> None:
            nonlocal asked
            with suppress(GoneError):
                if not asked:
                    await self.request("DELETE", f"/{kind}/{id}")
                asked = True
                await self.request("GET", f"/{kind}/{id}")
                await asyncio.sleep(POLL_SECONDS)
                raise NotYet("it is still there")

        fix = "Delete it in the Hetzner console, and run this again"
        await until(f"Hetzner to delete {name}", POWER_SECONDS, attempt, fix)

    async def age(self, id: str) -> float:
        """The seconds since the server was created."""
        created = datetime.fromisoformat((await self._server(id))["created"])
        return (datetime.now(UTC) - created).total_seconds()

    async def power_on(self, name: str, id: str) -> None:
        await self._switch(name, id, "poweron", "running", POWER_SECONDS)

    async def power_off(self, name: str, id: str, patience: float = SHUTDOWN_SECONDS) -> None:
        """Asks the system to shut down, and cuts the power if that takes longer than `patience` seconds."""
        try:
            await self._switch(name, id, "shutdown", "off", patience)
        except SovereignError:
            await self._switch(name, id, "poweroff", "off", POWER_SECONDS)

    async def _server(self, id: str) -> dict[str, Any]:
        return dict((await self.request("GET", f"/servers/{id}"))["server"])

    async def _switch(self, name: str, id: str, action: str, wanted: str, seconds: float) -> None:
        asked = False

        async def attempt() -> None:
            nonlocal asked
            if not asked and (await self._server(id))["status"] != wanted:
                await self.request("POST", f"/servers/{id}/actions/{action}")
            asked = True
            server = await self._server(id)
            if server["status"] != wanted or server["locked"]:
                await asyncio.sleep(POLL_SECONDS)
                raise NotYet(f"it is {server['status']}")

        fix = "Look at the server in the Hetzner console, then run `pulumi up` again"
        await until(f"{name} to be {wanted}", seconds, attempt, fix)


def _observed(body: dict[str, Any], stored: Container[str]) -> Server:
    return Server(
        "Server",
        str(body["id"]),
        body["name"],
        body["labels"],
        size=body["server_type"]["name"],
        disk=int(body["primary_disk_size"]),
        public_ip=(body["public_net"].get("ipv4") or {}).get("ip", ""),
        running=body["status"] != "off",
        has_network=bool(body["private_net"]),
        manager=manager_of(body["labels"], stored=str(body["id"]) in stored),
        protected=body["protection"]["delete"],
        location=body["location"]["name"],
    )


async def _in_thread(call: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The library retries for minutes. With `asyncio.to_thread`, a command could not exit until it ends."""
    future: Future[dict[str, Any]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:  # noqa: BLE001 - it is raised again where the future is awaited
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)

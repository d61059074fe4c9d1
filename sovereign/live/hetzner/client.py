"""Hetzner's API. Every failure that may pass is a `NotYet`, so a wait goes on until its deadline."""

import asyncio
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import httpx2

from sovereign.errors import SovereignError
from sovereign.live.waiting import NotYet, until
from sovereign.observed.resources import Resource
from sovereign.plan.resources import KINDS

Json = dict[str, Any]

ENDPOINT = "https://api.hetzner.cloud/v1"
REQUEST_SECONDS = 30
LIST_SECONDS = 120
POWER_SECONDS = 180
SHUTDOWN_SECONDS = 60
# Each look costs one of the project's 3,600 requests an hour.
POLL_SECONDS = 1
PAGE_SIZE = 50


class TokenError(SovereignError):
    """Hetzner does not accept the token."""


class GoneError(SovereignError):
    """Hetzner has no such resource."""


_ERRORS: dict[str, type[SovereignError]] = {"unauthorized": TokenError, "not_found": GoneError}
_ERRORS |= dict.fromkeys(("locked", "conflict", "maintenance"), NotYet)
# Loading the certificates takes longer than a request.
_certificates = cache(httpx2.create_ssl_context)


def token_of_environment() -> str | None:
    if (token := os.environ.get("HCLOUD_TOKEN")) or not (file := os.environ.get("HCLOUD_TOKEN_FILE")):
        return token
    try:
        return Path(file).read_text().strip()
    except OSError as error:
        raise SovereignError(f"HCLOUD_TOKEN_FILE: cannot read {file}: {error.strerror}.") from None


def _http() -> httpx2.AsyncClient:
    try:
        return httpx2.AsyncClient(verify=_certificates(), timeout=REQUEST_SECONDS)
    except (ImportError, ValueError, OSError):
        # The library's message may quote a proxy's password.
        raise SovereignError(
            "A proxy or a certificate file that the environment names cannot be used.\n"
            "  Check SSL_CERT_FILE, and that HTTPS_PROXY and ALL_PROXY start with http:// or https://."
        ) from None


class HetznerClient:
    def __init__(self, token: str, endpoint: str | None) -> None:
        self.token, self._endpoint = token, (endpoint or ENDPOINT).rstrip("/")

    @classmethod
    def open(cls, token: str | None, endpoint: str | None) -> Self | None:
        """Takes the provider's settings. Returns None if there is no token.

        HCLOUD_ENDPOINT wins over the setting, so that whoever redirects the API for a rehearsal also
        redirects the calls that switch servers off.
        """
        token = token or token_of_environment()
        return cls(token, os.environ.get("HCLOUD_ENDPOINT") or endpoint) if token else None

    async def request(self, method: str, path: str, body: object = None, **query: str) -> Json:
        # A header that cannot be sent would be quoted in the library's error.
        if not re.fullmatch(r"[!-~]+", self.token):
            raise TokenError("It holds a space, a line break or another character that no token has.")
        headers = {"Authorization": f"Bearer {self.token}", "User-Agent": "sovereign"}
        try:
            async with _http() as client:
                answer = await client.request(
                    method, self._endpoint + path, params=query, headers=headers, json=body
                )
        except httpx2.RequestError as error:
            raise NotYet(f"Hetzner's API did not answer: {str(error) or type(error).__name__}") from None
        # A proxy in front of the API answers in a form of its own.
        said = {"message": answer.reason_phrase, "code": f"HTTP {answer.status_code}"}
        with suppress(ValueError, TypeError, KeyError):
            if answer.is_success:
                return dict(answer.json()) if answer.content else {}
            said |= answer.json()["error"]
        passing = answer.is_server_error or answer.status_code == HTTPStatus.TOO_MANY_REQUESTS
        kind = NotYet if passing else _ERRORS.get(said["code"], SovereignError)
        raise kind(f"Hetzner answered {method} {path} with: {said['message']} ({said['code']}).")

    async def list_of(self, path: str, *, seconds: float = LIST_SECONDS, **query: str) -> list[Json]:
        """Each page is tried again by itself, so a low rate limit only slows the listing down."""
        found, page, plural = [], 1, path.rpartition("/")[2]
        while page:
            ask = partial(self.request, "GET", path, None, **query, page=str(page), per_page=str(PAGE_SIZE))
            answer = await until(f"Hetzner to list its {plural}", seconds, ask)
            found += answer[plural]
            page = answer.get("meta", {}).get("pagination", {}).get("next_page")
        return found

    async def delete(self, resource: Resource) -> None:
        """Returns once it is gone, since it holds an address in its subnet until then."""
        path, asked = f"/{KINDS[resource.kind]}/{resource.id}", False

        async def attempt() -> None:
            nonlocal asked
            with suppress(GoneError):
                if not asked:
                    await self.request("DELETE", path)
                asked = True
                await self.request("GET", path)
                await asyncio.sleep(POLL_SECONDS)
                raise NotYet("it is still there")

        fix = "Delete it in the Hetzner console, and run this again"
        await until(f"Hetzner to delete {resource.name}", POWER_SECONDS, attempt, fix)

    async def change(self, what: str, method: str, path: str, body: object) -> None:
        """Sends the request, and waits for the actions that it starts."""
        answer = await until(what, POWER_SECONDS, partial(self.request, method, path, body))

        async def finished(action: Json) -> None:
            if action["status"] == "running":
                await asyncio.sleep(POLL_SECONDS)
                action = (await self.request("GET", f"/actions/{action['id']}"))["action"]
            if action["status"] == "running":
                raise NotYet("its action is still running")
            if error := action.get("error"):
                raise SovereignError(f"Waited in vain for {what}: {error['message']} ({error['code']}).")

        for action in answer.get("actions") or filter(None, [answer.get("action")]):
            await until(what, POWER_SECONDS, partial(finished, action))

    async def resize(self, name: str, id: str, size: str) -> None:
        """Does nothing if the server has that size. The disk stays as it is, so that it can shrink again."""
        server = await until(f"Hetzner to describe {name}", POWER_SECONDS, partial(self._server, id))
        if server["server_type"]["name"] != size:
            await self.power_off(name, id)
            body = {"server_type": size, "upgrade_disk": False}
            await self.change(f"Hetzner to resize {name}", "POST", f"/servers/{id}/actions/change_type", body)
            await self.power_on(name, id)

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

    async def _server(self, id: str) -> Json:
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

"""How the hcloud stand-in and the simulated controllers call the API, and wait for its actions."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Self

import hcloud

from sovereign.sandbox.hetzner.project import ApiRefusedError
from sovereign.sandbox.state import Json

FIRST_POLL_SECONDS = 0.5


class ProjectClient:
    def __init__(self, send: Callable[..., Any]) -> None:
        """`send` is `SandboxProject.handle`, or takes the same arguments."""
        self.send = send

    @classmethod
    def over_http(cls, endpoint: str, token: str) -> Self:
        """Hetzner's library retries the same errors as the real provider does."""
        library = hcloud.Client(token, endpoint, timeout=30)

        def send(method: str, path: str, body: Json | None = None, **query: list[str]) -> Json:
            try:
                return library.request(method, path, json=body, params=query)
            except hcloud.APIException as error:
                raise ApiRefusedError(str(error.code), error.message) from None

        return cls(send)

    def find(self, path: str, id: object) -> Json:
        """Empty when it does not exist."""
        try:
            return dict(self.send("GET", f"/{path}/{id}")[path.rpartition("/")[2][:-1]])
        except ApiRefusedError as error:
            if error.code != "not_found":
                raise
            return {}

    def get(self, path: str, reference: object, **query: list[str]) -> Json:
        """By id or by name."""
        by_id = self.find(path, reference) if str(reference).isdigit() else {}
        if found := by_id or next(self.all(path, name=[str(reference)], **query), {}):
            return found
        raise ApiRefusedError("not_found", f"{path[:-1].replace('_', ' ')} {reference} not found")

    def all(self, path: str, **query: list[str]) -> Iterator[Json]:
        page = 1
        while page:
            response = self.send("GET", f"/{path}", page=[str(page)], per_page=["50"], **query)
            yield from response[path.rpartition("/")[2]]
            page = response["meta"]["pagination"]["next_page"]

    def delete(self, path: str, id: object) -> None:
        self.wait(self.send("DELETE", f"/{path}/{id}"))

    def act(self, path: str, id: object, verb: str, /, **body: Any) -> None:
        self.wait(self.send("POST", f"/{path}/{id}/actions/{verb}", body or None))

    def wait(self, response: Json | None) -> None:
        """Polls at doubling intervals, as the real provider does, but does not sleep past an action's end."""
        found = response or {}
        actions = [found.get("action"), *found.get("actions", ()), *found.get("next_actions", ())]
        for action in filter(None, actions):
            started, pause = time.monotonic(), FIRST_POLL_SECONDS
            while action["status"] == "running":
                done = action["progress"]
                left = (time.monotonic() - started) * (100 - done) / done if done else pause
                time.sleep(min(pause, left + 0.05))
                pause *= 2
                action = self.send("GET", "/actions", id=[str(action["id"])])["actions"][0]
            if action["error"]:
                raise ApiRefusedError(
                    action["error"]["code"], f"{action['command']}: {action['error']['message']}"
                )

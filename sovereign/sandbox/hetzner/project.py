"""What every kind of Hetzner resource shares: routes, ids, labels, lists, protection and actions."""

import itertools
import re
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any, ClassVar

from sovereign.sandbox.assets import table
from sovereign.sandbox.state import MALFORMED, Json, RefusedError, SandboxState, Table, matches

WORD = r"[a-zA-Z0-9]([\w.-]{0,61}[a-zA-Z0-9])?"
PAGE, LARGEST_PAGE = 25, 50
FILTERS = ("id", "name", "status", "type", "architecture", "fingerprint", "ip", "mode")
# Most actions have the name of their route.
COMMANDS = {"poweron": "start_server", "poweroff": "stop_server", "shutdown": "shutdown_server"}
COLLECTIONS: list[type["Collection"]] = []


class ApiRefusedError(RefusedError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{message} ({code})")
        self.code, self.message = code, message


def need(condition: object, message: str, code: str = "invalid_input") -> None:
    if not condition:
        raise ApiRefusedError(code, message)


def pick(items: Iterable[Json], reference: object, what: str, code: str = "invalid_input") -> Json:
    """The item with that id or name."""
    found = [item for item in items if str(reference) in (str(item["id"]), item.get("name"))]
    need(found, f"{what} {reference} not found", code)
    return found[0]


def selects(selector: str, labels: Mapping[str, str]) -> bool:
    """Every term is parsed, so that a bad selector is refused whatever the labels are."""
    selected = True
    for term in re.findall(r"(?:[^,(]|\([^)]*\))+", selector):
        form = r"(!?)([\w./-]+)(?:\s*(==?|!=)\s*([\w.-]*)| +(in|notin) *\((.*)\))?"
        if not (parsed := re.fullmatch(form, term.strip())):
            raise ApiRefusedError("invalid_input", f"invalid label selector {selector!r}")
        absent, key, equality, value, membership, values = parsed.groups()
        wanted = [value] if equality else [each.strip() for each in (values or "").split(",")]
        found = labels.get(key) in wanted if equality or membership else key in labels
        if found == bool(absent or equality == "!=" or membership == "notin"):
            selected = False
    return selected


def check_labels(labels: Mapping[str, Any]) -> None:
    for key, value in labels.items():
        legal: object = re.fullmatch(rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{WORD}", key, re.ASCII)
        need(legal and "hetzner.cloud" not in key, f"label key {key!r} is not correctly formatted")
        legal = isinstance(value, str) and re.fullmatch(f"({WORD})?", value, re.ASCII)
        need(legal, f"label value {value!r} (key: {key}) is not correctly formatted")


@cache
def catalog(path: str) -> list[Json]:
    """The items under one of the API's read-only paths."""
    section = table("hetzner/catalog")[path]
    items = enumerate(section["items"], 1)
    return [{"id": id, "description": item["name"], **section["common"], **item} for id, item in items]


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat()


class Collection:
    """One kind of resource. A method `do_VERB` answers `POST /<path>/{id}/actions/VERB`.

    A record has the API's shape. Keys that start with an underscore are never shown.
    """

    kind: ClassVar[str]
    limit: ClassVar[int | None] = None
    protections: ClassVar[tuple[str, ...]] = ()
    editable: ClassVar[tuple[str, ...]] = ()
    """The fields that a PUT changes, besides the name and the labels."""
    busy: ClassVar[str | None] = None
    """The error code for a change while an action still runs, if such a change is refused."""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            COLLECTIONS.append(cls)

    def __init__(self, project: "SandboxProject") -> None:
        self.project, self.world = project, project.world
        self.records = Table(self.world.folder / "records/hetzner" / self.kind)

    def fill(self, record: Json, body: Json) -> Json:
        """Checks the request and completes a new record. Returns the response's other keys."""
        raise NotImplementedError

    def derived(self, record: Json) -> Json:
        """The fields that follow from other records."""
        return {}

    def release(self, record: Json) -> Json | None:
        """Refuses a deletion, or cleans up for it. Returns the response."""
        return None

    def get(self, id: object) -> Json:
        need(str(id) in self.records, f"{self.kind} with ID '{id}' not found", "not_found")
        return self.records[str(id)]

    def where(self, key: str, value: object) -> list[Json]:
        return [record for record in self.records.values() if record[key] == value]

    def show(self, record: Json) -> Json:
        return {key: value for key, value in record.items() if key[0] != "_"} | self.derived(record)

    def create(self, body: Json) -> Json:
        full = self.limit and len(self.records) >= self.limit
        need(not full, f"{self.kind} limit of {self.limit} reached", "resource_limit_exceeded")
        record: Json = {"labels": {}} | self._naming(body, None)
        record |= {"id": self.world.new_id(self.kind), "created": timestamp(time.time())}
        record |= {"protection": dict.fromkeys(self.protections, False)} if self.protections else {}
        more = self.fill(record, body)
        self.records.save(record)
        return {self.kind: self.show(record), **more}

    def update(self, record: Json, body: Json) -> Json:
        edited = {key: body[key] for key in self.editable if key in body}
        self.records.save(record, **self._naming({"name": record["name"]} | body, record), **edited)
        return {self.kind: self.show(record)}

    def delete(self, record: Json) -> Json | None:
        protected = record.get("protection", {}).get("delete")
        need(not protected, f"{self.kind} {record['name']} is delete protected", "protected")
        response = self.release(record)
        self.records.drop(record["id"])
        return response

    def act(self, record: Json, verb: str, body: Json) -> Json:
        need(hasattr(self, f"do_{verb}"), f"the sandbox has no action {verb} for a {self.kind}", "not_found")
        if self.busy and self.running(record):
            raise ApiRefusedError(self.busy, f"an action is already running on {self.kind} {record['name']}")
        command = COMMANDS.get(verb, verb)
        if not self.fails(record, command):
            getattr(self, f"do_{verb}")(record, body)
            self.records.save(record)
        return {"action": self.action(record, command)}

    def inside(self, record: Json, method: str, words: list[str], body: Json, query: Json) -> Json:
        """Answers any other request under `/<path>/{id}/`."""
        raise ApiRefusedError("not_found", f"the sandbox has no {method} {'/'.join(words)} for a {self.kind}")

    def do_change_protection(self, record: Json, body: Json) -> None:
        wanted = {key: body.get(key, record["protection"][key]) for key in self.protections}
        need(len(set(wanted.values())) == 1, "delete and rebuild protection must be equal")
        record["protection"] = wanted

    def fails(self, record: Json, command: str) -> bool:
        return matches(self.world.faults.fail_actions, command, f"{command}@{record['name']}")

    def action(self, record: Json, command: str) -> Json:
        """An action takes effect at once, and is reported as running for as long as the faults say."""
        id, resources = next(self.project.action_ids), [{"id": record["id"], "type": self.kind}]
        action = {"id": id, "command": command, "resources": resources}
        self.project.actions[id] = (action, time.time(), self.fails(record, command))
        record["_action"] = id
        return self.project.show_action(id)

    def running(self, record: Json) -> str | None:
        """The command of the action that is under way on it."""
        id = record.get("_action")
        action = self.project.show_action(id) if id in self.project.actions else {}
        return action["command"] if action.get("status") == "running" else None

    def _naming(self, body: Json, record: Json | None) -> Json:
        name = body["name"]
        need(name and isinstance(name, str), f"a {self.kind} needs a name")
        taken = any(other is not record for other in self.where("name", name))
        need(not taken, f"{self.kind} name {name} is already used", "uniqueness_error")
        check_labels(body.get("labels") or {})
        return {key: body[key] for key in ("name", "labels") if body.get(key) is not None}


class SandboxProject:
    def __init__(self, world: SandboxState) -> None:
        self.world = world
        self.actions: dict[int, tuple[Json, float, bool]] = {}
        # Actions are forgotten when the sandbox stops, and their ids must not come back.
        self.action_ids = itertools.count(time.time_ns() // 10_000)
        self.collections = {f"{each.kind}s": each(self) for each in COLLECTIONS}

    def __getitem__(self, path: str) -> Collection:
        return self.collections[path]

    def all(self, *paths: str) -> list[Json]:
        return [record for path in paths for record in self[path].records.values()]

    def offered(self, path: str) -> list[Json]:
        """The catalog's items. Server types also say where they are in stock."""

        def stock(size: str, name: str) -> Json:
            sold = not matches(self.world.faults.sold_out, size, f"{size}@{name}")
            id = pick(catalog("locations"), name, "location")["id"]
            return {"id": id, "name": name, "deprecation": None, "available": sold, "recommended": sold}

        if path != "server_types":
            return catalog(path)
        return [
            size | {"locations": [stock(size["name"], name) for name in size["locations"]]}
            for size in catalog(path)
        ]

    def failed(self, id: int) -> bool:
        """Whether the action ends with an error. This is known while it still runs."""
        return self.actions[id][2]

    def show_action(self, id: int) -> Json:
        need(id in self.actions, f"action with ID '{id}' not found", "not_found")
        (action, started, fails), faults = self.actions[id], self.world.faults
        seconds = faults.create_seconds if action["command"] == "create_server" else faults.action_seconds
        done = time.time() >= started + seconds
        return action | {
            "status": "running" if not done else "error" if fails else "success",
            "progress": 100 if done else int(100 * (time.time() - started) / seconds),
            "started": timestamp(started),
            "finished": timestamp(started + seconds) if done else None,
            "error": {"code": "action_failed", "message": "Action failed"} if done and fails else None,
        }

    def handle(self, method: str, path: str, body: Json | None = None, **query: list[str]) -> Json | None:
        """The body of the response to a request. A refusal is an `ApiRefusedError`."""
        with self.world.lock:
            try:
                return self._route(method, path.strip("/").split("/"), body or {}, query)
            except MALFORMED as error:
                raise ApiRefusedError("invalid_input", f"invalid input: {error}") from error
            finally:
                if method != "GET":
                    self.world.wake.set()

    def _route(self, method: str, words: list[str], body: Json, query: dict[str, list[str]]) -> Json | None:
        match method, words:
            case "GET", ["actions"]:
                return {"actions": [self.show_action(int(id)) for id in query["id"]]}
            case "GET", [*_, "actions", id] if id.isdigit():
                return {"action": self.show_action(int(id))}
            case "GET", [path] if path in table("hetzner/catalog"):
                return page(path, self.offered(path), query)
            case "GET", [path, id] if path in table("hetzner/catalog"):
                return {path[:-1]: pick(self.offered(path), int(id), path[:-1], "not_found")}
        need(words[0] in self.collections, f"the sandbox has no /{words[0]}", "not_found")
        kind = self[words[0]]
        match method, words[1:]:
            case "GET", []:
                return page(words[0], [kind.show(record) for record in kind.records.values()], query)
            case "POST", []:
                return kind.create(body)
            case "GET", [id]:
                return {kind.kind: kind.show(kind.get(id))}
            case "PUT", [id]:
                return kind.update(kind.get(id), body)
            case "DELETE", [id]:
                return kind.delete(kind.get(id))
            case "POST", [id, "actions", verb]:
                return kind.act(kind.get(id), verb, body)
            case _, [id, *rest] if rest:
                return kind.inside(kind.get(id), method, rest, body, query)
        raise ApiRefusedError("not_found", f"the sandbox has no {method} /{'/'.join(words)}")


def page(path: str, items: list[Json], query: dict[str, list[str]]) -> Json:
    for key in query.keys() & FILTERS:
        items = [item for item in items if str(item.get(key)) in query[key]]
    for selector in query.get("label_selector", ()):
        items = [item for item in items if selects(selector, item["labels"])]
    number, size = int(query.get("page", ["1"])[0]), int(query.get("per_page", [str(PAGE)])[0])
    need(number > 0 and size > 0, "page and per_page must be positive")
    size = min(size, LARGEST_PAGE)
    last = max(1, -(-len(items) // size))
    pagination = {"page": number, "per_page": size, "last_page": last, "total_entries": len(items)}
    neighbours = {"previous_page": number - 1 or None, "next_page": number + 1 if number < last else None}
    return {path: items[(number - 1) * size : number * size], "meta": {"pagination": pagination | neighbours}}

"""What a sandbox remembers in its folder."""

import json
import threading
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

Json = dict[str, Any]
T = TypeVar("T")
# As long as Hetzner's ids, which Pulumi passes as floats.
FIRST_ID = 110_000_000
TOKEN_LENGTH = 64
# What reading a request or an object of the wrong shape raises.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


class RefusedError(Exception):
    """What the real service would answer with an error."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise RefusedError(message)


def write(path: Path, text: str, mode: int = 0o600) -> None:
    """Readers, and a daemon that is killed, never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{threading.get_native_id()}")
    draft.write_text(text, encoding="utf-8")
    draft.chmod(mode)
    draft.replace(path)


def matches(patterns: Iterable[str], *names: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _patterns(meaning: str) -> list[str]:
    return field(default_factory=list, metadata={"help": meaning})


def _setting(default: T, meaning: str) -> T:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Faults:
    """What goes wrong on purpose. Names are shell patterns."""

    sold_out: list[str] = _patterns("Hetzner lists SIZE or SIZE@LOCATION as unavailable, and refuses it.")
    refuse_servers: list[str] = _patterns("Hetzner refuses to create or resize SERVER.")
    fail_actions: list[str] = _patterns("COMMAND or COMMAND@NAME fails, such as attach_to_network.")
    ignore_shutdown: list[str] = _patterns("SERVER stays on when it is asked to shut down.")
    throttle: list[str] = _patterns("Requests such as 'GET /actions' exceed the rate limit.")
    throttled_requests: int = _setting(0, "Hetzner answers this many requests with 429 rate_limit_exceeded.")
    maintenance_requests: int = _setting(0, "Hetzner answers this many requests with 503 maintenance.")
    unanswered_change: int = _setting(0, "Hetzner carries out the Nth change from now. Its answer is lost.")
    revoked_tokens: list[str] = _patterns("Hetzner refuses TOKEN.")
    hold_joins: list[str] = _patterns("A new SERVER does not join its cluster.")
    hold_charts: list[str] = _patterns("CHART, or CHART@SERVER in one cluster, is not installed.")
    withhold_classes: list[str] = _patterns("The StorageClass CLASS, or CLASS@SERVER, does not appear.")
    fatal_settings: list[str] = _patterns("A restarted k3s exits if its config.yaml contains TEXT.")
    dead_mirrors: list[str] = _patterns("A node pulls no image if its registries.yaml contains TEXT.")
    unhealthy_voters: list[str] = _patterns("SERVER is Ready, and reports that its etcd member is unhealthy.")
    hold_encryption: list[str] = _patterns(
        "The Job for STAGE@SERVER of the encryption of Secrets does not start."
    )
    cut_encryption: bool = _setting(False, "k3s stops halfway when it first writes the Secrets again.")
    stall_upgrades: bool = _setting(False, "A k3s upgrade never starts.")
    fail_upgrades: bool = _setting(False, "A k3s upgrade job fails.")
    create_seconds: float = _setting(0.0, "Creating a server takes this many seconds.")
    action_seconds: float = _setting(0.0, "Every other Hetzner action takes this many seconds.")
    clock_hours: float = _setting(0.0, "The tls stand-in's clock is this many hours ahead.")
    boot: bool = True


class Table(dict[str, Json]):
    """Records by id, a file each, so that saving one does not grow with their number."""

    def __init__(self, folder: Path) -> None:
        records = (json.loads(file.read_text()) for file in folder.glob("*.json"))
        super().__init__((str(record["id"]), record) for record in sorted(records, key=lambda r: r["id"]))
        self._folder = folder

    def save(self, record: Json, **changes: Any) -> None:
        record.update(changes)
        self[str(record["id"])] = record
        write(self._file(record["id"]), json.dumps(record))

    def drop(self, id: str | int) -> None:
        self.pop(str(id), None)
        self._file(id).unlink(missing_ok=True)

    def _file(self, id: str | int) -> Path:
        return self._folder / f"{quote(str(id), safe='')}.json"


class SandboxState:
    """Everything that outlives the daemon. Whoever changes it holds `lock`, then calls `changed`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self.wake = threading.Event()
        self.generation = 0
        self.endpoint = ""
        """Where the sandbox serves Hetzner's API."""
        self.reserved: Json = {}
        """For a migration: the next id of a kind, and the next address."""
        self.machines = Table(folder / "records/machines")
        self.clusters = Table(folder / "records/clusters")
        self._settings = Table(folder / "records")
        self.settings = self._settings.get("settings", {"id": "settings", "serial": FIRST_ID, "faults": {}})
        self.faults = Faults(**self.settings["faults"])

    def remember(self, **settings: Any) -> None:
        self._settings.save(self.settings, **settings)

    def changed(self) -> None:
        self.generation += 1
        self.wake.set()

    def root(self, machine: Json) -> Path:
        """The folder that stands for the machine's disk."""
        return self.folder / "servers" / f"{machine['name']}.{machine['id']}"

    def note(self, machine: Json, **changes: Any) -> None:
        with self.lock:
            if machine["id"] in self.machines and machine | changes != machine:
                self.machines.save(machine, **changes)
                self.changed()

    def serving(self, cluster: Json) -> list[Json]:
        """The running members of a cluster's etcd, as long as they are a majority."""
        members = cluster.get("members", [])
        running = [each for each in list(self.machines.values()) if each["id"] in members and each["on"]]
        return running if 2 * len(running) > len(members) else []

    def set_faults(self, changes: Json) -> Json:
        before = asdict(self.faults)
        self.faults = replace(self.faults, **changes)
        self.remember(faults=asdict(self.faults))
        return {name: before[name] for name in changes}

    def use_up(self, fault: str) -> bool:
        """Whether a fault that counts requests strikes this one."""
        left: int = getattr(self.faults, fault)
        if left > 0:
            self.set_faults({fault: left - 1})
        return left > 0

    def accepts(self, token: str) -> bool:
        return len(token) == TOKEN_LENGTH and not matches(self.faults.revoked_tokens, token)

    def new_id(self, kind: str) -> int:
        if kind in self.reserved:
            return int(self.reserved.pop(kind))
        self.remember(serial=self.settings["serial"] + 1)
        return int(self.settings["serial"])

    @property
    def range(self) -> IPv4Network:
        return IPv4Network(self.settings["range"])

    def new_address(self) -> str:
        """Addresses are never reused, so a stale one fails as it would in the cloud. The first is ours."""
        if address := self.reserved.pop("address", None):
            return str(address)
        offset = self.settings.get("addresses", 1) + 1
        require(offset < self.range.num_addresses, "the sandbox has used up its addresses; take a new --dir")
        self.remember(addresses=offset)
        return str(self.range[offset])

    def journal(self, op: str, type: str, name: str, start: float | None = None, **more: Any) -> None:
        end = time.time()
        entry = {"op": op, "type": type, "name": name, "start": start or end, "end": end, **more}
        with (self.folder / "journal.jsonl").open("a") as file:
            file.write(json.dumps(entry) + "\n")

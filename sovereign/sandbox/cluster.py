"""One cluster: its machines, and a real etcd and API server."""

import asyncio
import base64
import http.client
import json
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from sovereign import tools
from sovereign.live.kube import client as live
from sovereign.sandbox import assets, encryption, keys, processes
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.state import Json, SandboxState, require, write

ETCD_PORT, PEER_PORT, API_PORT, PUBLIC_PORT = 12379, 12380, 16443, 6443
KEY = {"algorithm": "ECDSA", "ecdsaCurve": "P256"}


def is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(name))
    return False


def kubeconfig(admins: Json) -> str:
    """Has a context for each name. The shortest name is the current one."""
    sections = {
        f"{key}s": [{"name": name, key: admin[key]} for name, admin in admins.items()]
        for key in ("cluster", "user", "context")
    }
    head = {"apiVersion": "v1", "kind": "Config", "current-context": min(admins, key=len, default="")}
    return json.dumps(head | sections)


class SandboxCluster:
    def __init__(self, world: SandboxState, record: Json, cloud: ProjectClient) -> None:
        self.world, self.record, self.cloud = world, record, cloud
        self.folder = world.folder / "clusters" / record["id"]
        self.kubeconfig = self.folder / "kubeconfig"
        self.restarts = 0
        self.demands: list[Json] = []
        """Each is a pool and a count for the autoscaler, which adds its `answer` or its `refusal`."""
        self._services: list[subprocess.Popen[Any]] = []
        self._names: list[str] = []
        subject = {"commonName": "system:admin", "organization": "system:masters"}
        self._admin = self._issue("client", {"subject": subject})

    def machines(self) -> list[Json]:
        return [each for each in list(self.world.machines.values()) if each["cluster"] == self.record["id"]]

    def serving(self) -> list[Json]:
        return self.world.serving(self.record)

    def store(self, **changes: object) -> None:
        with self.world.lock:
            if self.record["id"] in self.world.clusters:
                self.world.clusters.save(self.record, **changes)

    def set_member(self, id: str, member: bool) -> None:
        with self.world.lock:
            if member != (id in self.record["members"]) and self.record["id"] in self.world.clusters:
                self.world.clusters.save(self.record, members=sorted({*self.record["members"]} ^ {id}))
                self.world.changed()

    def admin(self, server: str | None = None) -> Json:
        """The entries for a kubeconfig: through a server's public address, or else directly."""

        def data(text: str) -> str:
            return base64.b64encode(text.encode()).decode()

        name, ca = self.record["name"], (self.folder / "server-ca.crt").read_text()
        address = f"{server}:{PUBLIC_PORT}" if server else f"{self.record['address']}:{API_PORT}"
        cluster = {"server": f"https://{address}", "certificate-authority-data": data(ca)}
        user = {"client-certificate-data": data(self._admin[0]), "client-key-data": data(self._admin[1])}
        return {"cluster": cluster, "user": user, "context": {"cluster": name, "user": name}}

    def snapshot(self) -> str:
        """Takes one of etcd, and returns its name."""
        name = f"etcd-snapshot-{self.record['name']}-{time.time_ns()}"
        (self.world.folder / "snapshots").mkdir(exist_ok=True)
        self._etcdctl("snapshot", "save", self.world.folder / "snapshots" / name)
        with self.world.lock:
            tokens = self.world.settings.get("snapshots", {})
            self.world.remember(snapshots=tokens | {name: self.record["config"]["token"]})
            stored = self.world.settings.get("snapshot_keys", {})
            self.world.remember(snapshot_keys=stored | {name: self.record.get("encryption")})
        return name

    def purge(self) -> None:
        """Compacts and defragments etcd."""
        # A write comes first, since etcd refuses to compact twice at one revision.
        self._etcdctl("put", "purged", "true")
        self._etcdctl("compact", "--physical", str(self._revision()))
        self._etcdctl("defrag")

    def _etcdctl(self, *words: str | Path) -> None:
        endpoint = f"--endpoints=http://{self.record['address']}:{ETCD_PORT}"
        command = [tools.pinned("etcd").with_name("etcdctl"), endpoint, *words]
        subprocess.run(command, env={"ETCDCTL_API": "3"}, check=True, capture_output=True, timeout=60)

    def _issue(self, role: str, request: Json) -> tuple[str, str]:
        key = keys.private_key(KEY)["privateKeyPem"]
        inputs = request | {
            "privateKeyPem": key,
            "caCertPem": (self.folder / f"{role}-ca.crt").read_text(),
            "caPrivateKeyPem": (self.folder / f"{role}-ca.key").read_text(),
            "allowedUses": ["digital_signature", f"{role}_auth"],
            "validityPeriodHours": 24 * 365,
        }
        return keys.certificate(inputs, datetime.now(UTC) - timedelta(hours=1))["certPem"], key

    def _flags(self, section: str) -> list[str]:
        ports = {"etcd_port": ETCD_PORT, "peer_port": PEER_PORT, "api_port": API_PORT}
        address, services = self.record["address"], self.record["config"].get("service-cidr", "10.43.0.0/16")
        flags = assets.settings(section, folder=self.folder, address=address, services=services, **ports)
        return [f"--{name}={value}" for name, value in flags.items()]

    def _start(self) -> live.KubeClient:
        if self.record["snapshot"] and not (self.folder / "etcd").exists():
            snapshot = self.world.folder / "snapshots" / self.record["snapshot"]
            self._etcdctl("snapshot", "restore", snapshot, *self._flags("etcd-member"))
        self._certify()
        write(self.folder / "service.key", keys.private_key(KEY)["privateKeyPem"])
        write(self.kubeconfig, kubeconfig({self.record["name"]: self.admin()}))
        if "encryption" not in self.record:
            self.store(encryption=encryption.at_birth(self.record))
        self._launch("etcd", self._revision)
        self._launch_api()
        return live.KubeClient(self.kubeconfig.read_text())

    def _launch_api(self) -> None:
        async def ready() -> str:
            async with live.connect(self.kubeconfig.read_text()) as api:
                return await api.context()

        write(self.folder / "encryption.json", encryption.configuration(self.record.get("encryption")))
        self._launch("kube-apiserver", lambda: asyncio.run(ready()))

    async def restart_api(self) -> None:
        """Starts the API server again, with the key that the record has now."""
        processes.end(self.world.folder, self._services.pop())
        await asyncio.to_thread(self._launch_api)

    def _launch(self, program: str, probe: Callable[[], object]) -> None:
        def answers() -> object:
            self._require_services()
            with suppress(OSError, live.ApiError):
                return probe()
            return None

        log, command = self.folder / f"{program}.log", [tools.pinned(program), *self._flags(program)]
        self._services.append(processes.service(self.world.folder, log, command, NO_PROXY="*", GOGC="200"))
        wait_for(f"{program}; see {log}", answers)

    def _require_services(self) -> None:
        ended = any(process.poll() is not None for process in self._services)
        require(not ended, f"etcd or the API server has ended; see the logs in {self.folder}")

    def _revision(self) -> object:
        """It moves with every write, so an idle cluster costs one small request per tick."""
        with closing(http.client.HTTPConnection(self.record["address"], ETCD_PORT, timeout=5)) as etcd:
            etcd.request("POST", "/v3/maintenance/status", "{}")
            return json.load(etcd.getresponse()).get("header", {}).get("revision")

    def _certify(self) -> None:
        """The API server rereads its certificate when the file changes."""
        servers = [machine for machine in self.machines() if machine["role"] == "server"]
        names = {self.record["address"], *(machine["public"] for machine in servers if machine["public"])}
        names |= {str(name) for machine in servers for name in machine["config"].get("tls-san", [])}
        if sorted(names) != self._names:
            self._names = sorted(names)
            request = {
                "subject": {"commonName": "k3s"},
                "ipAddresses": [name for name in self._names if is_address(name)],
                "dnsNames": [name for name in self._names if not is_address(name)],
            }
            write(self.folder / "serving.pem", "".join(self._issue("server", request)))

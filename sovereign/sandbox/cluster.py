"""One cluster: a real etcd and API server, its servers' ports, and the founder's real boot script."""

import asyncio
import base64
import http.client
import json
import os
import shutil
import subprocess
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from sovereign import tools
from sovereign.live.kube import client as live
from sovereign.sandbox import encryption, keys, processes
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.controllers import Controllers
from sovereign.sandbox.forward import Forwarder
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.members import Members
from sovereign.sandbox.state import Json, SandboxState, require, write

ETCD_PORT, PEER_PORT, API_PORT, PUBLIC_PORT = 12379, 12380, 16443, 6443
TICK_SECONDS = 0.2
RESTART_SECONDS = 1
ATTEMPTS = 3
KEY = {"algorithm": "ECDSA", "ecdsaCurve": "P256"}
API_FLAGS = {
    "authorization-mode": "RBAC",
    "allow-privileged": "true",
    "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
    "endpoint-reconciler-type": "none",
    # These leave work for controllers that do not run here.
    "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
    # With this, a foreground deletion gets no `foregroundDeletion` finalizer, and so needs no collector.
    "enable-garbage-collector": "false",
    # These cost time at the start, or keep an idle cluster busy.
    "watch-cache": "false",
    "enable-priority-and-fairness": "false",
    "etcd-count-metric-poll-period": "0",
    "feature-gates": "APIServerIdentity=false",
}


def flags(values: Json) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(name))
    return False


class SandboxCluster(Members):
    """Runs in a thread of its own until its last control-plane server is deleted."""

    def __init__(
        self,
        world: SandboxState,
        record: Json,
        root: Callable[[Json], Path],
        note: Callable[..., None],
        cloud: ProjectClient,
    ) -> None:
        super().__init__(world, record, root, note, cloud)
        self.folder = world.folder / "clusters" / record["id"]
        self.kubeconfig = self.folder / "kubeconfig"
        self.ready = self.ended = False
        self._seen, self._failures = -1, 0
        self._services: list[subprocess.Popen[Any]] = []
        self._ports: dict[tuple[str, int], Forwarder] = {}
        self._scripts: dict[str, subprocess.Popen[Any]] = {}
        self._not_before: dict[str, float] = {}
        self._names: list[str] = []
        subject = {"commonName": "system:admin", "organization": "system:masters"}
        self._admin = self._issue("client", {"subject": subject})
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def seen(self) -> int:
        """The last generation of the world that left nothing to do. A cluster that is down has no work."""
        stopped = self.record["id"] in self.world.clusters and not self.serving() and not self._ports
        return self.world.generation if stopped or self._failures >= ATTEMPTS else self._seen

    def admin(self, server: str | None = None) -> Json:
        def data(text: str) -> str:
            return base64.b64encode(text.encode()).decode()

        name, ca = self.record["name"], (self.folder / "server-ca.crt").read_text()
        address = f"{server}:{PUBLIC_PORT}" if server else f"{self.record['address']}:{API_PORT}"
        cluster = {"server": f"https://{address}", "certificate-authority-data": data(ca)}
        user = {"client-certificate-data": data(self._admin[0]), "client-key-data": data(self._admin[1])}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }

    def snapshot(self) -> str:
        name = f"etcd-snapshot-{self.record['name']}-{time.time_ns()}"
        (self.world.folder / "snapshots").mkdir(exist_ok=True)
        endpoint = f"--endpoints=http://{self.record['address']}:{ETCD_PORT}"
        self._etcdctl(endpoint, "snapshot", "save", self.world.folder / "snapshots" / name)
        with self.world.lock:
            tokens = self.world.settings.get("snapshots", {})
            self.world.remember(snapshots=tokens | {name: self.record["config"]["token"]})
            stored = self.world.settings.get("snapshot_keys", {})
            self.world.remember(snapshot_keys=stored | {name: self.record.get("encryption")})
        return name

    def purge(self) -> None:
        endpoint = f"--endpoints=http://{self.record['address']}:{ETCD_PORT}"
        # A write comes first, since etcd refuses to compact twice at one revision.
        self._etcdctl(endpoint, "put", "purged", "true")
        self._etcdctl(endpoint, "compact", "--physical", str(self._revision()))
        self._etcdctl(endpoint, "defrag")

    def _etcdctl(self, *words: str | Path) -> None:
        command = [tools.pinned("etcd").with_name("etcdctl"), *words]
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

    def _run(self) -> None:
        """Starts etcd and the API server again when one of them ends, as systemd does with k3s."""
        while self.record["id"] in self.world.clusters:
            try:
                with asyncio.Runner() as runner:
                    self._reconcile(runner, self._start())
            except Exception:  # noqa: BLE001
                traceback.print_exc()
                self._failures = max(self._failures + 1, ATTEMPTS)
            self.ready = False
            self._expose([])
            while self._services:
                processes.end(self.world.folder, self._services.pop())
            time.sleep(min(self._failures, 30) * RESTART_SECONDS)
        shutil.rmtree(self.folder / "etcd", ignore_errors=True)
        self.ended = True

    def _start(self) -> live.KubeClient:
        address, folder = self.record["address"], self.folder
        clients, peers = f"http://{address}:{ETCD_PORT}", f"http://{address}:{PEER_PORT}"
        member = {"data-dir": folder / "etcd", "initial-advertise-peer-urls": peers}
        member["initial-cluster"] = f"default={peers}"
        if self.record["snapshot"] and not (folder / "etcd").exists():
            snapshot = self.world.folder / "snapshots" / self.record["snapshot"]
            self._etcdctl("snapshot", "restore", snapshot, *flags(member))
        etcd = member | {
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "unsafe-no-fsync": "true",
            "logger": "zap",
            "heartbeat-interval": 50,
            "election-timeout": 250,
        }
        self._certify()
        write(folder / "service.key", keys.private_key(KEY)["privateKeyPem"])
        write(self.kubeconfig, json.dumps(self.admin()))
        if "encryption" not in self.record:
            self.store(encryption=encryption.at_birth(self.record))
        self._api_flags = API_FLAGS | {
            "encryption-provider-config": folder / "encryption.json",
            "etcd-servers": clients,
            "bind-address": address,
            "advertise-address": address,
            "secure-port": API_PORT,
            "tls-cert-file": folder / "serving.pem",
            "tls-private-key-file": folder / "serving.pem",
            "client-ca-file": folder / "client-ca.crt",
            "service-account-key-file": folder / "service.key",
            "service-account-signing-key-file": folder / "service.key",
            "service-cluster-ip-range": self.record["config"].get("service-cidr", "10.43.0.0/16"),
        }
        self._launch("etcd", etcd, self._revision)
        self._launch_api()
        return live.KubeClient(self.kubeconfig.read_text())

    def _launch_api(self) -> None:
        async def ready() -> str:
            async with live.connect(self.kubeconfig.read_text()) as api:
                return await api.context()

        write(self.folder / "encryption.json", encryption.configuration(self.record.get("encryption")))
        self._launch("kube-apiserver", self._api_flags, lambda: asyncio.run(ready()))

    async def restart_api(self) -> None:
        processes.end(self.world.folder, self._services.pop())
        await asyncio.to_thread(self._launch_api)

    def _launch(self, program: str, options: Json, probe: Callable[[], object]) -> None:
        def answers() -> object:
            self._require_services()
            with suppress(OSError, live.ApiError):
                return probe()
            return None

        log, command = self.folder / f"{program}.log", [tools.pinned(program), *flags(options)]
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

    def _reconcile(self, runner: asyncio.Runner, api: live.KubeClient) -> None:
        controllers, done = Controllers(self, api), None
        while self.record["id"] in self.world.clusters:
            self._require_services()
            try:
                now = (self.world.generation, self.restarts, self._revision())
                if now == done:
                    self._seen = now[0]
                else:
                    self._certify()
                    if self.serving():
                        runner.run(controllers.step())
                    done, self.ready = now, True
                self._failures = 0
            except (live.ApiError, OSError):
                traceback.print_exc()
                self._failures += 1
            self._expose(self.serving())
            time.sleep(RESTART_SECONDS if self._failures >= ATTEMPTS else TICK_SECONDS)
        runner.run(api.close())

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

    def _expose(self, serving: list[Json]) -> None:
        own = {(machine["public"], PUBLIC_PORT) for machine in serving if machine["public"]}
        balanced = {(ip, port) for machine in serving for ip, port in machine.get("balanced", ())}
        for address in self._ports.keys() - own - balanced:
            self._ports.pop(address).close()
        for address in (own | balanced) - self._ports.keys():
            try:
                self._ports[address] = Forwarder(address, (self.record["address"], API_PORT))
            except OSError:
                # A balancer's port can be one that only root may open, or one that another cluster holds.
                if address in own:
                    raise
        booting = {machine["id"]: machine for machine in serving if not machine["booted"]}
        for id, script in list(self._scripts.items()):
            if id not in booting or script.poll() is not None:
                processes.end(self.world.folder, self._scripts.pop(id))
                self._not_before[id] = time.monotonic() + RESTART_SECONDS
                if id in booting and script.returncode == 0:
                    self.note(booting.pop(id), booted=True)
        for id, machine in booting.items():
            if id not in self._scripts and time.monotonic() >= self._not_before.get(id, 0):
                self._boot(machine)

    def _boot(self, machine: Json) -> None:
        root, folder = self.root(machine), self.world.folder
        script, kubeconfig = root / "etc/sovereign/cluster.sh", root / "etc/rancher/k3s/k3s.yaml"
        if not script.exists():
            self.note(machine, booted=True)
            return
        write(kubeconfig, json.dumps(self.admin(machine["public"])))
        search = [str(folder / "shims"), str(folder / "bin"), os.environ.get("PATH", os.defpath)]
        self._scripts[machine["id"]] = processes.service(
            folder,
            root / "cluster.log",
            ["bash", script],
            PATH=os.pathsep.join(search),
            HOME=str(root),
            KUBECACHEDIR=str(root / ".kube"),
            KUBECONFIG=str(kubeconfig),
            NO_PROXY="*",
            SOVEREIGN_ROOT=str(root),
            SOVEREIGN_POLL="0.5",
        )

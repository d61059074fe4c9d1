"""Keeps one cluster going: its services and controllers, its servers' ports, and its real boot script."""

import asyncio
import os
import shutil
import subprocess
import threading
import time
import traceback
from typing import Any

from sovereign.live.kube import client as live
from sovereign.sandbox import assets, processes
from sovereign.sandbox.cluster import API_PORT, PUBLIC_PORT, SandboxCluster, kubeconfig
from sovereign.sandbox.controllers import Controllers
from sovereign.sandbox.forward import Forwarder
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.state import Json, SandboxState, write

TICK_SECONDS = 0.2
RESTART_SECONDS = 1
ATTEMPTS = 3


class SupervisedCluster(SandboxCluster):
    """Runs in a thread of its own until its last control-plane server is deleted."""

    def __init__(self, world: SandboxState, record: Json, cloud: ProjectClient) -> None:
        super().__init__(world, record, cloud)
        self.ready = self.ended = False
        self._seen, self._failures = -1, 0
        self._ports: dict[tuple[str, int], Forwarder] = {}
        self._scripts: dict[str, subprocess.Popen[Any]] = {}
        self._not_before: dict[str, float] = {}
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def seen(self) -> int:
        """The last generation of the world that left nothing to do. A cluster that is down has no work."""
        stopped = self.record["id"] in self.world.clusters and not self.serving() and not self._ports
        return self.world.generation if stopped or self._failures >= ATTEMPTS else self._seen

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
        self._run_scripts(serving)

    def _run_scripts(self, serving: list[Json]) -> None:
        booting = {machine["id"]: machine for machine in serving if not machine["booted"]}
        for id, script in list(self._scripts.items()):
            if id not in booting or script.poll() is not None:
                processes.end(self.world.folder, self._scripts.pop(id))
                self._not_before[id] = time.monotonic() + RESTART_SECONDS
                if id in booting and script.returncode == 0:
                    self.world.note(booting.pop(id), booted=True)
        for id, machine in booting.items():
            if id not in self._scripts and time.monotonic() >= self._not_before.get(id, 0):
                self._boot(machine)

    def _boot(self, machine: Json) -> None:
        root, folder = self.world.root(machine), self.world.folder
        script, admin = root / "etc/sovereign/cluster.sh", root / "etc/rancher/k3s/k3s.yaml"
        if not script.exists():
            self.world.note(machine, booted=True)
            return
        write(admin, kubeconfig({self.record["name"]: self.admin(machine["public"])}))
        search = os.environ.get("PATH", os.defpath)
        env = assets.settings("cluster-script-env", folder=folder, root=root, kubeconfig=admin, path=search)
        self._scripts[machine["id"]] = processes.service(
            folder, root / "cluster.log", ["bash", script], **env
        )

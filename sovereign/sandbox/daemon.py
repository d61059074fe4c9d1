"""The one process that hosts the providers, the clusters and the controls of a sandbox."""

import json
import random
import secrets
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import httpx2

from sovereign import tools
from sovereign.errors import SovereignError
from sovereign.sandbox import hetzner, migration, processes
from sovereign.sandbox.client import ON_PATH, control_address, wait_for
from sovereign.sandbox.fleet import Machines
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.hetzner.server import ApiServer
from sovereign.sandbox.providers import launcher
from sovereign.sandbox.providers.generated import RandomStandIn, TlsStandIn
from sovereign.sandbox.providers.hcloud.provider import HcloudStandIn, resource_of, schemas
from sovereign.sandbox.providers.kubernetes import KubernetesStandIn
from sovereign.sandbox.state import Json, RefusedError, SandboxState, require, write

CLAIM_PORT = 16000
S3_PORT = 19000
CURL = r"""#!/usr/bin/env bash
# Stands in for the download of a manifest. It names the checksum that the boot expects of that address.
sum=$(grep -sF -- "${*: -1} " "$SOVEREIGN_ROOT/etc/sovereign/boot.env" | grep -oE '[0-9a-f]{64}' | tail -1)
while (($#)); do
  [[ $1 == -o || $1 == --output ]] && exec >"$2"
  shift
done
echo '{"apiVersion": "v1", "kind": "ConfigMap", "data": {"checksum": "'"$sum"'"},
  "metadata": {"name": "sandbox-download", "namespace": "kube-system"}}'
"""
SHA256SUM = """#!/bin/sh
echo "$(grep -oE '[0-9a-f]{64}')  -"
"""
PYTHON = """#!/bin/sh
# Pulumi lists the installed packages before each run of a program, which takes a second. Once is enough.
if [ "$1 $2 $3" = "-m pip list" ]; then
  [ -s "$0.list" ] || { "$SOVEREIGN_PYTHON" "$@" >"$0.$$" && mv "$0.$$" "$0.list"; } || exit
  exec cat "$0.list"
fi
exec "$SOVEREIGN_PYTHON" "$@"
"""


def claim_range(world: SandboxState) -> socket.socket | None:
    """A bound port keeps other sandboxes off this one's addresses."""
    kept = world.settings.get("range")
    fresh = [f"127.{random.randrange(16, 255)}.{random.randrange(16) * 16}.0/20" for _ in range(50)]
    for candidate in [kept] if kept else fresh:
        with suppress(OSError):
            claim = socket.create_server((candidate.partition("/")[0], CLAIM_PORT))
            world.remember(range=candidate)
            return claim
    # Where no server boots, nothing listens, and copies of one folder can run side by side.
    if kept and not world.faults.boot:
        return None
    sys.exit(f"another sandbox is using the addresses {kept}. Stop that one first.")


class Controls:
    """What `Sandbox` can ask for: one method per request."""

    def __init__(self, fleet: Machines) -> None:
        self._world, self._project, self._fleet = fleet.world, fleet.project, fleet
        # These requests skip HTTP, so they need no token and use none of the rate limit.
        self._api = ProjectClient(fleet.project.handle)
        self._minio: subprocess.Popen[Any] | None = None

    def endpoint(self) -> str:
        return self._world.endpoint

    def settle(self) -> None:
        self._fleet.settle()

    def resources(self, kind: str | None) -> list[Json]:
        with self._world.lock:
            found: list[Json] = [
                {"kind": name, "id": id, "name": shown.get("name"), "inputs": shown, "outputs": shown}
                for name in ([kind] if kind else schemas())
                for id, shown in resource_of(name, self._api).each()
            ]
            for server in (each for each in found if each["kind"] == "Server"):
                user_data = self._project["servers"].get(server["id"])["_user_data"]
                held = self._project["primary_ips"].where("assignee_id", int(server["id"]))
                fixed = [{ip["type"]: ip["id"]} for ip in held if not ip["auto_delete"]]
                server["inputs"] = server["inputs"] | {"userData": user_data, "publicNets": fixed}
                server["root"] = str(self._fleet.root(self._world.machines.get(server["id"], server)))
            return found

    def servers(self) -> Json:
        with self._world.lock:
            self._fleet.step()
            machines = self._world.machines.values()
            return {each["name"]: each | {"root": str(self._fleet.root(each))} for each in machines}

    def kubeconfig(self, name: str) -> str | None:
        cluster = self._fleet.clusters.get(self._machine(name)["cluster"])
        return str(cluster.kubeconfig) if cluster and cluster.ready else None

    def faults(self) -> Json:
        return asdict(self._world.faults)

    def set_faults(self, changes: Json) -> Json:
        with self._world.lock:
            return self._world.set_faults(changes)

    def power(self, name: str, on: bool) -> None:
        self._act("POST", f"/servers/{self._id('Server', name)}/actions/power{'on' if on else 'off'}")

    def delete(self, kind: str, name: str) -> None:
        self._act("DELETE", f"/{schemas()[kind].path}/{self._id(kind, name)}")

    def add_foreign(self, kind: str, inputs: Json) -> str:
        provider = HcloudStandIn(self._world)
        provider.api = self._api
        return provider.create(kind, inputs)[0]

    def scale(self, name: str, pool: str, count: int) -> Json:
        require(count >= 0, "A pool's count cannot be negative.")
        cluster = self._fleet.cluster_of(self._machine(name))
        demand: Json = {"pool": pool, "count": count}
        cluster.demands.append(demand)
        try:
            self._fleet.settle()
        finally:
            cluster.demands.remove(demand)
        stopped = (
            f"No autoscaler runs in the cluster of {name}.\n"
            "  It needs a pool with `autoscale`, a cluster that answers, and a ready Deployment."
        )
        require("answer" in demand, demand.get("refusal", stopped))
        return dict(demand["answer"])

    def set_node_version(self, name: str, version: str) -> None:
        self._fleet.note(self._machine(name), version=version)

    def restart_k3s(self, name: str) -> None:
        self._fleet.cluster_of(self._machine(name)).restarts += 1

    def rerun_boot(self, name: str) -> None:
        machine = self._machine(name)
        root = self._fleet.root(machine)
        require((root / "etc/sovereign/cluster.sh").exists(), f"{name} has no cluster script.")
        (root / "var/lib/sovereign/cluster.done").unlink(missing_ok=True)
        self._fleet.note(machine, booted=False)

    def snapshot(self, name: str) -> str:
        return self._fleet.cluster_of(self._machine(name)).snapshot()

    def s3(self) -> list[str]:
        world, host = self._world, str(self._world.range[1])
        with world.lock:
            world.remember(s3=world.settings.get("s3") or secrets.token_hex(20))
            log = world.folder / "minio.log"
            self._minio = self._minio or processes.service(
                world.folder,
                log,
                [
                    *(tools.pinned("minio"), "server", world.folder / "s3", "--quiet"),
                    *("--address", f"{host}:{S3_PORT}", "--certs-dir", world.folder / "s3-certs"),
                ],
                MINIO_ROOT_USER="sandbox",
                MINIO_ROOT_PASSWORD=world.settings["s3"],
                MINIO_BROWSER="off",
                MINIO_UPDATE="off",
                # Otherwise MinIO refuses a data folder on the root disk, and claims a gigabyte of memory.
                MINIO_CI_CD="on",
            )
        endpoint = f"http://{host}:{S3_PORT}"
        wait_for(f"MinIO; see {log}", lambda: healthy(f"{endpoint}/minio/health/cluster"))
        return [endpoint, "sandbox", world.settings["s3"]]

    def _act(self, method: str, path: str) -> None:
        """An action takes effect at once, so this does not wait while it is reported as running."""
        if action := (self._api.send(method, path) or {}).get("action"):
            require(
                not self._project.failed(action["id"]),
                f"The action {action['command']} failed.\n"
                "  To let it pass: sovereign sandbox fault clear fail-actions",
            )

    def _id(self, kind: str, name: str) -> str:
        found = [str(each["id"]) for each in self._api.all(schemas()[kind].path, name=[name])]
        require(found, f"The sandbox has no {kind} named {name}.\n  See `sovereign sandbox list`.")
        return found[0]

    def _machine(self, name: str) -> Json:
        with self._world.lock:
            self._fleet.step()
            machine = self._world.machines.get(self._id("Server", name), {})
        require(machine, f"{name} has not booted in this sandbox.")
        return machine


def healthy(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(url, trust_env=False).is_success
    return False


def serve(folder: Path, faults: Json) -> None:
    world = SandboxState(folder)
    world.set_faults(faults)
    _claim = claim_range(world)
    # Links, because the pinned pulumi shares its folder with a python that must stay off PATH.
    for program in ON_PATH:
        (folder / "bin" / program).unlink(missing_ok=True)
        (folder / "bin" / program).symlink_to(tools.pinned(program))
    write(folder / "shims/curl", CURL, 0o700)
    write(folder / "shims/sha256sum", SHA256SUM, 0o700)
    write(folder / "shims/pulumi-python", PYTHON, 0o700)
    (folder / "shims/pulumi-python.list").unlink(missing_ok=True)
    migration.migrate(world)
    fleet = Machines(hetzner.open_project(world))
    world.endpoint = ApiServer(fleet.project).endpoint
    launcher.install(
        world,
        {
            "hcloud": HcloudStandIn,
            "kubernetes": KubernetesStandIn,
            "tls": TlsStandIn,
            "random": RandomStandIn,
        },
    )
    controls = Controls(fleet)
    if "s3" in world.settings:
        controls.s3()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            method, arguments = json.loads(self.rfile.readline())
            try:
                reply = [None, getattr(controls, method)(**arguments)]
            except (RefusedError, SovereignError) as error:
                reply = [str(error), None]
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    (folder / "control.sock").unlink(missing_ok=True)
    with control_address(folder) as address:
        server = socketserver.ThreadingUnixStreamServer(address, Handler)
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
    fleet.run()


if __name__ == "__main__":
    serve(Path(sys.argv[1]), json.loads(sys.argv[2]))

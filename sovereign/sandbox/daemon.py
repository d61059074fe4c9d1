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
from sovereign.sandbox import assets, hetzner, migration, processes
from sovereign.sandbox.client import ON_PATH, control_address, wait_for
from sovereign.sandbox.fleet import Machines
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.hetzner.server import ApiServer
from sovereign.sandbox.providers import launcher
from sovereign.sandbox.providers.hcloud.provider import HcloudStandIn, resource_of, schemas
from sovereign.sandbox.state import Json, RefusedError, SandboxState, require, write

CLAIM_PORT = 16000
S3_PORT = 19000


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
                server["root"] = str(self._world.root(self._world.machines.get(server["id"], server)))
            return found

    def servers(self) -> Json:
        with self._world.lock:
            self._fleet.step()
            machines = self._world.machines.values()
            return {each["name"]: each | {"root": str(self._world.root(each))} for each in machines}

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
        self._world.note(self._machine(name), version=version)

    def restart_k3s(self, name: str) -> None:
        self._fleet.cluster_of(self._machine(name)).restarts += 1

    def rerun_boot(self, name: str) -> None:
        machine = self._machine(name)
        root = self._world.root(machine)
        require((root / "etc/sovereign/cluster.sh").exists(), f"{name} has no cluster script.")
        (root / "var/lib/sovereign/cluster.done").unlink(missing_ok=True)
        self._world.note(machine, booted=False)

    def snapshot(self, name: str) -> str:
        return self._fleet.cluster_of(self._machine(name)).snapshot()

    def s3(self) -> list[str]:
        world, host = self._world, str(self._world.range[1])
        with world.lock:
            world.remember(s3=world.settings.get("s3") or secrets.token_hex(20))
            log = world.folder / "minio.log"
            command = [tools.pinned("minio"), "server", world.folder / "s3", "--quiet"]
            command += ["--address", f"{host}:{S3_PORT}", "--certs-dir", world.folder / "s3-certs"]
            env = assets.settings("minio-env", user="sandbox", password=world.settings["s3"])
            self._minio = self._minio or processes.service(world.folder, log, command, **env)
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
    for shim in ("curl", "sha256sum", "pulumi-python"):
        write(folder / "shims" / shim, assets.script(shim), 0o700)
    (folder / "shims/pulumi-python.list").unlink(missing_ok=True)
    migration.migrate(world)
    fleet = Machines(hetzner.open_project(world))
    world.endpoint = ApiServer(fleet.project).endpoint
    launcher.install(world)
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

"""Runs a node Job's real script against its server's folder, with shims for systemd and k3s."""

import asyncio
import base64
import json
import sys
import tempfile
from pathlib import Path

import yaml

from sovereign.live.kube.client import KubeClient, path
from sovereign.sandbox import assets, encryption
from sovereign.sandbox.cluster import SandboxCluster
from sovereign.sandbox.state import Faults, Json, matches, write

SCRIPT_SECONDS = 60
RESTART = "systemctl restart --no-block k3s"
SHIM = assets.script("node-commands")


def prepare(
    folder: Path, files: dict[str, str], root: Path, faults: Faults
) -> tuple[list[str], dict[str, str]]:
    """Returns the pod's command and environment. The shims list their calls in the folder's `calls`."""
    for name, text in (files | {"calls": ""}).items():
        write(folder / name, text)
    for program in ("systemd-run", "systemctl", "journalctl", "kubectl", "crictl", "k3s", "curl", "shutdown"):
        write(folder / "bin" / program, SHIM, 0o700)
    env = assets.settings("node-job-env", folder=folder, root=root)
    env |= {"RESTART": RESTART, "KEYS": encryption.KEYS, "PROGRESS": encryption.PROGRESS}
    env |= {"BROKEN": "\n".join(faults.fatal_settings), "DEAD": "\n".join(faults.dead_mirrors)}
    env["CUT"] = "true" * faults.cut_encryption
    return [sys.executable, "-I", str(folder / "on_node.py"), "start"], env


async def run(cluster: SandboxCluster, api: KubeClient, machine: Json, job: Json) -> Json | None:
    """Returns the state of the pod's container when it has ended, or None if the pod cannot start."""
    root, name = cluster.world.root(machine), job["metadata"]["name"]
    in_secret = any("secret" in volume for volume in job["spec"]["template"]["spec"]["volumes"])
    holder = await api.get(path("v1", "secrets" if in_secret else "configmaps", "kube-system", name))
    if not holder or (in_secret and not encryption.can_read_secrets(cluster)):
        return None
    files = {
        key: base64.b64decode(text).decode() if in_secret else text for key, text in holder["data"].items()
    }
    stage = json.loads(files["bundle.json"]).get("stage")
    if stage and matches(cluster.world.faults.hold_encryption, f"{stage}@{machine['name']}"):
        return None
    with tempfile.TemporaryDirectory(dir=cluster.world.folder) as folder:
        command, env = prepare(Path(folder), files, root, cluster.world.faults)
        pod = await asyncio.create_subprocess_exec(
            *command, env=env, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
        )
        output, _ = await asyncio.wait_for(pod.communicate(), SCRIPT_SECONDS)
        calls = Path(folder, "calls").read_text()
    restarts = calls.count(RESTART)
    cluster.world.note(machine, config=yaml.safe_load((root / "etc/rancher/k3s/config.yaml").read_text()))
    cluster.restarts += restarts * (machine["role"] == "server")
    if "k3s etcd-snapshot save" in calls:
        cluster.snapshot()
    if "/Defragment" in calls:
        cluster.purge()
    if "k3s secrets-encrypt" in calls:
        await encryption.follow(cluster, api, machine)
    if restarts and machine["role"] == "server":
        encryption.start(cluster, machine)
    cluster.world.journal(
        stage or "settings", "Node", machine["name"], restarts=restarts, code=pod.returncode
    )
    return {"terminated": {"exitCode": pod.returncode, "message": output.decode() if pod.returncode else ""}}

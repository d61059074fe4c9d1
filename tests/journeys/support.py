"""What several journeys do to a running stack."""

import base64
import json
import os
import signal
import subprocess

from sovereign import tools
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.cluster import ETCD_PORT


def in_etcd(sandbox):
    """The bytes that etcd has for the fixture's Secret."""
    (record,) = sandbox.dir.glob("records/clusters/*.json")
    endpoint = f"--endpoints={json.loads(record.read_text())['address']}:{ETCD_PORT}"
    command = [tools.pinned("etcd").with_name("etcdctl"), endpoint, "get", "/registry/secrets/shop/database"]
    return subprocess.run(
        command, env={"ETCDCTL_API": "3"}, check=True, capture_output=True, timeout=60
    ).stdout


def password(sandbox, server):
    return base64.b64decode(sandbox.get(server, "-nshop", "secret/database")["data"]["password"])


def recover(stack):
    """What an operator does: lifts the lock as Pulumi says, then runs whatever the program prints."""
    stack.pulumi("cancel", "--yes")
    result = stack.pulumi("preview", check=False)
    if result.returncode:
        stack.run_printed(result.stdout, "sovereign recover")
    return bool(result.returncode)


def kill_when(stack, what, reached):
    """Returns False if the update succeeded before that."""
    command = ("pulumi", "up", "--yes", "--skip-preview", "--stack", stack.name, "--non-interactive")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with stack.sandbox.popen(*command, cwd=stack.folder, **quiet) as engine:
        wait_for(what, lambda: engine.poll() is not None or reached())
        assert not engine.returncode, f"The update failed before {what}."
        if engine.returncode is None:
            wait_for("a moment between checkpoints", lambda: frozen_with_a_whole_checkpoint(stack, engine))
        return engine.returncode is None


def frozen_with_a_whole_checkpoint(stack, engine):
    """Pulumi's file backend does not write the .attrs file atomically, which the runbook covers."""
    engine.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, engine.pid, os.WSTOPPED)
    if all(file.stat().st_size for file in (stack.sandbox.dir / "state").rglob("*.attrs")):
        return True
    engine.send_signal(signal.SIGCONT)
    return False


def outputs(stack, kind):
    return {each["name"]: each["outputs"] for each in stack.sandbox.resources(kind)}

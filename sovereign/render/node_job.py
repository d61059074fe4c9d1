"""A Job that runs `on_node.py` on one node, and the object that holds its files."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from sovereign import pins
from sovereign.plan import RegionPlan, ServerPlan, labels
from sovereign.plan.secrets import SYSTEM
from sovereign.render import host, k3s, topics
from sovereign.render.kube import Object, make

# On the Job, its pod and its files.
LABEL = f"{labels.OURS}settings"
# How long k3s may take to come back, unless `timeouts.stage` is shorter.
RESTART_SECONDS = 300
_PULL_SECONDS = 300
_MOUNT = "/run/sovereign-job"


@dataclass(frozen=True)
class NodeJob:
    node: str
    seconds: int
    job: Object
    files: Object
    """A Secret or a ConfigMap."""


def entry(file: host.HostFile) -> Object:
    """A file as `on_node.py` takes it."""
    return vars(file) | {"of_k3s": topics.IN_PLACE[file.topic].restarts_k3s}


def of(region: RegionPlan, server: ServerPlan, work: Object, kind: Literal["Secret", "ConfigMap"]) -> NodeJob:
    """`work` holds the keys of the bundle that say what is to be done."""
    stage = region.sovereign.timeouts.stage
    restart = min(RESTART_SECONDS, stage)
    # The undo gets as long as the change.
    deadline = 2 * (restart + stage + _PULL_SECONDS)
    bundle = {
        "name": server.name,
        "unit": host.unit_of(server.pool),
        "resolvers": k3s.RESOLVERS,
        "generated": [host.RESERVATIONS],
        "seconds": restart,
        "command_seconds": stage,
        "deadline": deadline,
        "hidden": [],
        **work,
    }
    name, marks = f"sovereign-settings-{labels.digest(server.name)}", {"labels": {LABEL: server.name}}
    data = {
        "on_node.py": files("sovereign").joinpath("on_node.py").read_text(),
        "bundle.json": json.dumps(bundle),
    }
    if kind == "Secret":
        holder = make("v1", kind, SYSTEM, name, metadata=marks, stringData=data)
        volume: Object = {"secret": {"secretName": name, "defaultMode": 0o400}}
    else:
        holder, volume = (
            make("v1", kind, SYSTEM, name, metadata=marks, data=data),
            {"configMap": {"name": name}},
        )
    spec = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": deadline,
        # If the run is killed, Kubernetes deletes the Job, and with it the files that it owns.
        "ttlSecondsAfterFinished": 300,
        "template": {"metadata": marks, "spec": _pod(server.name, volume)},
    }
    return NodeJob(
        server.name, deadline, make("batch/v1", "Job", SYSTEM, name, metadata=marks, spec=spec), holder
    )


def _pod(node: str, volume: Object) -> Object:
    container = {
        "name": "settings",
        "image": pins.BUSYBOX_IMAGE,
        "command": ["chroot", "/host", "/usr/bin/python3", "-I", f"{_MOUNT}/on_node.py", "start"],
        "securityContext": {"privileged": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "host", "mountPath": "/host"},
            {"name": "files", "mountPath": f"/host{_MOUNT}", "readOnly": True},
        ],
    }
    return {
        "nodeName": node,
        "restartPolicy": "Never",
        # It must run on a node whose pod network is broken, and systemd-run needs the host's processes.
        "hostNetwork": True,
        "hostPID": True,
        "automountServiceAccountToken": False,
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [
            {"name": "host", "hostPath": {"path": "/"}},
            {"name": "files", **volume},
        ],
    }

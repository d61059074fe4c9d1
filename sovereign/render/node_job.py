"""The Jobs that run `on_node.py` on one node: to deliver its settings, or to encrypt Secrets."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from importlib.resources import files
from typing import Literal

from sovereign import pins
from sovereign.plan import RegionPlan, ServerPlan, labels
from sovereign.plan.secrets import SYSTEM
from sovereign.render import host, k3s, topics
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import Object, make

# On the Job, its pod and its files.
LABEL = f"{labels.OURS}settings"
# How long k3s may take to come back, unless `timeouts.stage` is shorter.
RESTART_SECONDS = 300
_PULL_SECONDS = 300
_MOUNT = "/run/sovereign-job"
# `node.sh` writes the same file on a server that joins later.
ENCRYPTION_FLAG = host.HostFile(
    "/etc/rancher/k3s/config.yaml.d/40-encryption.yaml",
    "secrets-encryption: true\n",
    "0600",
    topic=topics.K3S,
)


@dataclass(frozen=True)
class NodeJob:
    node: str
    seconds: int
    job: Object
    files: Object
    """A Secret or a ConfigMap."""


@dataclass(frozen=True)
class SettingsJob(NodeJob):
    due: list[str]
    """The topics that it delivers."""
    digests: Mapping[str, str]
    """The Node's labels once it has succeeded."""


def for_settings(
    region: RegionPlan, inputs: ResolvedInputs, server: ServerPlan, due: list[str], has: Mapping[str, str]
) -> SettingsJob:
    """Brings a running node's settings up to date. `has` holds the Node's labels."""
    config, pool = region.sovereign, server.pool
    wanted = topics.digests(region, inputs, pool)
    # k3s puts the labels in its config file on the Node at each start, and the image has not changed.
    digests = {key: value for key, value in (wanted | {topics.IMAGE: has.get(topics.IMAGE)}).items() if value}
    shared = host.files(region, inputs, pool, server, digests)
    own = host.node_files(region, inputs, pool, as_built=False)
    work = {
        "files": [_entry(file) for file in (*shared, *own)],
        "node_files": [file.path for file in own],
        "as_built": [file.path for file in region.node_files(pool) if file.as_built],
        "keys": list(config.ssh_public_keys) if topics.SSH in due else None,
        "may_restart": topics.restarts_k3s(due),
        "hidden": _secrets(region, inputs, server),
    }
    return SettingsJob(**vars(_job(region, server, work, "Secret")), due=due, digests=digests)


def _secrets(region: RegionPlan, inputs: ResolvedInputs, server: ServerPlan) -> list[str]:
    """What k3s might print, and the Job must not. A worker never learns the server token."""
    passwords = [inputs.reveal(login.password) for login in region.sovereign.registries.logins.values()]
    tokens = [inputs.agent_token, *[inputs.server_token] * (server.role == "control-plane")]
    return list(filter(None, (*tokens, *passwords)))


class EncryptionStage(StrEnum):
    """The stages of the encryption of Secrets, in their order. Each can be repeated."""

    ENABLE = auto()
    """Take a snapshot, and have k3s store a configuration that does not encrypt yet."""
    FLAG = auto()
    """Restart k3s with the flag, unless it has that."""
    ROTATE = auto()
    """Have k3s add a key, and write every Secret again."""
    RELOAD = auto()
    """Restart k3s, which loads its keys only when it starts."""
    PURGE = auto()
    """Have etcd drop the earlier copies of Secrets, which every snapshot would otherwise hold."""


def for_encryption(region: RegionPlan, server: ServerPlan, stage: EncryptionStage) -> NodeJob:
    restarts = stage in (EncryptionStage.FLAG, EncryptionStage.RELOAD)
    work = {
        "stage": stage,
        "script": None if restarts else host.script("encryption"),
        "files": [_entry(ENCRYPTION_FLAG)] if restarts else [],
        "must_restart": stage is EncryptionStage.RELOAD,
    }
    # Between `rotate` and `reload`, only one server can read a Secret.
    return _job(region, server, work, "ConfigMap")


def _entry(file: host.HostFile) -> Object:
    """A file as `on_node.py` takes it."""
    return vars(file) | {"of_k3s": topics.IN_PLACE[file.topic].restarts_k3s}


def _job(
    region: RegionPlan, server: ServerPlan, work: Object, kind: Literal["Secret", "ConfigMap"]
) -> NodeJob:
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

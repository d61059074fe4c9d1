"""The Jobs that take one control-plane server through a stage of the encryption of Secrets."""

from enum import StrEnum, auto

from sovereign.plan import RegionPlan, ServerPlan
from sovereign.render import host, node_job, topics
from sovereign.render.node_job import NodeJob

# `node.sh` writes the same file on a server that joins later.
FLAG = host.HostFile(
    "/etc/rancher/k3s/config.yaml.d/40-encryption.yaml",
    "secrets-encryption: true\n",
    "0600",
    topic=topics.K3S,
)


class EncryptionStage(StrEnum):
    """In their order. Each can be repeated."""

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


def of(region: RegionPlan, server: ServerPlan, stage: EncryptionStage) -> NodeJob:
    restarts = stage in (EncryptionStage.FLAG, EncryptionStage.RELOAD)
    work = {
        "stage": stage,
        "script": None if restarts else host.script("encryption"),
        "files": [node_job.entry(FLAG)] if restarts else [],
        "must_restart": stage is EncryptionStage.RELOAD,
    }
    # Between `rotate` and `reload`, only one server can read a Secret.
    return node_job.of(region, server, work, "ConfigMap")

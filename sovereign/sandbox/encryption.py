"""k3s's encryption of Secrets. The key is a real one, with which the API server really encrypts.

The cluster's record stands for what k3s keeps in etcd. A server loads that when it starts with the flag.
"""

import base64
import hashlib
import json
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from sovereign.live.kube.client import KubeClient, path, path_of
from sovereign.sandbox.state import Json, write

if TYPE_CHECKING:
    from sovereign.sandbox.cluster import SandboxCluster

FLAG_FILE = "etc/rancher/k3s/config.yaml.d/40-encryption.yaml"
KEYS, PROGRESS = (f"var/lib/rancher/k3s/server/cred/encryption-{name}.json" for name in ("config", "state"))
FINISHED = "reencrypt_finished"


def has_flag(machine: Json, root: Path) -> bool:
    return _in_config(machine) or (root / FLAG_FILE).exists()


def _in_config(machine: Json) -> bool:
    return str(machine["config"].get("secrets-encryption")).lower() in ("true", "t", "1")


def set_flag(machine: Json, root: Path) -> None:
    """As the boot script does for a cluster that was encrypted later."""
    if not _in_config(machine):
        write(root / FLAG_FILE, "secrets-encryption: true\n")


def with_new_key() -> Json:
    return {"stage": "start", "key": base64.b64encode(secrets.token_bytes(32)).decode()}


def at_birth(record: Json) -> Json | None:
    """What a cluster has whose record says nothing."""
    return with_new_key() if _in_config(record) else None


def configuration(stored: Json | None) -> str:
    """For the API server."""
    key = (stored or {}).get("key")
    providers = [
        *([{"aescbc": {"keys": [{"name": "aescbckey", "secret": key}]}}] if key else []),
        {"identity": {}},
    ]
    resources = [{"resources": ["secrets"], "providers": providers}]
    head = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    return json.dumps(head | {"resources": resources})


def start(cluster: "SandboxCluster", machine: Json) -> None:
    """What k3s does when it starts on a server. With nothing in etcd, it makes a key that no peer has."""
    root = cluster.world.root(machine)
    loaded = (cluster.record.get("encryption") or with_new_key()) if has_flag(machine, root) else None
    mark = ""
    if loaded:
        # Until the Secrets have all been written again, k3s reports the hash from before the key.
        hashed = configuration(None if loaded.get("halfway") else loaded)
        mark = f"{loaded['stage']}-{hashlib.sha256(hashed.encode()).hexdigest()}"
        write(root / KEYS, configuration(loaded))
        write(root / PROGRESS, mark)
    cluster.world.note(machine, encryption=mark, key=loaded and loaded.get("key"), started=machine["boot"])


def can_read_secrets(cluster: "SandboxCluster") -> bool:
    """Whether every running server has the key. A kubelet may ask any of them."""
    key = (cluster.record.get("encryption") or {}).get("key")
    return all(machine.get("key") == key for machine in cluster.serving())


async def follow(cluster: "SandboxCluster", api: KubeClient, machine: Json) -> None:
    """Carries out what the k3s shim has noted on the server's disk."""
    root, stored = cluster.world.root(machine), cluster.record.get("encryption")
    keys, progress = (file.read_text() if file.exists() else "" for file in (root / KEYS, root / PROGRESS))
    if keys and not stored:
        cluster.store(encryption=(stored := {"stage": "start"}))
    if "aescbc" not in keys or not stored or (stored.get("key") and not stored.get("halfway")):
        return
    if not stored.get("key"):
        cluster.store(encryption=(stored := with_new_key() | {"halfway": True}))
        await cluster.restart_api()
    finished, found = progress.startswith(FINISHED), await api.items(path("v1", "secrets"))
    for secret in found if finished else found[::2]:
        await api.request("PUT", path_of(secret | {"apiVersion": "v1", "kind": "Secret"}), secret)
    if finished:
        cluster.store(encryption={"stage": FINISHED, "key": stored["key"]})
    start(cluster, machine)

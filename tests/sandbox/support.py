"""Servers and clusters that tests put into a sandbox."""

import base64
import gzip
import hashlib
import json
import subprocess
import sys
from datetime import UTC, datetime

from hcloud.images import Image
from hcloud.server_types import ServerType

from sovereign.sandbox import keys

KEY = keys.private_key({"algorithm": "ECDSA", "ecdsaCurve": "P256"})["privateKeyPem"]
CA = {"isCaCertificate": True, "allowedUses": ["cert_signing"], "validityPeriodHours": 24}
CERT = keys.certificate(CA | {"privateKeyPem": KEY, "subject": {"commonName": "ca"}}, datetime.now(UTC))[
    "certPem"
]
PREFIX = f"K10{hashlib.sha256(CERT.encode()).hexdigest()}::"
SCRIPT = """set -e
cd "$SOVEREIGN_ROOT"
[ -e tried ] || { touch tried; exit 1; }
curl -fsS -o download.yaml https://example.invalid/
kubectl apply -f download.yaml
"""


def add(sandbox, name, ip=None, password="pw", public=True, names=(), **env):
    """A control-plane server if it has a fixed address, else a worker."""
    config = {"token": f"{PREFIX}{'server' if ip else 'node'}:{password}", "agent-token": "pw"}
    env |= {"ROLE": "server" if ip else "agent", "K3S_VERSION": "v1", "JOIN_ADDRESSES": "10.0.0.2 10.0.0.3"}
    files = {
        "rancher/k3s/config.yaml": json.dumps(config | {"node-taint": ["a=b:NoSchedule"], "tls-san": names}),
        "sovereign/boot.env": "\n".join(f"{key}='{value}'" for key, value in env.items()),
        **{f"sovereign/ca/{role}-ca.crt": CERT for role in ("server", "client")},
        **{f"sovereign/ca/{role}-ca.key": KEY for role in ("server", "client")},
        **({"sovereign/cluster.sh": SCRIPT} if "MAY_FOUND" in env else {}),
    }
    text = json.dumps({"write_files": [{"path": f"/etc/{path}", "content": c} for path, c in files.items()]})
    return add_server(sandbox, name, text, ip, public)


def add_server(sandbox, name, cloud_config, ip=None, public=True):
    network = {"subnetId": sandbox.resources("NetworkSubnet")[0]["id"], **({"ip": ip} if ip else {})}
    inputs = {
        "userData": base64.b64encode(gzip.compress(cloud_config.encode())).decode(),
        "networks": [network],
        "publicNets": [{"ipv4Enabled": public, "ipv6Enabled": public}],
        "labels": {"name": name},
    }
    sandbox.add_foreign("Server", name=name, serverType="cx23", image="ubuntu-24.04", **inputs)
    return sandbox.servers()[name]


def apply(sandbox, *items):
    text = "\n".join(map(json.dumps, items))
    sandbox.kubectl("cp1", "apply", "--server-side", "--force-conflicts", "-f-", input=text)
    sandbox.settle()


def remove(sandbox, *words):
    sandbox.kubectl("cp1", "delete", *words)
    sandbox.settle()


def nodes(sandbox, server="cp1"):
    return {node["metadata"]["name"]: node for node in sandbox.get(server, "nodes")["items"]}


def found(sandbox):
    network = int(sandbox.add_foreign("Network", name="n", ipRange="10.0.0.0/16"))
    subnet = {"type": "cloud", "networkZone": "eu-central", "ipRange": "10.0.0.0/24"}
    sandbox.add_foreign("NetworkSubnet", networkId=network, **subnet)
    assert add(sandbox, "cp2", "10.0.0.3")["waiting"] == "no control-plane server answers"
    add(sandbox, "cp1", "10.0.0.2", MAY_FOUND="true")
    add(sandbox, "cp3", "10.0.0.4")
    add(sandbox, "w1")


def command(folder, *words, status=0):
    line = [sys.executable, "-m", "sovereign", "sandbox", *words, "--dir", folder]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result.stdout + result.stderr


def create(api, name, **labels):
    return api.library.servers.create(
        name, ServerType(name="cx23"), Image(name="ubuntu-24.04"), labels=labels
    )

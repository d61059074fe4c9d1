"""The script that purges etcd, with the real curl against a real etcd."""

import json
import shutil
import socket
import subprocess
from datetime import UTC, datetime

import pytest

from sovereign import tools
from sovereign.render import host
from sovereign.sandbox import keys
from sovereign.sandbox.client import wait_for
from sovereign.sandbox.state import write
from tests.sandbox.support import CERT, KEY

CURL = shutil.which("curl")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def etcd(tmp_path):
    """Yields its address, and a function that runs etcdctl. Its certificates are where k3s has them."""
    if not CURL or "HTTP2" not in subprocess.getoutput(f"{CURL} --version"):
        pytest.skip("needs a curl with HTTP/2")
    tls, key = tmp_path / "var/lib/rancher/k3s/server/tls/etcd", keys.private_key({"algorithm": "RSA"})
    request = {
        "privateKeyPem": key["privateKeyPem"],
        "caCertPem": CERT,
        "caPrivateKeyPem": KEY,
        "subject": {"commonName": "etcd"},
        "ipAddresses": ["127.0.0.1"],
        "allowedUses": ["digital_signature", "server_auth", "client_auth"],
        "validityPeriodHours": 1,
    }
    ca, cert, secret = (tls / name for name in ("server-ca.crt", "client.crt", "client.key"))
    write(ca, CERT)
    write(cert, keys.certificate(request, datetime.now(UTC))["certPem"])
    write(secret, key["privateKeyPem"])
    address, program = f"127.0.0.1:{free_port()}", tools.pinned("etcd")

    def etcdctl(*words, check=True):
        login = (f"--endpoints=https://{address}", f"--cacert={ca}", f"--cert={cert}", f"--key={secret}")
        command = [program.with_name("etcdctl"), *login, *words]
        return subprocess.run(command, env={"ETCDCTL_API": "3"}, capture_output=True, check=check, timeout=60)

    command = [
        *(program, f"--data-dir={tmp_path}/data", f"--listen-peer-urls=http://127.0.0.1:{free_port()}"),
        *(f"--{kind}-client-urls=https://{address}" for kind in ("listen", "advertise")),
        *(f"--cert-file={cert}", f"--key-file={secret}", f"--trusted-ca-file={ca}", "--client-cert-auth"),
    ]
    with subprocess.Popen(command, env={}, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for("etcd", lambda: not etcdctl("get", "a", check=False).returncode)
            yield address, etcdctl
        finally:
            server.kill()


def test_a_snapshot_holds_an_old_value_until_etcd_is_purged(tmp_path, etcd):
    address, etcdctl = etcd

    def in_snapshot():
        etcdctl("snapshot", "save", tmp_path / "snapshot")
        return b"the-password" in (tmp_path / "snapshot").read_bytes()

    def purge(revision):
        listed = json.dumps({"metadata": {"resourceVersion": str(revision)}}, separators=(",", ":"))
        write(tmp_path / "bin/kubectl", f"#!/bin/sh\necho '{listed}'\n", 0o700)
        script = host.script("encryption").replace("127.0.0.1:2379", address)
        env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "SOVEREIGN_ROOT": str(tmp_path)}
        return subprocess.run(["bash", "-c", script, "-", "purge"], env=env, capture_output=True, timeout=60)

    etcdctl("put", "secret", "the-password")
    # From 128 on, a revision takes more than one byte.
    for _ in range(130):
        revision = json.loads(etcdctl("put", "secret", "encrypted", "-wjson").stdout)["header"]["revision"]
    assert in_snapshot()
    assert [purge(revision).returncode for _ in range(2)] == [0, 0]
    assert not in_snapshot() and b"encrypted" in etcdctl("get", "secret").stdout
    assert b"etcd answered" in purge(revision + 1000).stdout, "a revision that it does not have is an error"

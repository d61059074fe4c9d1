"""Stack files for tests: a smallest one, a fullest one, and Pulumi's way of editing them."""

import base64
import json

import pytest
import yaml

from sovereign import plan
from sovereign.errors import ConfigError, key
from tests.support import ROOT

STACKS = sorted((ROOT / "stacks").glob("Pulumi.*.yaml"))
GIT = {"url": "https://github.com/example/fleet"}
MESH = {"clusterMeshName": "omantel-fsn", "clusterMeshId": 1}
SECURE = {"secure": "v1:ciphertext"}
SSH_KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)).decode()


def regions(*entries):
    return [{"location": entry} if isinstance(entry, str) else entry for entry in entries]


def _copy(data):
    return json.loads(json.dumps(data))


def settings(**given):
    least = {"fqdn": "omantel.omani.works", "gitops": GIT, "regions": regions("fsn1")}
    return _copy(least | given)


def write(folder, data, stack="prod"):
    file = folder / f"Pulumi.{stack}.yaml"
    config = {f"sovereign:{name}": value for name, value in data.items()}
    file.write_text(yaml.dump({"config": config}, Dumper=yaml.CSafeDumper, sort_keys=False))
    return file


def load(folder, **given):
    return plan.load(write(folder, settings(**given)))


def refusal(file):
    with pytest.raises(ConfigError) as caught:
        plan.load(file)
    return caught.value


def places(problems):
    return sorted(key(problem.path).removeprefix("sovereign:") for problem in problems)


def put(data, path, value):
    for part in path[:-1]:
        data = data.setdefault(part, {}) if isinstance(data, dict) else data[part]
    data[path[-1]] = value


def applied(data, problems):
    """The settings after each printed command, in the order of printing."""
    data = _copy(data)
    for edit in (edit for problem in problems for edit in problem.edits):
        if edit.value is not None:
            put(data, edit.path, str(edit.value) if len(edit.path) == 1 else edit.value)
            continue
        parent = data
        for part in edit.path[:-1]:
            parent = parent[part]
        del parent[edit.path[-1]]
    return data


def fullest():
    """A sound file in which many settings lean on others."""
    return settings(
        **MESH,
        nodeAddress="private",
        marketplaceEnabled=True,
        parentDomains=[{"name": "omani.works", "role": "primary"}, {"name": "b.works", "role": "pool"}],
        k3sVersion="v1.36.4+k3s1",
        sshPublicKeys=[SSH_KEY],
        sshAllowedCidrs=["192.0.2.0/24"],
        apiAllowedCidrs=["::/0", "192.0.2.0/24"],
        firewall=[{"port": 22, "protocol": "udp", "sources": ["192.0.2.0/24"]}],
        storage="longhorn",
        ingress="nodePorts",
        loadBalancer={"type": "lb21", "services": [{"port": 80, "nodePort": 80, "proxyProtocol": True}]},
        cilium={"version": "1.20.2", "helmRelease": {"name": "cilium"}},
        gitops={
            "url": "ssh://git@example.org/fleet",
            "sshKey": SECURE,
            "knownHosts": "example.org ssh-ed25519 AAAA",
            "substitute": {"TEAM": "core", "HIDDEN": SECURE, "API": {"from": "controlPlaneIp"}},
            "kustomizations": [
                {"name": "base", "path": "./base", "variables": ["TEAM", "NORTH"]},
                {"name": "apps", "path": "./apps", "dependsOn": ["base"], "wait": False},
            ],
        },
        regions=[
            {"location": "hel1", "slot": 1, "serviceCidr": "10.201.0.0/16", "substitute": {"NORTH": "yes"}},
            {
                "location": "fsn1",
                "slot": 0,
                "podCidr": "10.97.0.0/16",
                "controlPlane": {"size": "cpx22", "count": 3},
                "workers": {"count": 2},
                "pools": {"db": {"labels": {"tier": "db"}, "taints": ["dedicated=db:NoSchedule"]}},
                "restore": {"snapshot": "nightly"},
            },
            {"location": "hel1", "name": "north", "clusterMeshName": "north", "clusterMeshId": 9},
            {"location": "nbg1", "slot": 8, "clusterMeshId": 3, "stack": "south"},
        ],
        secrets=[
            {"name": "tls", "type": "kubernetes.io/tls", "data": {"tls.crt": SECURE, "tls.key": SECURE}},
            {
                "name": "tls",
                "namespace": "shop",
                "data": {"a": {"generate": 32}, "b": {"from": "networkName"}},
            },
        ],
        k3s={"all": {"kubelet-arg": ["max-pods=200"]}, "server": {"secrets-encryption": True}},
        oidc={"issuerUrl": "https://id.example.org", "clientId": "kubernetes"},
        registries={
            "mirrors": {"docker.io": {"endpoints": ["https://mirror.example.org"]}},
            "logins": {"mirror.example.org": {"username": "robot", "password": SECURE}},
        },
        nodeFiles=[{"path": "/etc/motd", "content": "hello", "mode": "0600"}],
        objectStorage={
            "endpoint": "https://s3.example.org",
            "accessKey": SECURE,
            "secretKey": SECURE,
            "buckets": {"etcd": {"versioning": True}},
            "users": {"backup": {"buckets": {"etcd": "read"}}},
        },
        etcdSnapshots={"bucket": "etcd", "retention": 5},
        kubeconfigPostback={"url": "https://example.org/kubeconfig/", "token": SECURE},
        retire=["ash"],
        timeouts={"api": 60},
    )


def paths(value, path=()):
    """Every place in the settings, maps and lists too."""
    if isinstance(value, dict | list) and value != SECURE:
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, part)
            yield from paths(item, (*path, part))

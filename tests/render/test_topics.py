"""The digests that say whether a node has its settings, and the revisions that bring it our own fixes."""

import hashlib
from collections import defaultdict
from dataclasses import replace

import pytest

from sovereign.render import host, k3s, topics
from sovereign.render.text import to_yaml
from tests.render.support import HA, SETTINGS, SSH_KEY, render

# Each topic's revision, and a hash of the files that we write for it.
WRITTEN = {
    "host": (1, "574a7574"),
    "k3s": (1, "5285abe6"),
    "metadata": (0, "78b8e957"),
    "nameservers": (0, "756cf8e3"),
    "packages": (1, "82da0109"),
    "registries": (0, "e7ae6ce3"),
}


def digests(pool=0, **settings):
    rendered = render(HA, **settings)
    material = replace(rendered.material, agent_token="token")
    return topics.digests(rendered.region, material, rendered.region.pools[pool])


def written():
    """Of every kind of node, with few settings and with many, in a new cluster and in an older one."""
    found, region = defaultdict(list), HA | {"pools": {"private": {"publicAddress": False}}}
    for settings in ({}, SETTINGS | {"fail2ban": False, "securityUpgrades": False, "record": {}}):
        rendered = render(region, k3sVersion="v1.36.4+k3s1", **settings)
        material = replace(rendered.material, agent_token="token", server_token="token")
        for pool in rendered.region.pools:
            server = next(server for server in rendered.region.servers if server.pool is pool)
            for file in host.files(rendered.region, material, pool, server, {}):
                found[file.topic].append((file.path, file.mode, file.content))
            found[topics.K3S].append(to_yaml(k3s.chosen(rendered.region, pool)))
    return {
        label.rpartition("-")[2]: (
            topics.IN_PLACE[label].revision,
            hashlib.sha256(repr(files).encode()).hexdigest()[:8],
        )
        for label, files in sorted(found.items())
    }


def test_a_change_to_the_files_that_we_write_raises_their_topics_revision():
    """Without that, running nodes never get the change. Raise it in topics.py, and copy both values here."""
    assert written() == WRITTEN


def test_a_new_revision_moves_only_its_own_digest(monkeypatch):
    for label, topic in dict(topics.IN_PLACE).items():
        before = digests()
        monkeypatch.setitem(topics.IN_PLACE, label, topic._replace(revision=topic.revision + 1))
        assert [moved for moved, _ in digests().items() - before.items()] == [label]


def test_boot_digests_are_a_stored_format():
    """Running nodes carry these. One may change only with its topic's revision."""
    labels = ("k3s", "registries", "host", "image", "ssh", "packages", "metadata")
    assert list(digests()) == [f"sovereign/boot-{topic}" for topic in labels]
    found = (digests(), digests(**SETTINGS), digests(1, **SETTINGS))
    assert [" ".join(each.values()) for each in found] == [
        "6dfa6be1 5c88aa97 8e7f9b9d e30e3052 4ac9348d 1dc894a8 78a3520f",
        "c94dec6c 3f78f9e6 8e7f9b9d e30e3052 f645589d 1dc894a8 78a3520f",
        "77214218 3f78f9e6 e84e2cc2 e30e3052 f645589d 1dc894a8 78a3520f",
    ]


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({"oidc": SETTINGS["oidc"]}, ["k3s"]),
        ({"registries": SETTINGS["registries"]}, ["registries"]),
        ({"fail2ban": False}, ["host"]),
        ({"packages": ["htop"]}, ["packages"]),
        ({"nameservers": ["1.1.1.1"]}, ["nameservers"]),
        ({"image": "ubuntu-26.04"}, ["image"]),
        ({"sshPublicKeys": [SSH_KEY]}, ["ssh"]),
        ({"cilium": {"metadataAccess": {"tools": ["probe"]}}}, ["metadata"]),
        ({"k3sVersion": "v1.35.0+k3s3", "storage": "longhorn", "gitops": {"substitute": {"A": "b"}}}, []),
        ({"reboots": {"days": ["tue"]}, "k3s": {"server": {"secrets-encryption": True}}}, []),
    ],
)
def test_a_change_moves_only_its_own_digest(change, names):
    moved = digests(**change).items() - digests().items()
    assert [label.removeprefix("sovereign/boot-") for label, _ in moved] == names

"""Reboots that wait, Secrets in clear text, and the defaults that an older cluster lacks."""

import json
from datetime import timedelta

import pytest

from sovereign import sentinel
from sovereign.live.kube.nodes import ENCRYPTION
from sovereign.observed import queries
from sovereign.plan import loading
from sovereign.render.kube import CONTROL_PLANE
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import amiss, region

ALONE = {"clusterMeshName": "", "clusterMeshId": 0}
FOLLOWED = {"encryptPodTraffic": True, "loadBalancer": {"proxyProtocol": True}}


def waiting(days, boot="now", **note):
    seen = region()
    node = seen[queries.NODES][1]
    node["status"]["nodeInfo"]["bootID"] = "now"
    note |= {"since": sentinel.stamp(healthy.NOW - timedelta(days=days)), "boot": boot}
    node["metadata"]["annotations"] = {sentinel.WAITING: json.dumps(note)}
    return amiss(seen)


@pytest.mark.parametrize(
    ("note", "words"),
    [
        ({"blocked": "cp1 is not Ready"}, "but cp1 is not Ready"),
        ({"blocked": "", "tried": "then"}, "its last drain failed"),
        ({"blocked": ""}, "has not begun it"),
    ],
)
def test_a_node_that_has_waited_for_seven_days_is_named_with_what_blocks_it(note, words):
    ((check, status, message),) = waiting(7, **note)
    assert (check, status) == ("reboots", "failure") and "-w1 has needed" in message and words in message
    assert waiting(6, **note) == waiting(30, boot="earlier", **note) == []


def older(mark="", **settings):
    seen = healthy.evidence(loading.following(healthy.plan(**ALONE | settings), {"fsn1": {}}).primary)
    server = seen[queries.NODES][0]["metadata"]
    server["labels"] |= {CONTROL_PLANE: "true"}
    server["annotations"] = {ENCRYPTION: mark}
    return seen


@pytest.mark.parametrize(
    ("mark", "settings", "found"),
    [
        ("", {}, [("warning", "clear text")]),
        ("", {"k3sVersion": "v1.34.1+k3s1"}, [("warning", "Upgrade to")]),
        ("start-a", {}, [("failure", "not finished")]),
        ("reencrypt_finished-b", {}, []),
    ],
)
def test_secrets_that_are_not_encrypted_are_reported(mark, settings, found):
    findings = amiss(older(mark, **FOLLOWED, **settings))
    assert [(check, status) for check, status, _ in findings] == [
        ("encryption", status) for status, _ in found
    ]
    assert all(words in finding[2] for finding, (_, words) in zip(findings, found, strict=True))


def test_an_older_cluster_is_told_how_to_follow_unless_its_file_has_chosen():
    said = " ".join(message for _, _, message in amiss(older("reencrypt_finished-b")))
    assert "sovereign:encryptPodTraffic true" in said and "sovereign:loadBalancer.proxyProtocol true" in said
    chosen = {"encryptPodTraffic": False, "loadBalancer": {"proxyProtocol": False}}
    assert amiss(older("reencrypt_finished-b", **chosen)) == []

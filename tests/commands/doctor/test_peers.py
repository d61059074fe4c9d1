"""The check of the mesh, against a server on loopback that speaks Kubernetes' protocol for `exec`."""

import asyncio
import json
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from wsproto import ConnectionType, WSConnection, events

from sovereign.live.kube import mesh as cilium
from sovereign.live.kube.client import connect
from sovereign.observed import queries
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import judge

REGION = healthy.plan().regions[0]
CP1, W1 = (server.name for server in REGION.servers)
[UP] = healthy.connections(REGION)
PEER = UP["name"]
SUCCESS = b'\x03{"status": "Success"}'
SILENCE = "silence"


def prints(value):
    text = json.dumps(value).encode()
    return [b"\x01", *(b"\x01" + text[at : at + 32768] for at in range(0, len(text), 32768)), SUCCESS]


def agent(*clusters):
    return prints({"controllers": ["long"] * 30000, "cluster-mesh": {"clusters": clusters}})


def failure(**status):
    return b"\x03" + json.dumps({"status": "Failure", **status}).encode()


def check(pods=None, calls=None, **replies):
    """A reply is a list of messages, an HTTP status or `SILENCE`. Its key is the pod's name."""
    replies = {"mesh": prints([UP]), "cilium_0": agent(UP), "cilium_1": agent(UP)} | replies
    seen = healthy.evidence(REGION)
    if pods is not None:
        seen[queries.CILIUM_PODS][:] = pods

    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        url = urlsplit(head.split()[1].decode())
        reply = 200 if url.path == "/readyz" else replies[url.path.split("/")[-2].replace("-", "_")]
        if isinstance(reply, int):
            writer.write(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % reply)
        elif reply == SILENCE:
            await reader.read()
        else:
            if calls is not None:
                calls[url.path] = parse_qs(url.query)
            socket = WSConnection(ConnectionType.SERVER)
            socket.receive_data(head)
            writer.write(socket.send(events.AcceptConnection(subprotocol="v5.channel.k8s.io")))
            await asyncio.sleep(0.02)
            for message in reply:
                writer.write(socket.send(events.BytesMessage(message)))
            if reply:
                writer.write(socket.send(events.CloseConnection(1000)))
        writer.close()

    async def ask():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with connect(healthy.kubeconfig(url)) as cluster, asyncio.timeout(20):
                return await cilium.ask(cluster, seen[queries.CILIUM_PODS])

    found = judge(replace(seen, mesh=asyncio.run(ask())))
    return [(f.status, f.message) for f in found if f.check == "mesh-peers"]


def test_the_cache_and_every_agent_are_asked():
    calls = {}
    assert check(calls=calls) == [("ok", f"Cilium is connected to {PEER}.")]
    pods = "/api/v1/namespaces/kube-system/pods"
    assert {path: (*query["container"], " ".join(query["command"])) for path, query in calls.items()} == {
        f"{pods}/mesh/exec": ("kvstoremesh", "/usr/bin/clustermesh-apiserver kvstoremesh-dbg status -o json"),
        f"{pods}/cilium-0/exec": ("cilium-agent", "cilium-dbg status -o json"),
        f"{pods}/cilium-1/exec": ("cilium-agent", "cilium-dbg status -o json"),
    }


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ([{"name": PEER, "status": "Waiting for initial connection"}], "Waiting for initial connection"),
        ([{"name": PEER, "connected": True, "config": {"required": True}}], "no cluster of that name"),
        ([{"name": PEER, "connected": True, "config": {"retrieved": True}}], "not yet read"),
        ([UP | {"config": {"retrieved": True, "kvstoremesh": True}}], "own mesh API"),
        ([UP | {"name": "another"}], "does not know"),
        (None, "does not know"),
    ],
)
def test_a_cache_that_lost_the_peer_fails_although_the_agents_are_ready(listed, cause):
    [(status, message)] = check(mesh=prints(listed))
    assert status == "failure" and cause in message
    assert message.startswith(f"kvstoremesh on {CP1} is not connected to {PEER}: ")


def test_an_agent_may_read_from_the_cache():
    assert check(cilium_0=agent(UP | {"config": {"retrieved": True, "kvstoremesh": True}}))[0][0] == "ok"


@pytest.mark.parametrize("reply", [agent({"name": PEER}), prints({"cilium": {"state": "Ok"}})])
def test_one_agent_without_the_peer_fails(reply):
    [(status, message)] = check(cilium_1=reply)
    assert status == "failure" and message.startswith(f"cilium-agent on {W1} is not connected to {PEER}: ")


EXIT_1 = failure(reason="NonZeroExitCode", details={"causes": [{"reason": "ExitCode", "message": "1"}]})


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (403, "HTTP 403"),
        ([], "broke"),
        ([b"\x01{"], "broke"),
        ([failure(message="container not found")], "container not found"),
        ([b"\x02Is the agent\nrunning?", EXIT_1], "code 1. Is the agent running?"),
        ([b"\x01words", SUCCESS], "not a status"),
        (prints({"peers": 1}), "not a status"),
        (SILENCE, "no answer within 2 s"),
    ],
)
def test_a_pod_that_gives_no_answer_is_neither_a_pass_nor_a_failure(monkeypatch, reply, reason):
    if reply == SILENCE:
        monkeypatch.setattr(cilium, "SECONDS", 2)
    [(status, message)] = check(mesh=reply)
    assert status == "unknown" and reason in message


def test_many_agents_with_one_fault_make_one_short_finding():
    pods = [healthy.pod("cilium-0", f"n{i}", cilium.AGENT) for i in range(5)]
    [(_, message)] = check(pods, cilium_0=agent())
    assert message.startswith("cilium-agent on n0, n1, n2 and 2 more is")


def test_without_a_running_pod_nothing_is_claimed():
    evicted, leaving = (healthy.pod("mesh", CP1, cilium.CACHE) for _ in range(2))
    evicted["status"]["phase"] = "Failed"
    leaving["metadata"]["deletionTimestamp"] = healthy.NOW.isoformat()
    assert check([]) == check([evicted, leaving]) == [("not run", "The cluster has no Cilium pod to ask.")]

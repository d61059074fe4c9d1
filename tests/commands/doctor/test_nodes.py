"""The node check, with a server on loopback in Hetzner's place."""

import asyncio
import json
import os
import time
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from sovereign.commands.doctor import gather
from sovereign.live import state
from sovereign.observed.stack import REGION_TYPE, CloudAccess
from sovereign.plan import labels
from tests.commands.cli.fake_pulumi import FakePulumi, deployment
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import judge
from tests.live.hetzner.bodies import REFUSAL, server
from tests.live.loopback import Answer, dead, serve

REGION = healthy.plan().regions[0]
CP1, W1 = (server.name for server in REGION.servers)
PASSED = ("ok", "All have joined and are Ready.")


def listing(*servers):
    """One server to a page."""

    def answer(request):
        if (kind := urlsplit(request.path).path.rpartition("/")[2]) != "servers":
            return Answer(200, json.dumps({kind: []}))
        page = int(parse_qs(urlsplit(request.path).query)["page"][0])
        meta = {"pagination": {"next_page": page + 1 if page < len(servers) else None}}
        return Answer(200, json.dumps({"servers": servers[page - 1 : page], "meta": meta}))

    return answer


@pytest.fixture
def check(monkeypatch):
    monkeypatch.setattr(gather, "HETZNER_SECONDS", 2)

    def run(url, token="stored", unreachable=None):
        seen = healthy.evidence(REGION)

        async def read_cluster(*_):
            return unreachable or seen.cluster, []

        monkeypatch.setattr(gather, "_cluster", read_cluster)
        monkeypatch.setenv("HCLOUD_ENDPOINT", url)
        states = {"fsn1": replace(seen.state, cloud=CloudAccess(token, None, "ours", frozenset("123")))}
        found, _ = asyncio.run(gather.look_at_all(healthy.plan(), "prod", states, {}))
        return [(f.status, f.message) for f in judge(found) if f.check == "nodes"]

    return run


def test_it_lists_the_stacks_servers_page_by_page_and_leaves_other_regions_alone(check):
    with serve(
        listing(
            server(1, CP1),
            server(9, "far", "hel1"),
            server(2, W1),
            server(8, "theirs", labels={labels.OWNER: "other", labels.REGION: "fsn1"}),
        )
    ) as (url, requests):
        assert check(url) == [PASSED]
    asked = [r.headers["Authorization"] for r in requests if r.path.startswith("/servers")]
    assert asked == ["Bearer stored"] * 4


@pytest.mark.parametrize("unreachable", [None, "no answer"])
@pytest.mark.parametrize(
    ("others", "status", "message"),
    [
        ([server(2, W1, status="off")], "failure", f"{W1} is off."),
        ([server(2, W1, private_net=[])], "failure", f"{W1} has no private network."),
        ([], "failure", f"{W1} has no server."),
        ([server(2, W1), server(9, "copy")], "warning", "copy has this region's labels, but is not in the"),
    ],
)
def test_it_names_a_faulty_server_whether_or_not_the_api_answers(check, unreachable, others, status, message):
    with serve(listing(server(1, CP1), *others)) as (url, _):
        first, *rest = check(url, unreachable=unreachable)
    assert first[0] == status and first[1].startswith(message)
    assert [status for status, _ in rest] == (["unknown"] if unreachable else [])


@pytest.mark.parametrize(
    ("token", "answer", "reason"),
    [
        (None, listing(), "no Hetzner token"),
        ("stored", lambda _: REFUSAL, "unauthorized"),
        ("stored", lambda _: None, "did not answer"),
        ("stored", listing(), "another project"),
    ],
)
def test_without_hetzner_it_judges_the_nodes_and_says_so(check, token, answer, reason):
    with serve(answer) as (url, _):
        passed, (status, message) = check(url, token)
    assert (passed, status) == (PASSED, "not run") and reason in message


def test_one_failed_request_spoils_nothing(check):
    answers = [listing(server(1, CP1), server(2, W1)), lambda _: Answer(502, "")]
    with serve(
        lambda request: (answers.pop() if answers[1:] and "/servers" in request.path else answers[0])(request)
    ) as (url, _):
        assert check(url) == [PASSED] and not answers[1:]


def test_an_unreadable_token_file_fails_nothing(check, monkeypatch, tmp_path, no_hetzner):
    monkeypatch.setenv("HCLOUD_TOKEN_FILE", str(tmp_path / "absent"))
    assert [status for status, _ in check(no_hetzner, None)] == ["ok", "not run"]


def test_a_silent_hetzner_does_not_hold_the_command_up(check, monkeypatch):
    started = time.monotonic()
    with dead(silent=True) as url:
        assert [status for status, _ in check(url)] == ["ok", "not run"]
    assert time.monotonic() - started < 10


def test_the_token_and_the_endpoint_are_those_of_the_servers_provider(tmp_path, monkeypatch, no_hetzner):
    [worker] = deployment({"w1": 7})["resources"]
    token = {"4dabf18193072939515e22adb298388d": "secret", "plaintext": '"stored"'}
    outputs = {"name": "fsn1", "slot": 0, "kubeconfig": "text", "public_ips": {}}
    resources = [
        {"urn": "urn:pulumi:prod::other", "type": "pulumi:providers:hcloud", "inputs": {"token": "other"}},
        {"urn": "own", "type": "pulumi:providers:hcloud", "inputs": {"token": token, "endpoint": no_hetzner}},
        {"urn": "region", "type": REGION_TYPE, "parent": "edge", "outputs": outputs},
        worker | {"parent": "region", "provider": "own::id"},
    ]
    FakePulumi(tmp_path, monkeypatch).play({"resources": resources})
    assert state.read(None).regions["fsn1"].cloud == CloudAccess("stored", no_hetzner, "ours", frozenset("7"))


def test_no_test_sees_the_developers_token_or_hetzners_address():
    assert not {"HCLOUD_TOKEN", "HCLOUD_TOKEN_FILE"} & os.environ.keys()
    assert urlsplit(os.environ["HCLOUD_ENDPOINT"]).hostname == "127.0.0.1"

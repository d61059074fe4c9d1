"""Hetzner's API, with a server on loopback that fails as it is told to."""

import asyncio
import json
from urllib.parse import parse_qs, urlsplit

import pytest

from sovereign.errors import SovereignError
from sovereign.live.hetzner import project
from sovereign.live.hetzner.client import HetznerClient, TokenError
from sovereign.observed.resources import Resource
from tests.live.hetzner import bodies
from tests.live.loopback import Answer, serve


def error(status, code):
    return Answer(status, json.dumps({"error": {"code": code, "message": "not now"}}))


PASSING = {
    "503": error(503, "unavailable"),
    "a proxy's page": Answer(503, "<html>Service Unavailable</html>"),
    "a proxy's error": Answer(502, '{"error": "bad gateway"}'),
    "a list": Answer(503, "[]"),
    "maintenance": error(403, "maintenance"),
    "429": error(429, "rate_limit_exceeded"),
    "locked": error(423, "locked"),
    "no answer": None,
}
OFF = Answer(200, json.dumps({"server": {"status": "off", "locked": False}}))
ON = Answer(200, json.dumps({"server": {"status": "running", "locked": False}}))


def played(answers, work):
    """Returns the result of the work, and the requests that it made."""
    left = list(answers)
    with serve(lambda _: left.pop(0) if left[1:] else left[0]) as (url, requests):
        return asyncio.run(work(HetznerClient("token", f"{url}/"))), requests


@pytest.mark.parametrize("failure", PASSING.values(), ids=PASSING)
def test_a_wait_outlasts_a_failure_that_may_pass(failure):
    _, requests = played([OFF, failure, OFF, Answer(201, "{}"), ON], lambda api: api.power_on("cp1", "7"))
    assert [each.method for each in requests] == ["GET", "POST", "GET", "POST", "GET"]


def test_a_shutdown_that_hetzner_cannot_report_on_does_not_cut_the_power():
    answers = [ON, Answer(201, "{}"), PASSING["503"], OFF]
    _, requests = played(answers, lambda api: api.power_off("cp1", "7"))
    assert [each.path for each in requests if each.method == "POST"] == ["/servers/7/actions/shutdown"]


def test_a_deletion_is_asked_for_again_after_a_rate_limit():
    answers = [PASSING["429"], Answer(204, ""), error(404, "not_found")]
    _, requests = played(answers, lambda api: api.delete(Resource("Server", "7", "w1", {})))
    assert [each.method for each in requests] == ["DELETE", "DELETE", "GET"]


def test_a_listing_goes_on_from_the_page_that_failed():
    def page(number, following):
        return Answer(
            200, json.dumps({"servers": [number], "meta": {"pagination": {"next_page": following}}})
        )

    found, requests = played([page(1, 2), PASSING["429"], page(2, None)], lambda api: api.list_of("/servers"))
    assert found == [1, 2]
    assert [parse_qs(urlsplit(each.path).query)["page"] for each in requests] == [["1"], ["2"], ["2"]]


def test_a_failure_that_does_not_pass_ends_the_wait_at_its_deadline_and_is_named():
    with pytest.raises(
        SovereignError, match=r"Waited 2 s for Hetzner to list its servers: .*\(maintenance\)"
    ):
        played([PASSING["maintenance"]], lambda api: api.list_of("/servers", seconds=2))


@pytest.mark.parametrize(("status", "code"), [(401, "unauthorized"), (403, "token_readonly")])
def test_a_refusal_ends_a_wait_at_once(status, code):
    with pytest.raises(SovereignError, match=f"^Hetzner answered .*{code}"):
        played([error(status, code), ON], lambda api: api.power_on("cp1", "7"))


def test_a_token_with_a_line_break_is_neither_sent_nor_shown(no_hetzner):
    with pytest.raises(TokenError) as caught:
        asyncio.run(HetznerClient("hunter2\n", no_hetzner).list_of("/servers"))
    assert "hunter2" not in str(caught.value)


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, no_hetzner):
    monkeypatch.setenv("all_proxy", "socks://me:hunter2@127.0.0.1:1")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SovereignError, match="ALL_PROXY") as caught:
        asyncio.run(HetznerClient("token", no_hetzner).list_of("/servers"))
    assert "hunter2" not in str(caught.value)


def test_a_balancer_needs_no_address():
    body = bodies.balancer(
        1, "theirs", None, None, private_net=[{}], public_net={"ipv4": {}, "ipv6": {"ip": None}}
    )
    listing = Answer(200, json.dumps({"load_balancers": [body]}))
    [found], _ = played([listing], lambda api: project.listed(api, "LoadBalancer"))
    assert (found.addresses, found.leases) == ({"A": "", "AAAA": ""}, {})


def test_the_requests_of_a_reading_grow_only_with_the_pages_of_a_list():
    def requests_for(count):
        def answer(request):
            url = urlsplit(request.path)
            plural, page = url.path.rpartition("/")[2], int(parse_qs(url.query)["page"][0])
            ids = range(count if plural == "servers" else 0)
            listed = [bodies.server(id, f"w{id}") for id in ids[(page - 1) * 50 : page * 50]]
            more = {"next_page": page + 1 if page * 50 < len(ids) else None}
            return Answer(200, json.dumps({plural: listed, "meta": {"pagination": more}}))

        with serve(answer) as (url, requests):
            found = asyncio.run(project.read(HetznerClient("token", url), "ours", "ours", None, None))
        assert len(found.resources) == count
        return len(requests)

    assert requests_for(1) == requests_for(50) == requests_for(300) - 5


def test_a_change_whose_action_fails_says_so():
    action = {"id": 1, "status": "error", "error": {"code": "action_failed", "message": "no"}}
    with pytest.raises(SovereignError, match=r"the repair: no .action_failed"):
        played(
            [Answer(201, json.dumps({"action": action}))], lambda c: c.change("the repair", "POST", "/x", {})
        )

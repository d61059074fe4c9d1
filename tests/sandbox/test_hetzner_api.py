"""The sandbox's HTTP API, as Hetzner's own Python library sees it."""

import json
import time

import httpx2
import pytest
from hcloud.actions import ActionFailedException
from hcloud.zones import ZoneRecord

from sovereign.sandbox.client import TOKEN
from sovereign.sandbox.hetzner.server import HOURLY_LIMIT
from sovereign.sandbox.providers.hcloud.provider import HcloudStandIn
from sovereign.sandbox.state import RefusedError
from tests.sandbox import openapi
from tests.sandbox.support import create


def raw(api, method, path, token=TOKEN, **options):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.request(method, api.endpoint + path, headers=headers, trust_env=False, **options)


def test_the_library_lists_powers_off_and_deletes_a_server(api):
    create(api, "a")
    (server,) = api.library.servers.get_all()
    server.power_off().wait_until_finished()
    assert api.library.servers.get_by_name("a").status == "off"
    server.delete().wait_until_finished()
    assert api.library.servers.get_all() == api.library.primary_ips.get_all() == []


def test_the_library_manages_a_zone_within_the_specification(api):
    zone = api.library.zones.create(name="example.org", mode="primary").zone
    rrset = zone.create_rrset(name="actions", type="A", records=[ZoneRecord("192.0.2.1")]).rrset
    rrset.change_rrset_ttl(60)
    rrset.set_rrset_records([ZoneRecord("192.0.2.2")])
    found = api.library.zones.get("example.org").get_rrset("actions", "A")
    assert (found.ttl, [record.value for record in found.records]) == (60, ["192.0.2.2"])
    rrset.delete_rrset()
    assert [each.id for each in zone.get_rrset_all()] == ["@/SOA", "@/NS"]
    zone.delete()
    assert api.library.zones.get_all() == []
    if openapi.FILE.exists():
        lines = (api.world.folder / "requests.jsonl").read_text().splitlines()
        assert openapi.violations(map(json.loads, lines)) == []


def test_a_list_comes_in_pages_and_follows_a_selector(api):
    for number in range(53):
        create(api, f"s{number}", odd=str(number % 2))
    first = api.library.servers.get_list(per_page=500)
    assert (len(first.servers), first.meta.pagination.next_page) == (50, 2)
    assert len({server.id for server in api.library.servers.get_all()}) == 53
    assert len(api.library.servers.get_all(label_selector="odd=1")) == 26


def test_a_server_is_locked_while_its_action_runs(api):
    api.world.set_faults({"create_seconds": 600})
    made = create(api, "a")
    assert (made.action.status, made.server.status) == ("running", "initializing")
    refused = raw(api, "POST", f"/servers/{made.server.id}/actions/poweroff")
    assert (refused.status_code, refused.json()["error"]["code"]) == (423, "locked")
    api.world.set_faults({"create_seconds": 0})
    made.action.wait_until_finished()
    assert made.server.power_off().status == "success"


def test_a_failed_action_changes_nothing(api):
    server = create(api, "a").server
    api.world.set_faults({"fail_actions": ["stop_server"]})
    with pytest.raises(ActionFailedException):
        server.power_off().wait_until_finished()
    assert api.library.servers.get_by_name("a").status == "running"


def test_a_throttled_route_is_refused_and_the_others_answer(api):
    api.world.set_faults({"throttle": ["GET /servers"]})
    assert [raw(api, "GET", path).status_code for path in ("/servers", "/networks")] == [429, 200]


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [("maintenance_requests", 503, "maintenance"), ("throttled_requests", 429, "rate_limit_exceeded")],
)
def test_the_next_requests_are_turned_away_and_change_nothing(api, fault, status, code):
    api.world.set_faults({fault: 2})
    answers = [raw(api, "POST", "/firewalls", json={"name": "f"}) for _ in range(3)]
    assert [each.status_code for each in answers] == [status, status, 201]
    assert answers[0].json()["error"]["code"] == code
    assert getattr(api.world.faults, fault) == 0


def test_the_rate_limit_counts_down_and_then_refuses(api):
    left = [int(raw(api, "GET", "/servers").headers["RateLimit-Remaining"]) for _ in range(30)]
    assert left[-1] < left[0] < HOURLY_LIMIT
    api.full_at = time.time() + HOURLY_LIMIT + 600
    refused = raw(api, "GET", "/servers")
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "rate_limit_exceeded")


@pytest.mark.parametrize(
    ("request_line", "options", "status", "code"),
    [
        ("GET /servers", {"token": "short"}, 401, "unauthorized"),
        ("GET /servers/1", {}, 404, "not_found"),
        ("GET /teapots", {}, 404, "not_found"),
        ("POST /servers", {"content": "{"}, 400, "json_error"),
        ("POST /servers", {"json": {"name": "b"}}, 422, "invalid_input"),
        ("POST /servers", {"json": {"name": "a"}}, 409, "uniqueness_error"),
        ("GET /servers?page=x", {}, 422, "invalid_input"),
    ],
)
def test_errors_have_hetzners_status_and_code(api, request_line, options, status, code):
    create(api, "a")
    answer = raw(api, *request_line.split(), **options)
    assert (answer.status_code, answer.json()["error"]["code"]) == (status, code)


def test_the_stand_in_takes_a_revoked_token_and_fails_at_its_first_call(api):
    api.world.set_faults({"revoked_tokens": [TOKEN]})
    provider = HcloudStandIn(api.world, TOKEN)
    provider.configure({})
    with pytest.raises(RefusedError, match=r"unable to authenticate \(unauthorized\)"):
        provider.invoke("getServers", {})


@pytest.mark.skipif(not openapi.FILE.exists(), reason="Hetzner's OpenAPI specification is not here")
def test_the_specification_check_notices_a_wrong_exchange(api):
    create(api, "a")
    (exchange,) = map(json.loads, (api.world.folder / "requests.jsonl").read_text().splitlines())
    assert openapi.violations([exchange]) == []
    exchange["body"]["server_type"] = 1
    del exchange["response"]["server"]["locked"]
    assert [error.split()[2] for error in openapi.violations([exchange])] == ["request", "response"]

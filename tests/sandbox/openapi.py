"""Holds the sandbox's HTTP exchanges against Hetzner's OpenAPI specification."""

import json
import re
from functools import cache
from urllib.parse import parse_qs, urlsplit

import jsonschema

from tests.support import ROOT

FILE = ROOT.parent / "shared/data/hcloud-openapi.json"
# What the real provider sends although this version of the specification does not allow it.
DEVIATIONS = (
    r"POST /primary_ips request : 'assignee_type' is a required property",
    r"POST /load_balancers/{id}/actions/add_service request : 'proxyprotocol' is a required property",
    r"POST /servers request (image|ssh_keys\.\d+): \d+ is not of type 'string'",
)


def _json_schema(value):
    """OpenAPI 3.0 writes `nullable` where JSON Schema has the type null."""
    if isinstance(value, list):
        return [_json_schema(item) for item in value]
    if not isinstance(value, dict):
        return value
    plain = {key: _json_schema(item) for key, item in value.items() if (key, item) != ("nullable", True)}
    return {"anyOf": [plain, {"type": "null"}]} if value.get("nullable") is True else plain


@cache
def _specification():
    return _json_schema(json.loads(FILE.read_text()))


def _errors(part, body):
    schema = part.get("content", {}).get("application/json", {}).get("schema", {"type": "null"})
    validator = jsonschema.Draft4Validator(schema | {"components": _specification()["components"]})
    for error in validator.iter_errors(body):
        yield f"{'.'.join(map(str, error.absolute_path))}: {error.message[:200]}"


def _check(exchange):
    url, status = urlsplit(exchange["url"]), exchange["status"]
    route = re.sub(r"/\d+", "/{id}", url.path.removeprefix("/v1"))
    route = re.sub(r"^/zones/[^/]+", "/zones/{id_or_name}", route)
    route = re.sub(r"/rrsets/[^/]+/[^/]+", "/rrsets/{rr_name}/{rr_type}", route)
    what = f"{exchange['method']} {route}"
    if not (operation := _specification()["paths"].get(route, {}).get(exchange["method"].lower())):
        yield f"{what} is not in the specification"
        return
    known = {parameter["name"] for parameter in operation.get("parameters", ())}
    yield from (f"{what} has no parameter {name}" for name in parse_qs(url.query).keys() - known)
    # The body of a request that is turned away at the door is never read.
    if status not in (401, 429, 503):
        for error in _errors(operation.get("requestBody", {}), exchange["body"]):
            yield f"{what} request {error}"
    response = operation["responses"].get(str(status) if status < 400 else f"{status // 100}xx")
    if response is None:
        yield f"{what} never answers {status}"
    else:
        yield from (f"{what} response {error}" for error in _errors(response, exchange["response"]))


def violations(exchanges):
    # Exchanges that differ only in their digits are alike, so one stands for all.
    distinct = {(each["status"], re.sub(r"\d+", "0", json.dumps(each))): each for each in exchanges}
    found = {error for exchange in distinct.values() for error in _check(exchange)}
    return sorted(error for error in found if not any(re.match(known, error) for known in DEVIATIONS))

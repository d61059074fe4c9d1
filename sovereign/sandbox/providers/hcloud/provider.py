"""What the provider checks before it calls Hetzner, how it finds changes, and its look-ups."""

import base64
import hashlib
import secrets
from functools import cache
from ipaddress import ip_network
from typing import Any

from sovereign.config.types import camel
from sovereign.sandbox.assets import table
from sovereign.sandbox.hetzner.client import ProjectClient
from sovereign.sandbox.hetzner.project import ApiRefusedError, check_labels
from sovereign.sandbox.providers.hcloud import own_calls
from sovereign.sandbox.providers.hcloud.resource import (
    HcloudResource,
    NestedResource,
    ResourceSchema,
    at,
    renamed,
)
from sovereign.sandbox.providers.protocol import UNKNOWN, StandIn, UnfinishedError, known, rule
from sovereign.sandbox.state import TOKEN_LENGTH, Json, RefusedError, require


@cache
def schemas() -> dict[str, ResourceSchema]:
    return {kind: ResourceSchema(**entry) for kind, entry in table("providers/hcloud/resources").items()}


def resource_of(kind: str, api: ProjectClient) -> HcloudResource:
    """A class KINDResource in `own_calls` takes the place of the usual one."""
    schema = schemas()[kind]
    usual = NestedResource if schema.nested else HcloudResource
    return getattr(own_calls, f"{kind}Resource", usual)(schema, api)


def validate(kind: str, inputs: Json) -> None:
    require(kind in schemas(), f"the sandbox has no {kind}")
    rules = schemas()[kind]
    for paths, wanted in ((rules.ints, int), (rules.texts, str)):
        for path in paths:
            for value in at(inputs, path):
                require(
                    type(value) is wanted, f"{path}: expected {wanted.__name__}, got {type(value).__name__}"
                )
    if rules.one_of:
        given = inputs.keys() & set(rules.one_of)
        require(len(given) == 1, f"exactly one of {', '.join(rules.one_of)} must be given")
    require("datacenter" not in inputs, "datacenter is no longer supported, use location")
    for labels in at(inputs, "labels"):
        check_labels(labels)
    for path in ("ipRange", "rules.sourceIps", "rules.destinationIps"):
        for cidr in at(inputs, path):
            try:
                ip_network(cidr)
            except ValueError as error:
                raise RefusedError(f"{path}: {error}") from None
    for check in at(inputs, "healthCheck"):
        missing = {"protocol", "port", "interval", "timeout", "retries"} - check.keys()
        require(not missing, f"healthCheck lacks {', '.join(sorted(missing))}")
    protections = [inputs.get(key, False) for key in ("deleteProtection", "rebuildProtection")]
    if kind == "Server" and known(protections):
        require(protections[0] == protections[1], "deleteProtection and rebuildProtection must be equal")


def hashed(inputs: Json) -> Json:
    """The state keeps only a digest of the user-data."""
    if inputs.get("userData", UNKNOWN) == UNKNOWN:
        return inputs
    return inputs | {
        "userData": base64.b64encode(hashlib.sha1(inputs["userData"].encode()).digest()).decode()
    }


def same(wanted: Any, had: Any) -> bool:
    """Lists are sets, and an empty value equals a missing one."""
    if isinstance(wanted, dict) and isinstance(had, dict):
        keys = wanted.keys() | (had.keys() - rule("hcloud", "filled_in"))
        return all(same(wanted.get(key), had.get(key)) for key in keys)
    if isinstance(wanted, list) and isinstance(had, list) and len(wanted) == len(had):
        return wanted == had or all(any(same(one, other) for other in had) for one in wanted)
    return bool(wanted == had or not (wanted or had))


def changed(outputs: Json, inputs: Json) -> list[str]:
    """The inputs that differ from what the provider last read, in the order in which it applies them."""
    ignored = ("__defaults", *["firewallIds"] * bool(inputs.get("ignoreRemoteFirewallIds")))
    # A record set without a TTL goes back to its zone's.
    reset = rule("hcloud", "reset") + (["ttl"] if "records" in inputs else [])
    keys = dict.fromkeys(("name", "labels", "serverType", "networks", *inputs, *reset))
    forms = (inputs, hashed(inputs))
    return [
        key
        for key in keys
        if (key in inputs or key in reset) and key not in ignored
        if not any(form.get(key) == outputs.get(key) for form in forms)
        if not same(inputs.get(key), outputs.get(key)) or (key == "labels" and outputs.get(key))
    ]


class HcloudStandIn(StandIn):
    api: ProjectClient

    def configure(self, config: Json) -> None:
        """Whatever endpoint the stack sets, the stand-in calls the sandbox's."""
        token = config.get("token") or self.token
        require(token, "Missing Hetzner Cloud API token: set hcloud:token or HCLOUD_TOKEN")
        legal = len(token) == TOKEN_LENGTH or not known(token)
        require(legal, f"entered token is invalid (must be exactly {TOKEN_LENGTH} characters long)")
        self.api = ProjectClient.over_http(self.world.endpoint, token)

    def check(self, kind: str, name: str, old: Json, new: Json) -> Json:
        validate(kind, new)
        if schemas()[kind].named and "name" not in new:
            chosen = old["name"] if "__defaults" in old else f"{name}-{secrets.token_hex(4)[:7]}"
            return new | {"name": chosen, "__defaults": ["name"]}
        return new

    def last_seen(self, kind: str, outputs: Json, old: Json, new: Json) -> Json:
        return new | {key: outputs.get(key) for key in changed(outputs, new)}

    def replaces(self, kind: str, outputs: Json, old: Json, new: Json) -> list[str]:
        return [key for key in schemas()[kind].replaced_by if old.get(key) != new.get(key)]

    def deletes_first(self, old: Json, new: Json) -> bool:
        """The real provider makes a record set before it deletes the one that it replaces."""
        return "name" in new and "__defaults" not in new and "records" not in new

    def preview(self, kind: str, outputs: Json, old: Json, new: Json) -> Json:
        if not outputs:
            return hashed(new) | dict.fromkeys(schemas()[kind].computed, UNKNOWN)
        return outputs | hashed({key: new.get(key) for key in changed(outputs, new)})

    def create(self, kind: str, inputs: Json) -> tuple[str, Json]:
        resource = resource_of(kind, self.api)
        id, response = resource.start(inputs)
        try:
            self.api.wait(response)
            resource.finish(id, inputs)
            return id, hashed(inputs) | resource.read(id, inputs)
        except RefusedError as error:
            # The state then claims all that was asked for, although some of it was never done.
            raise UnfinishedError(str(error), id, hashed(inputs), inputs) from None

    def update(self, kind: str, id: str, outputs: Json, inputs: Json) -> Json:
        resource = resource_of(kind, self.api)
        try:
            resource.update(id, changed(outputs, inputs), inputs)
            return outputs | hashed(inputs) | resource.read(id, inputs)
        except RefusedError as error:
            raise UnfinishedError(str(error), id, outputs, inputs) from None

    def read(self, kind: str, id: str, outputs: Json, inputs: Json) -> tuple[Json, Json] | None:
        if not (found := resource_of(kind, self.api).read(id, inputs | outputs)):
            return None
        drifted = {
            key: found[key] for key in changed(outputs | found, inputs) if key in found.keys() & inputs
        }
        # An import has no inputs yet.
        return outputs | found, inputs | drifted if inputs else found

    def delete(self, kind: str, id: str, outputs: Json, seconds: float = 0) -> None:
        try:
            resource_of(kind, self.api).delete(id, outputs)
        except ApiRefusedError as error:
            # The real provider takes a missing resource for deleted, unless it is a server.
            if error.code != "not_found" or kind == "Server":
                raise

    def invoke(self, function: str, arguments: Json) -> Json:
        if function == "getServerType":
            return _server_type(self.api.get("server_types", arguments.get("name") or arguments.get("id")))
        if function == "getServerTypes":
            types = [_server_type(each) for each in self.api.all("server_types")]
            return {"id": function, "names": [each["name"] for each in types], "serverTypes": types}
        kind = function.removeprefix("get")[:-1]
        if kind not in schemas() or schemas()[kind].nested:
            return super().invoke(function, arguments)
        query: Json = {
            "status": arguments.get("withStatuses"),
            "label_selector": [arguments.get("withSelector")],
        }
        path = schemas()[kind].path.format_map(arguments)
        items = self.api.all(path, **{key: value for key, value in query.items() if value and value[0]})
        found = [resource_of(kind, self.api).outputs(item) | {"id": item["id"]} for item in items]
        return arguments | {"id": function, camel(path.rpartition("/")[2]): found}


def _server_type(item: Json) -> Json:
    current = {"isDeprecated": False, "deprecationAnnounced": "", "unavailableAfter": ""}
    shown = renamed({key: value for key, value in item.items() if key not in ("prices", "deprecated")}, camel)
    return current | dict(shown) | {"locations": [current | each for each in shown["locations"]]}

"""What a stack's state says. It holds even after a first `up` that failed."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sovereign.plan import labels

Deployment = dict[str, Any]


SOVEREIGN_TYPE = "sovereign:index:Sovereign"
REGION_TYPE = "sovereign:index:Region"
SERVER_TYPE = "hcloud:index/server:Server"
_SIGNATURE = "4dabf18193072939515e22adb298388d"


@dataclass(frozen=True)
class ServerState:
    id: str | None
    """None if Pulumi has deleted it, and has yet to make its replacement."""
    labels: Mapping[str, str]

    @property
    def needs_firewall_update(self) -> bool:
        """Whether a rebuild gives it an address that the firewall must admit, which happens once a run."""
        return self.labels.get(labels.ROLE) == "worker" and self.labels.get(labels.NODE_ADDRESS) == "public"


@dataclass(frozen=True)
class CloudAccess:
    """How to ask Hetzner about a Sovereign's servers. The token and the endpoint are their provider's."""

    token: str | None = field(repr=False)
    endpoint: str | None
    owner: str
    server_ids: frozenset[str]


@dataclass(frozen=True)
class RegionState:
    name: str
    slot: int
    kubeconfig: str = field(repr=False)
    public_ips: dict[str, str]
    """Of the control-plane servers, by name."""
    load_balancer_ip: str | None
    s3_keys: tuple[str, str] | None = field(repr=False)
    """The access key and the secret key of `objectStorage`."""
    cloud: CloudAccess | None = None
    """None while the state holds no server."""
    agent_token: str | None = field(default=None, repr=False)
    api_address: str | None = None
    """The API's one address, if it has one."""


def name_of(deployment: Deployment) -> str | None:
    """The stack's name. An empty state does not have it."""
    urns = (each["urn"] for each in deployment.get("resources") or ())
    return next((urn.removeprefix("urn:pulumi:").partition("::")[0] for urn in urns), None)


def servers(deployment: Deployment) -> dict[str, ServerState]:
    """The servers of every Sovereign in the state, by name. This needs no secret."""
    return {
        name_in(each["urn"]): ServerState(
            None if each.get("pendingReplacement") else each.get("id"), each["inputs"].get("labels", {})
        )
        for each in deployment.get("resources") or ()
        if is_node(each["urn"]) and not each.get("delete")
    }


def of_sovereign(deployment: Deployment, name: str) -> Deployment:
    """Without the program's other resources, and those of its other Sovereigns. Parents come first."""
    inside: set[str] = set()
    for each in deployment.get("resources") or ():
        if each.get("parent") in inside or (each["type"] == SOVEREIGN_TYPE and name_in(each["urn"]) == name):
            inside.add(each["urn"])
    resources = [each for each in deployment.get("resources") or () if each["urn"] in inside]
    return deployment | {"resources": resources}


def name_in(urn: str) -> str:
    return urn.rpartition("::")[2]


def key_of(resource: Mapping[str, Any]) -> str:
    """A resource of the state as `sovereign recover` names it, such as `Server/shop-w1`."""
    return f"{resource['type'].rpartition(':')[2]}/{name_in(resource['urn'])}"


def holds_secret(value: object) -> bool:
    return _SIGNATURE in json.dumps(value)


def objects_of(deployment: Deployment, prefix: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The inputs and the outputs of a region's Kubernetes objects. The state must show its secrets."""
    return [
        (_plain(each["inputs"]), _plain(each["outputs"]))
        for each in deployment.get("resources") or ()
        if each["type"].startswith("kubernetes:") and name_in(each["urn"]).startswith(f"{prefix}/")
        if not (each.get("external") or each.get("delete") or each.get("pendingReplacement"))
    ]


def has_several(deployment: Deployment) -> bool:
    """Whether the program holds several Sovereigns."""
    resources = deployment.get("resources") or ()
    return len({each["parent"] for each in resources if each["type"] == REGION_TYPE}) > 1


def regions(deployment: Deployment) -> dict[str, RegionState]:
    """Those of which the state knows a kubeconfig, the primary first. The state must show its secrets."""
    resources, several = deployment.get("resources") or [], has_several(deployment)
    found = [
        RegionState(
            name_in(each["urn"]) if several else outputs["name"],
            int(outputs["slot"]),
            outputs["kubeconfig"],
            outputs["public_ips"],
            outputs.get("load_balancer_ip"),
            tuple(outputs["s3_keys"]) if outputs.get("s3_keys") else None,
            _cloud_access(resources, each["parent"]),
            _agent_token(resources, each["urn"]),
            outputs.get("api_address"),
        )
        for each in resources
        if each["type"] == REGION_TYPE and (outputs := _plain(each.get("outputs", {}))).get("kubeconfig")
    ]
    return {region.name: region for region in sorted(found, key=lambda region: region.slot)}


def is_node(urn: str) -> bool:
    """A library program can have servers of its own, outside every region."""
    return f"{REGION_TYPE}${SERVER_TYPE}::" in urn


def _cloud_access(resources: Sequence[dict[str, Any]], sovereign: str) -> CloudAccess | None:
    regions = {each["urn"] for each in resources if each.get("parent") == sovereign}
    own = [each for each in resources if is_node(each["urn"]) and each["parent"] in regions]
    if not own:
        return None
    urn = own[0].get("provider", "").rpartition("::")[0]
    settings = _plain(next((each.get("inputs", {}) for each in resources if each["urn"] == urn), {}))
    owner = _plain(own[0]["inputs"]["labels"])[labels.OWNER]
    ids = frozenset(each["id"] for each in own if each.get("id"))
    return CloudAccess(settings.get("token"), settings.get("endpoint"), owner, ids)


def _agent_token(resources: Sequence[dict[str, Any]], region: str) -> str | None:
    # The name of a generated secret has a slash, and may have the same ending.
    tokens = (
        _plain(each.get("outputs", {})).get("result")
        for each in resources
        if each.get("parent") == region and re.search(r"::[^:/]+-agent-token$", each["urn"])
        if not each.get("delete")
    )
    return next(tokens, None)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        if _SIGNATURE in value:
            return _plain(json.loads(value["plaintext"]))
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def cloud_resources(state: Deployment) -> Iterator[tuple[str, dict[str, Any]]]:
    """The Hetzner resources that should exist, each after its kind."""
    for each in state.get("resources") or ():
        if each["type"].startswith("hcloud:") and not each.get("pendingReplacement"):
            yield each["type"].rpartition(":")[2], each


def labelled(state: Deployment) -> dict[tuple[str, str], dict[str, Any]]:
    """The inputs of the resources that a listing of the project shows, by kind and id."""
    return {
        (kind, each["id"]): each["inputs"]
        for kind, each in cloud_resources(state)
        if labels.OWNER in each.get("inputs", {}).get("labels", {})
    }


def server_ids(state: Deployment) -> set[str]:
    return {id for kind, id in labelled(state) if kind == "Server"}


def records(state: Deployment) -> dict[str, Mapping[str, str]]:
    """As `ObservedProject.records`, for the commands that read the state and not the cloud."""
    found = [inputs["labels"] for inputs in labelled(state).values()]
    servers = [own for own in found if own.get(labels.ROLE) == "control-plane" and labels.SERVER in own]
    return {own[labels.REGION]: own for own in (*servers, *(own for own in found if labels.CLUSTER in own))}

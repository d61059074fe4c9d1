"""Where Hetzner differs from Pulumi's state, and the requests that put it back.

Pulumi acts on its state, so it would not notice. Once the two agree again, Pulumi takes them to the plan.
Only a resource that has an id of its own cannot be put back, since Hetzner would give it another.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple

from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import RecordSet, Resource, Server, Zone
from sovereign.observed.stack import Deployment, holds_secret, key_of
from sovereign.plan import gateway, labels
from sovereign.plan.resources import KINDS

Json = Mapping[str, Any]


class Request(NamedTuple):
    method: str
    path: str
    body: Json


@dataclass(frozen=True)
class Difference:
    key: str
    """The resource in the state, such as `Server/shop-w1`."""
    what: str
    """In words that follow the resource's name."""
    repair: tuple[Request, ...] = ()
    """Empty if the resource is gone, so that only Pulumi can make it again."""
    region: str | None = None

    def __str__(self) -> str:
        return f"{self.key} {self.what}"


Found = Iterator[tuple[str, list[Request]]]
_DELETED = "was deleted"
# An update writes these to say how far it has come, so Hetzner's are newer than the state's.
_MARKS = {labels.REBUILT, labels.RESIZE}
# The same holds for what a cluster has recorded, unless it is missing.
_RECORDED = {
    *(labels.K3S, labels.CILIUM, labels.FLUX, labels.LONGHORN),
    *(labels.MEMBERS, labels.STORAGE, labels.FIRST_STORAGE, labels.INGRESS, labels.RESTORE, labels.UPDATES),
    *(labels.POD_ENCRYPTION, labels.PROXY_PROTOCOL, labels.SCHEDULABLE),
}


def differences(state: Deployment, deployed: ObservedProject) -> list[Difference]:
    """In the order of the state, in which a resource comes after those that it needs."""
    listed = {(each.kind, each.id): each for each in deployed.resources}
    found = []
    for kind, stored in _stored(state):
        inputs, key = stored["inputs"], key_of(stored)
        if kind == "ZoneRrset":
            holder = listed.get((kind, stored["id"]))
            changes = _record_set(inputs, holder, deployed)
        elif (holder := listed.get(_holder(kind, stored))) and _has_its_network(inputs, listed):
            holder = _without_new_nodes(holder, inputs, deployed) if inputs.get("applyTos") else holder
            known = not holds_secret({name: value for name, value in inputs.items() if name != "userData"})
            changes = _compare(kind, _without_gone(inputs, listed), holder) if known else iter(())
        else:
            changes = iter([(_DELETED, [])])
        region = holder.labels.get(labels.REGION) if holder else None
        found += [Difference(key, what, tuple(requests), region) for what, requests in changes]
    if all(each.repair for each in found):
        return found
    # A part may need what is gone, so Pulumi makes the parts again too.
    return [replace(each, repair=()) if each.what == _DELETED else each for each in found]


def repaired(state: Deployment, deployed: ObservedProject) -> ObservedProject:
    """The project as it is after the repairs, as far as a review looks. A server is known by its labels."""
    inputs = {(kind, each["id"]): each["inputs"] for kind, each in _stored(state) if kind in KINDS}

    def one(found: Resource) -> Resource:
        if not (stored := inputs.get((found.kind, found.id))) or holds_secret(stored.get("labels")):
            return found
        found = replace(
            found,
            name=stored.get("name", found.name),
            labels={**found.labels, **_lost_labels(stored, found)},
            protected=found.protected or bool(stored.get("deleteProtection")),
        )
        return replace(found, has_network=True) if isinstance(found, Server) and _is_node(found) else found

    return replace(deployed, resources=tuple(map(one, deployed.resources)))


def _stored(state: Deployment) -> Iterator[tuple[str, Json]]:
    for each in state.get("resources") or ():
        kind = each["type"].rpartition(":")[2]
        is_known = each["type"].startswith("hcloud:") and kind in (*KINDS, *_PARTS, "ZoneRrset")
        if is_known and not each.get("pendingReplacement"):
            yield kind, each


def _holder(kind: str, stored: Json) -> tuple[str, str]:
    """The kind and the id under which Hetzner lists it. A part is listed inside its network or balancer."""
    if kind in KINDS:
        return kind, stored["id"]
    holder, key = (
        ("Network", "networkId") if kind.startswith("Network") else ("LoadBalancer", "loadBalancerId")
    )
    return holder, str(int(stored["inputs"][key]))


def _without_gone(inputs: Json, listed: Container[tuple[str, str]]) -> Json:
    """A server gets the network or the firewall that takes the place of a deleted one later in the run."""
    networks = (each for each in inputs.get("networks") or () if ("Network", _network_id(each)) in listed)
    firewalls = (id for id in inputs.get("firewallIds") or () if ("Firewall", str(int(id))) in listed)
    return {**inputs, "networks": [*networks], "firewallIds": [*firewalls]}


def _has_its_network(inputs: Json, listed: Container[tuple[str, str]]) -> bool:
    """The network may be another stack's, and then no other difference shows that it is gone."""
    return "subnetId" not in inputs or ("Network", _network_id(inputs)) in listed


def _without_new_nodes(firewall: Resource, inputs: Json, deployed: ObservedProject) -> Resource:
    """A killed update may have admitted nodes that the state does not list. They must not be cut off."""
    stored = {source for rule in inputs.get("rules") or () for source in rule.get("sourceIps") or ()}
    new = {f"{each.public_ip}/32" for each in deployed.of_type(Server) if deployed.owns(each)} - stored
    rules = [
        rule | {"source_ips": [source for source in rule.get("source_ips", ()) if source not in new]}
        for rule in firewall.body["rules"]
    ]
    return replace(firewall, body={**firewall.body, "rules": rules})


def _network_id(inputs: Json) -> str:
    return str(inputs["subnetId"]).partition("-")[0]


def _compare(kind: str, inputs: Json, found: Resource) -> Found:
    if kind in _PARTS:
        yield from _PARTS[kind](inputs, found)
        return
    if inputs.get("name", found.name) != found.name:
        yield f"was renamed to {found.name}", [Request("PUT", _path(found), {"name": inputs["name"]})]
    yield from _labels(inputs, found, _path(found))
    # A protection that someone has added stays.
    if inputs.get("deleteProtection") and not found.protected:
        both = {"delete": True, **({"rebuild": True} if kind == "Server" else {})}
        yield "has lost its protection", [_action(found, "change_protection", **both)]
    if kind in _OWN_FIELDS:
        yield from _OWN_FIELDS[kind](inputs, found)


def _path(found: Resource) -> str:
    return f"/{KINDS[found.kind]}/{found.id}"


def _action(on: Resource, verb: str, /, **body: object) -> Request:
    return Request("POST", f"{_path(on)}/actions/{verb}", body)


def _lost_labels(inputs: Json, found: Resource) -> dict[str, str]:
    def is_newer(key: str) -> bool:
        return key in _MARKS or (key in found.labels and (key in _RECORDED or "/founding-" in key))

    stored: Mapping[str, str] = inputs.get("labels") or {}
    return {
        key: value for key, value in stored.items() if found.labels.get(key) != value and not is_newer(key)
    }


def _labels(inputs: Json, found: Resource, path: str) -> Found:
    """A label that someone has added stays, until Pulumi next writes the labels."""
    if lost := _lost_labels(inputs, found):
        words = f"has lost the label{'s' * (len(lost) > 1)} {', '.join(sorted(lost))}"
        yield words, [Request("PUT", path, {"labels": {**found.labels, **lost}})]


def _is_node(server: Resource) -> bool:
    """A gateway holds no data, so the update builds it again in place of a repair."""
    return server.labels.get(labels.ROLE) != gateway.ROLE


def _server(inputs: Json, found: Resource) -> Found:
    """Its size and its power are the planner's, since they need a drain."""
    for network in inputs.get("networks") or () if _is_node(found) and not found.body["private_net"] else ():
        yield "has no private network", [_attach(found, network)]
    for id in (str(int(id)) for id in inputs.get("firewallIds") or ()):
        if isinstance(found, Server) and id not in found.firewalls:
            yield "has lost its firewall", [_covering(id, found)]


def uncovered(firewall: str, servers: Iterable[Server], planned: Iterable[Difference]) -> list[Difference]:
    """The servers that lack this firewall, although the state does not say so. `planned` are left out."""
    sent = [request for each in planned for request in each.repair]
    bare = (s for s in servers if s.manager != "other" and s.public_ip and firewall not in s.firewalls)
    return [
        Difference(f"Server/{server.node}", "lacks its firewall", (request,))
        for server in bare
        if (request := _covering(firewall, server)) not in sent
    ]


def _covering(firewall: str, server: Server) -> Request:
    targets = [{"type": "server", "server": {"id": int(server.id)}}]
    return Request("POST", f"/firewalls/{firewall}/actions/apply_to_resources", {"apply_to": targets})


def _attach(found: Resource, inputs: Json) -> Request:
    network, _, subnet = inputs["subnetId"].partition("-")
    place = {"ip": inputs["ip"]} if inputs.get("ip") else {"ip_range": subnet}
    return _action(found, "attach_to_network", network=int(network), **place)


def _firewall(inputs: Json, found: Resource) -> Found:
    def meaning(rules: Iterable[Json]) -> set[object]:
        return {
            (r["direction"], r["protocol"], r.get("port") or None, ip_network(source, strict=False))
            for r in rules
            for source in (*r.get("source_ips", ()), *r.get("destination_ips", ()))
        }

    rules = [
        {key: rule[key] for key in ("direction", "protocol", "port", "description") if rule.get(key)}
        | {"source_ips": rule.get("sourceIps") or [], "destination_ips": rule.get("destinationIps") or []}
        for rule in inputs.get("rules") or ()
    ]
    if meaning(rules) != meaning(found.body["rules"]):
        yield "has other rules", [_action(found, "set_rules", rules=rules)]
    applied = {(each.get("label_selector") or {}).get("selector") for each in found.body["applied_to"]}
    for selector in (each.get("labelSelector") for each in inputs.get("applyTos") or ()):
        if selector and selector not in applied:
            target = {"type": "label_selector", "label_selector": {"selector": selector}}
            yield "no longer covers the nodes", [_action(found, "apply_to_resources", apply_to=[target])]


def _balancer(inputs: Json, found: Resource) -> Found:
    if (has := found.body["load_balancer_type"]["name"]) != (wanted := inputs["loadBalancerType"]):
        yield f"has the type {has}", [_action(found, "change_type", load_balancer_type=wanted)]
    if (has := found.body["algorithm"]["type"]) != (wanted := inputs["algorithm"]["type"]):
        yield f"has the algorithm {has}", [_action(found, "change_algorithm", type=wanted)]


def _address(inputs: Json, found: Resource) -> Found:
    if found.body["auto_delete"] and not inputs.get("autoDelete"):
        yield "would be deleted with its server", [Request("PUT", _path(found), {"auto_delete": False})]


def _subnet(inputs: Json, network: Resource) -> Found:
    if not any(each["ip_range"] == inputs["ipRange"] for each in network.body["subnets"]):
        fields = {
            "type": inputs["type"],
            "network_zone": inputs["networkZone"],
            "ip_range": inputs["ipRange"],
        }
        yield _DELETED, [_action(network, "add_subnet", **fields)]


def _route(inputs: Json, network: Resource) -> Found:
    wanted = {key: inputs[key] for key in ("destination", "gateway")}
    others = [each for each in network.body["routes"] if each["destination"] == wanted["destination"]]
    if wanted not in others:
        requests = [*(_action(network, "delete_route", **each) for each in others)]
        what = f"leads to {others[0]['gateway']}" if others else _DELETED
        yield what, [*requests, _action(network, "add_route", **wanted)]


def _balancer_network(inputs: Json, balancer: Resource) -> Found:
    if not balancer.body["private_net"]:
        yield _DELETED, [_attach(balancer, inputs)]


def _target(inputs: Json, balancer: Resource) -> Found:
    target = {"type": "label_selector", "label_selector": {"selector": inputs["labelSelector"]}}
    same = [each for each in balancer.body["targets"] if target.items() <= each.items()]
    if not any(each.get("use_private_ip") for each in same):
        requests = [_action(balancer, "remove_target", **target) for _ in same]
        what = "uses public addresses" if same else _DELETED
        yield what, [*requests, _action(balancer, "add_target", **target, use_private_ip=True)]


def _service(inputs: Json, balancer: Resource) -> Found:
    check = {
        key: inputs["healthCheck"][key] for key in ("protocol", "port", "interval", "timeout", "retries")
    }
    wanted = {
        "protocol": inputs["protocol"],
        "listen_port": inputs["listenPort"],
        "destination_port": inputs["destinationPort"],
        "proxyprotocol": bool(inputs.get("proxyprotocol")),
    }
    has = next(
        (each for each in balancer.body["services"] if each["listen_port"] == inputs["listenPort"]), None
    )
    if not has:
        yield _DELETED, [_action(balancer, "add_service", **wanted, health_check=check)]
    elif not (wanted.items() <= has.items() and check.items() <= has["health_check"].items()):
        yield "was changed", [_action(balancer, "update_service", **wanted, health_check=check)]


def _record_set(inputs: Json, found: Resource | None, deployed: ObservedProject) -> Found:
    # Record sets are listed only for the zone that the stack file names now.
    zone = deployed.named(Zone, inputs["zone"])
    if not zone or holds_secret(inputs) or not any(s.zone == zone.name for s in deployed.of_type(RecordSet)):
        return
    sets, records = f"/zones/{zone.id}/rrsets", [{"value": each["value"]} for each in inputs["records"]]
    if not isinstance(found, RecordSet):
        fields = {key: inputs.get(key) for key in ("name", "type", "ttl", "labels")}
        yield _DELETED, [Request("POST", sets, fields | {"records": records})]
    # Without our label it may be someone else's, which is never overwritten.
    elif found.labels.get(labels.OWNER) == deployed.owner:
        path = f"{sets}/{found.id}"
        yield from _labels(inputs, found, path)
        if set(map(ip_address, found.values)) != {ip_address(each["value"]) for each in records}:
            yield "has other values", [Request("POST", f"{path}/actions/set_records", {"records": records})]
        if found.body.get("ttl") != inputs.get("ttl"):
            yield (
                "has another TTL",
                [Request("POST", f"{path}/actions/change_ttl", {"ttl": inputs.get("ttl")})],
            )


_OWN_FIELDS: dict[str, Callable[[Json, Resource], Found]] = {
    "Server": _server,
    "Firewall": _firewall,
    "LoadBalancer": _balancer,
    "PrimaryIp": _address,
}
_PARTS: dict[str, Callable[[Json, Resource], Found]] = {
    "NetworkSubnet": _subnet,
    "NetworkRoute": _route,
    "LoadBalancerNetwork": _balancer_network,
    "LoadBalancerTarget": _target,
    "LoadBalancerService": _service,
}

"""For each kind of Hetzner resource, how one differs from its inputs, and the requests that put it back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple

from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import RecordSet, Resource, Server, Zone
from sovereign.observed.stack import holds_secret
from sovereign.plan import gateway, labels
from sovereign.plan.resources import KINDS

Json = Mapping[str, Any]


class Request(NamedTuple):
    method: str
    path: str
    body: Json


Found = Iterator[tuple[str, list[Request]]]
DELETED = "was deleted"
# An update writes these to say how far it has come, so Hetzner's are newer than the state's.
_MARKS = {labels.REBUILT, labels.RESIZE}
# The same holds for what a cluster has recorded, unless it is missing.
_RECORDED = {
    *(labels.K3S, labels.CILIUM, labels.FLUX, labels.LONGHORN),
    *(labels.MEMBERS, labels.STORAGE, labels.FIRST_STORAGE, labels.INGRESS, labels.RESTORE, labels.UPDATES),
    *(labels.POD_ENCRYPTION, labels.PROXY_PROTOCOL, labels.SCHEDULABLE),
}


def compare(kind: str, inputs: Json, found: Resource) -> Found:
    if kind in PARTS:
        yield from PARTS[kind](inputs, found)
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


def lost_labels(inputs: Json, found: Resource) -> dict[str, str]:
    def is_newer(key: str) -> bool:
        return key in _MARKS or (key in found.labels and (key in _RECORDED or "/founding-" in key))

    stored: Mapping[str, str] = inputs.get("labels") or {}
    return {
        key: value for key, value in stored.items() if found.labels.get(key) != value and not is_newer(key)
    }


def _labels(inputs: Json, found: Resource, path: str) -> Found:
    """A label that someone has added stays, until Pulumi next writes the labels."""
    if lost := lost_labels(inputs, found):
        words = f"has lost the label{'s' * (len(lost) > 1)} {', '.join(sorted(lost))}"
        yield words, [Request("PUT", path, {"labels": {**found.labels, **lost}})]


def is_node(server: Resource) -> bool:
    """A gateway holds no data, so the update builds it again in place of a repair."""
    return server.labels.get(labels.ROLE) != gateway.ROLE


def _server(inputs: Json, found: Resource) -> Found:
    """Its size and its power are the planner's, since they need a drain."""
    for network in inputs.get("networks") or () if is_node(found) and not found.body["private_net"] else ():
        yield "has no private network", [_attach(found, network)]
    for id in (str(int(id)) for id in inputs.get("firewallIds") or ()):
        if isinstance(found, Server) and id not in found.firewalls:
            yield "has lost its firewall", [covering(id, found)]


def covering(firewall: str, server: Server) -> Request:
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
        yield DELETED, [_action(network, "add_subnet", **fields)]


def _route(inputs: Json, network: Resource) -> Found:
    wanted = {key: inputs[key] for key in ("destination", "gateway")}
    others = [each for each in network.body["routes"] if each["destination"] == wanted["destination"]]
    if wanted not in others:
        requests = [*(_action(network, "delete_route", **each) for each in others)]
        what = f"leads to {others[0]['gateway']}" if others else DELETED
        yield what, [*requests, _action(network, "add_route", **wanted)]


def _balancer_network(inputs: Json, balancer: Resource) -> Found:
    if not balancer.body["private_net"]:
        yield DELETED, [_attach(balancer, inputs)]


def _target(inputs: Json, balancer: Resource) -> Found:
    target = {"type": "label_selector", "label_selector": {"selector": inputs["labelSelector"]}}
    same = [each for each in balancer.body["targets"] if target.items() <= each.items()]
    if not any(each.get("use_private_ip") for each in same):
        requests = [_action(balancer, "remove_target", **target) for _ in same]
        what = "uses public addresses" if same else DELETED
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
        yield DELETED, [_action(balancer, "add_service", **wanted, health_check=check)]
    elif not (wanted.items() <= has.items() and check.items() <= has["health_check"].items()):
        yield "was changed", [_action(balancer, "update_service", **wanted, health_check=check)]


def compare_record_set(inputs: Json, found: Resource | None, deployed: ObservedProject) -> Found:
    # Record sets are listed only for the zone that the stack file names now.
    zone = deployed.named(Zone, inputs["zone"])
    if not zone or holds_secret(inputs) or not any(s.zone == zone.name for s in deployed.of_type(RecordSet)):
        return
    sets, records = f"/zones/{zone.id}/rrsets", [{"value": each["value"]} for each in inputs["records"]]
    if not isinstance(found, RecordSet):
        fields = {key: inputs.get(key) for key in ("name", "type", "ttl", "labels")}
        yield DELETED, [Request("POST", sets, fields | {"records": records})]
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
PARTS: dict[str, Callable[[Json, Resource], Found]] = {
    "NetworkSubnet": _subnet,
    "NetworkRoute": _route,
    "LoadBalancerNetwork": _balancer_network,
    "LoadBalancerTarget": _target,
    "LoadBalancerService": _service,
}

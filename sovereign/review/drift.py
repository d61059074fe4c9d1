"""Where Hetzner differs from Pulumi's state.

Pulumi acts on its state, so it would not notice. Once the two agree again, Pulumi takes them to the plan.
Only a resource that has an id of its own cannot be put back, since Hetzner would give it another.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import Resource, Server
from sovereign.observed.stack import Deployment, cloud_resources, holds_secret, key_of
from sovereign.plan import labels
from sovereign.plan.resources import KINDS
from sovereign.review import repairs
from sovereign.review.repairs import Json, Request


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


def differences(state: Deployment, deployed: ObservedProject) -> list[Difference]:
    """In the order of the state, in which a resource comes after those that it needs."""
    listed = {(each.kind, each.id): each for each in deployed.resources}
    found = []
    for kind, stored in cloud_resources(state):
        if kind not in (*KINDS, *repairs.PARTS, "ZoneRrset"):
            continue
        inputs, key = stored["inputs"], key_of(stored)
        if kind == "ZoneRrset":
            holder = listed.get((kind, stored["id"]))
            changes = repairs.compare_record_set(inputs, holder, deployed)
        elif (holder := listed.get(_holder(kind, stored))) and _has_its_network(inputs, listed):
            holder = _without_new_nodes(holder, inputs, deployed) if inputs.get("applyTos") else holder
            known = not holds_secret({name: value for name, value in inputs.items() if name != "userData"})
            changes = repairs.compare(kind, _without_gone(inputs, listed), holder) if known else iter(())
        else:
            changes = iter([(repairs.DELETED, [])])
        region = holder.labels.get(labels.REGION) if holder else None
        found += [Difference(key, what, tuple(requests), region) for what, requests in changes]
    if all(each.repair for each in found):
        return found
    # A part may need what is gone, so Pulumi makes the parts again too.
    return [replace(each, repair=()) if each.what == repairs.DELETED else each for each in found]


def repaired(state: Deployment, deployed: ObservedProject) -> ObservedProject:
    """The project as it is after the repairs, as far as a review looks. A server is known by its labels."""
    inputs = {(kind, each["id"]): each["inputs"] for kind, each in cloud_resources(state) if kind in KINDS}

    def one(found: Resource) -> Resource:
        if not (stored := inputs.get((found.kind, found.id))) or holds_secret(stored.get("labels")):
            return found
        found = replace(
            found,
            name=stored.get("name", found.name),
            labels={**found.labels, **repairs.lost_labels(stored, found)},
            protected=found.protected or bool(stored.get("deleteProtection")),
        )
        return (
            replace(found, has_network=True)
            if isinstance(found, Server) and repairs.is_node(found)
            else found
        )

    return replace(deployed, resources=tuple(map(one, deployed.resources)))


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


def uncovered(firewall: str, servers: Iterable[Server], planned: Iterable[Difference]) -> list[Difference]:
    """The servers that lack this firewall, although the state does not say so. `planned` are left out."""
    sent = [request for each in planned for request in each.repair]
    bare = (s for s in servers if s.manager != "other" and s.public_ip and firewall not in s.firewalls)
    return [
        Difference(f"Server/{server.node}", "lacks its firewall", (request,))
        for server in bare
        if (request := repairs.covering(firewall, server)) not in sent
    ]

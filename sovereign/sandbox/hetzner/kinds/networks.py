"""Private networks and firewalls."""

import re
from ipaddress import IPv4Address, IPv4Network, ip_network

from sovereign.sandbox.hetzner.project import Collection, SandboxProject, catalog, need, selects
from sovereign.sandbox.state import Json

PRIVATE = [IPv4Network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
MEMBERS = ("servers", "load_balancers")
LIMIT = "resource_limit_exceeded"


def leases(project: SandboxProject, network: Json, *paths: str) -> list[tuple[Json, str]]:
    """Each member of the network, with its address."""
    members = ((member, lease) for member in project.all(*paths) for lease in member["private_net"])
    return [(member, lease["ip"]) for member, lease in members if lease["network"] == network["id"]]


class Attachable(Collection):
    """A server or a load balancer."""

    def do_attach_to_network(self, record: Json, body: Json) -> None:
        network, zone = self.project["networks"].get(body["network"]), record["location"]["network_zone"]
        others = leases(self.project, network, *MEMBERS)
        attached = any(member is record for member, _ in others)
        need(not attached, "already attached to the network", f"{self.kind}_already_attached")
        full = self.kind == "server" and len(leases(self.project, network, "servers")) >= 100
        need(not full, "more than 100 servers in a network", LIMIT)
        wish = body.get("ip")
        ranges = [
            IPv4Network(subnet["ip_range"])
            for subnet in network["subnets"]
            if subnet["network_zone"] == zone and body.get("ip_range") in (None, subnet["ip_range"])
            if not wish or IPv4Address(wish) in IPv4Network(subnet["ip_range"])
        ]
        need(ranges, f"no subnet in {zone} for {wish or 'this attachment'}", "no_subnet_available")
        taken = {ip for _, ip in others} | {network["subnets"][0]["gateway"], "172.31.1.1"}
        ip = next((ip for ip in ([wish] if wish else map(str, ranges[-1].hosts())) if ip not in taken), None)
        need(ip, f"{wish or ranges[-1]} is in use", "ip_not_available")
        record["private_net"].append({"network": network["id"], "ip": ip})

    def do_detach_from_network(self, record: Json, body: Json) -> None:
        kept = [lease for lease in record["private_net"] if lease["network"] != body["network"]]
        need(kept != record["private_net"], "not attached", f"{self.kind}_not_attached_to_network")
        record["private_net"] = kept


class Networks(Collection):
    kind, protections, busy = "network", ("delete",), "conflict"
    editable = ("expose_routes_to_vswitch",)

    def fill(self, record: Json, body: Json) -> Json:
        cidr = IPv4Network(body["ip_range"])
        private = any(cidr.subnet_of(block) for block in PRIVATE)
        need(private and cidr.prefixlen <= 24, f"{cidr} is no private range of /24 or more")
        record |= {"ip_range": str(cidr), "subnets": [], "routes": [], "expose_routes_to_vswitch": False}
        for subnet in body.get("subnets") or ():
            self.do_add_subnet(record, subnet)
        return {}

    def derived(self, record: Json) -> Json:
        return {path: [member["id"] for member, _ in leases(self.project, record, path)] for path in MEMBERS}

    def release(self, record: Json) -> None:
        for path in MEMBERS:
            for member, _ in leases(self.project, record, path):
                self.project[path].act(member, "detach_from_network", {"network": record["id"]})

    def do_add_subnet(self, record: Json, body: Json) -> None:
        cidr, whole = IPv4Network(body["ip_range"]), IPv4Network(record["ip_range"])
        zone = body["network_zone"]
        need(body["type"] == "cloud", "a subnet's type must be cloud")
        need(zone in (each["network_zone"] for each in catalog("locations")), f"unknown network zone {zone}")
        need(cidr.subnet_of(whole) and cidr.prefixlen <= 30, f"{cidr} does not fit {whole}")
        need(len(record["subnets"]) < 50, "more than 50 subnets in a network", LIMIT)
        for other in record["subnets"]:
            need(other["network_zone"] == zone, "a network's subnets must be in one zone")
            need(not cidr.overlaps(IPv4Network(other["ip_range"])), f"{cidr} overlaps", "networks_overlap")
        record["subnets"].append(body | {"gateway": str(whole[1])})

    def do_delete_subnet(self, record: Json, body: Json) -> None:
        cidr, members = IPv4Network(body["ip_range"]), leases(self.project, record, *MEMBERS)
        used = any(IPv4Address(ip) in cidr for _, ip in members)
        need(not used, "cannot remove subnet because servers are attached to it", "service_error")
        record["subnets"] = [subnet for subnet in record["subnets"] if subnet["ip_range"] != str(cidr)]

    def do_add_route(self, record: Json, body: Json) -> None:
        cidr, gateway = IPv4Network(body["destination"]), IPv4Address(body["gateway"])
        whole, default = IPv4Network(record["ip_range"]), cidr.prefixlen == 0
        private = any(cidr.subnet_of(block) for block in PRIVATE)
        need(default or private, f"{cidr} is neither a private range nor 0.0.0.0/0")
        need(gateway in whole and gateway != whole[1], f"{gateway} cannot be a gateway in {whole}")
        taken = [route["destination"] for route in record["routes"]]
        for other in taken + [subnet["ip_range"] for subnet in record["subnets"] if not default]:
            need(not cidr.overlaps(IPv4Network(other)), f"destination {cidr} overlaps {other}")
        record["routes"].append({"destination": str(cidr), "gateway": str(gateway)})

    def do_delete_route(self, record: Json, body: Json) -> None:
        need(body in record["routes"], "route not found", "not_found")
        record["routes"].remove(body)


def reaches(target: Json, server: Json) -> bool:
    """Whether a firewall's or a load balancer's target includes the server."""
    if target["type"] == "label_selector":
        return selects(target["label_selector"]["selector"], server["labels"])
    return bool(target.get("server", {}).get("id") == server["id"])


def reached(project: SandboxProject, target: Json) -> list[Json]:
    servers = (server for server in project.all("servers") if reaches(target, server))
    return [{"type": "server", "server": {"id": server["id"]}} for server in servers]


def firewalls_of(project: SandboxProject, server: Json) -> list[int]:
    walls = project.all("firewalls")
    return [wall["id"] for wall in walls if any(reaches(target, server) for target in wall["applied_to"])]


def bare(target: Json) -> Json:
    """What identifies a target."""
    return {"type": target["type"], target["type"]: target[target["type"]]}


def new_target(project: SandboxProject, body: Json) -> Json:
    """A target is checked before it is stored, since a bad selector would break each later read."""
    target = bare(body)
    if "server" in target:
        project["servers"].get(target["server"]["id"])
    if "label_selector" in target:
        selects(target["label_selector"]["selector"], {})
    return target


class Firewalls(Collection):
    kind, limit = "firewall", 50

    def fill(self, record: Json, body: Json) -> Json:
        record["applied_to"] = []
        self.do_set_rules(record, body)
        self.do_apply_to_resources(record, body)
        commands = ["set_firewall_rules", *["apply_firewall"] * len(record["applied_to"])]
        return {"actions": [self.action(record, command) for command in commands]}

    def derived(self, record: Json) -> Json:
        return {
            "applied_to": [
                target
                | ({} if "server" in target else {"applied_to_resources": reached(self.project, target)})
                for target in record["applied_to"]
            ]
        }

    def release(self, record: Json) -> None:
        need(not record["applied_to"], f"firewall {record['name']} is still in use", "resource_in_use")

    def act(self, record: Json, verb: str, body: Json) -> Json:
        return {"actions": [super().act(record, verb, body)["action"]]}

    def do_set_rules(self, record: Json, body: Json) -> None:
        empty: Json = {"port": None, "source_ips": [], "destination_ips": []}
        rules = [empty | {key: v for key, v in rule.items() if v} for rule in body.get("rules") or ()]
        need(len(rules) <= 50, "more than 50 rules", LIMIT)
        need(sum(map(_effective, rules)) <= 500, "more than 500 effective rules", LIMIT)
        record["rules"] = rules

    def do_apply_to_resources(self, record: Json, body: Json) -> None:
        targets = [new_target(self.project, target) for target in body.get("apply_to") or ()]
        for target in targets:
            need(target not in record["applied_to"], "already applied", "firewall_already_applied")
            ips = self.project["primary_ips"]
            public = "server" not in target or ips.where("assignee_id", target["server"]["id"])
            need(public, "a firewall needs a public interface", "private_net_only_server")
            for server in (each for each in self.project.all("servers") if reaches(target, each)):
                walls = {record["id"], *firewalls_of(self.project, server)}
                need(len(walls) <= 5, f"more than 5 firewalls on {server['name']}", LIMIT)
        record["applied_to"] += targets

    def do_remove_from_resources(self, record: Json, body: Json) -> None:
        targets = [bare(target) for target in body["remove_from"]]
        known = all(target in record["applied_to"] for target in targets)
        need(known, "the firewall is not applied to that", "firewall_resource_not_found")
        record["applied_to"] = [target for target in record["applied_to"] if target not in targets]


def _effective(rule: Json) -> int:
    """Checks a rule, and returns how many it counts as."""
    protocol, port = rule["protocol"], rule["port"] or ""
    cidrs = [
        ip_network(cidr) for cidr in rule["source_ips" if rule["direction"] == "in" else "destination_ips"]
    ]
    numbers = [int(each) for each in port.split("-")] if re.fullmatch(r"\d+(-\d+)?", port) else [0]
    legal = port == "any" or 0 < numbers[0] <= numbers[-1] < 65536
    need(rule["direction"] in ("in", "out"), "a rule's direction is in or out")
    need(protocol in ("tcp", "udp", "icmp", "esp", "gre"), f"no protocol {protocol}")
    need(legal if protocol in ("tcp", "udp") else not port, f"bad port {port!r}")
    need(0 < len(cidrs) <= 100, "a rule takes 1 to 100 ranges")
    need(len(rule.get("description", "")) <= 255, "a rule's description is too long")
    return len(cidrs)

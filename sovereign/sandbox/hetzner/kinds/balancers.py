"""Load balancers, with their services and targets."""

from sovereign.sandbox.hetzner.kinds.networks import LIMIT, Attachable, bare, new_target, reached, reaches
from sovereign.sandbox.hetzner.kinds.servers import TRAFFIC, ipv6_prefix, location_of
from sovereign.sandbox.hetzner.project import SandboxProject, catalog, need, pick
from sovereign.sandbox.state import Json

USUAL_PORTS = {"tcp": 0, "http": 80, "https": 443}
USUAL_CHECK = {"protocol": "tcp", "interval": 15, "timeout": 10, "retries": 3}


def forwarded(project: SandboxProject, server: Json, port: int) -> list[list[str | int]]:
    """The balancers' public addresses and ports whose plain TCP connections lead to this port of a server."""
    networks = [lease["network"] for lease in server["private_net"]]
    return [
        [balancer["public_net"]["ipv4"]["ip"], service["listen_port"]]
        for balancer in project.all("load_balancers")
        for service in balancer["services"]
        if (service["protocol"], service["destination_port"]) == ("tcp", port)
        if balancer["public_net"]["enabled"] and not service["proxyprotocol"]
        for target in balancer["targets"]
        if reaches(target, server)
        if not target["use_private_ip"]
        or any(each["network"] in networks for each in balancer["private_net"])
    ]


class LoadBalancers(Attachable):
    kind, limit, protections = "load_balancer", 20, ("delete",)

    def fill(self, record: Json, body: Json) -> Json:
        in_zone = [each for each in catalog("locations") if each["network_zone"] == body.get("network_zone")]
        record |= TRAFFIC | {"services": [], "targets": [], "private_net": []}
        record["location"] = in_zone[0] if in_zone else location_of(body)
        record["algorithm"] = body.get("algorithm") or {"type": "round_robin"}
        self.do_change_type(record, body)
        if body.get("network"):
            self.do_attach_to_network(record, body)
        addresses = {"ipv4": {"ip": self.world.new_address()}, "ipv6": {"ip": f"{ipv6_prefix(record)}2"}}
        record["public_net"] = addresses | {"enabled": body.get("public_interface", True)}
        return {"action": self.action(record, "create_load_balancer")}

    def derived(self, record: Json) -> Json:
        return {
            "targets": [
                target | ({"targets": reached(self.project, target)} if "label_selector" in target else {})
                for target in record["targets"]
            ]
        }

    def do_attach_to_network(self, record: Json, body: Json) -> None:
        need(not record["private_net"], "a load balancer has one network", "load_balancer_already_attached")
        super().do_attach_to_network(record, body)

    def do_change_type(self, record: Json, body: Json) -> None:
        wanted = pick(catalog("load_balancer_types"), body["load_balancer_type"], "load balancer type")
        self._change(record, load_balancer_type=wanted)

    def do_change_algorithm(self, record: Json, body: Json) -> None:
        record["algorithm"] = {"type": body["type"]}

    def do_add_service(self, record: Json, body: Json) -> None:
        need(body["protocol"] in USUAL_PORTS, "a service's protocol is tcp, http or https")
        ports = {
            key: body.get(key, USUAL_PORTS[body["protocol"]]) for key in ("listen_port", "destination_port")
        }
        need(all(0 < port < 65536 for port in ports.values()), "a service needs both ports")
        taken = any(each["listen_port"] == ports["listen_port"] for each in record["services"])
        need(not taken, f"port {ports['listen_port']} is in use", "source_port_already_used")
        check = USUAL_CHECK | {"port": ports["destination_port"]} | body.get("health_check", {})
        service = {"proxyprotocol": False} | body | ports | {"health_check": check}
        self._change(record, services=[*record["services"], service])

    def do_update_service(self, record: Json, body: Json) -> None:
        service = self._service(record, body)
        service |= body | {"health_check": service["health_check"] | body.get("health_check", {})}

    def do_delete_service(self, record: Json, body: Json) -> None:
        record["services"].remove(self._service(record, body))

    def do_add_target(self, record: Json, body: Json) -> None:
        target = new_target(self.project, body)
        networks = [lease["network"] for lease in record["private_net"]]
        need(target not in map(bare, record["targets"]), "the target exists", "target_already_defined")
        server = self.project["servers"].get(target["server"]["id"]) if "server" in target else None
        if private := bool(body.get("use_private_ip")):
            need(networks, "it has no private network", "load_balancer_not_attached_to_network")
            inside = not server or any(lease["network"] in networks for lease in server["private_net"])
            need(inside, "the server is not in its network", "server_not_attached_to_network")
        self._change(record, targets=[*record["targets"], target | {"use_private_ip": private}])

    def do_remove_target(self, record: Json, body: Json) -> None:
        record["targets"] = [target for target in record["targets"] if bare(target) != bare(body)]

    def _service(self, record: Json, body: Json) -> Json:
        found: list[Json] = [
            each for each in record["services"] if each["listen_port"] == body["listen_port"]
        ]
        need(found, f"no service on port {body['listen_port']}", "not_found")
        return found[0]

    def _change(self, record: Json, **changes: object) -> None:
        """Within the limits of its type."""
        after: Json = record | changes
        servers = {each["server"]["id"] for t in after["targets"] for each in reached(self.project, t)}
        targets = len(servers) + sum("ip" in target for target in after["targets"])
        for key, count in (("services", len(after["services"])), ("targets", targets)):
            most = after["load_balancer_type"][f"max_{key}"]
            need(count <= most, f"more than {most} {key}", LIMIT)
        record |= changes

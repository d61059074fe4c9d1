"""The resources for which the real provider makes calls of its own, in the order that it makes them."""

from collections.abc import Iterator
from contextlib import suppress

from sovereign.sandbox.hetzner.kinds.networks import bare
from sovereign.sandbox.providers.hcloud.resource import HcloudResource, NestedResource
from sovereign.sandbox.state import Json, RefusedError, require


def attachment(wish: Json) -> Json:
    """The request that attaches something to the network or subnet that its inputs name."""
    network, _, cidr = wish.get("subnetId", "").partition("-")
    body = {"network": int(network or wish["networkId"]), "ip": wish.get("ip"), "ip_range": cidr}
    return {key: value for key, value in body.items() if value}


def target(wish: Json, server: str) -> Json:
    """A firewall's or a load balancer's target. `server` is the input that holds a server's id."""
    if wish.get("labelSelector"):
        return {"type": "label_selector", "label_selector": {"selector": wish["labelSelector"]}}
    if wish.get("ip"):
        return {"type": "ip", "ip": {"ip": wish["ip"]}}
    return {"type": "server", "server": {"id": wish[server]}}


class PrimaryIpResource(HcloudResource):
    def more(self, item: Json) -> Json:
        return super().more(item) | {"ipAddress": item["ip"].partition("/")[0]}

    def delete(self, id: str, state: Json) -> None:
        if (server := state.get("assigneeId")) and self.api.find("servers", server):
            self.api.act("servers", server, "poweroff")
            self.act(id, "unassign")
            self.api.act("servers", server, "poweron")
        super().delete(id, state)


class FirewallResource(HcloudResource):
    def body(self, inputs: Json) -> Json:
        return super().body(inputs) | {
            "apply_to": [target(to, "server") for to in inputs.get("applyTos", ())]
        }

    def more(self, item: Json) -> Json:
        names = {"label_selector": "labelSelector", "ip": "ip", "server": "server"}
        return {
            "applyTos": [
                {names[to["type"]]: next(iter(to[to["type"]].values()))} for to in item["applied_to"]
            ]
        }

    def set_rules(self, item: Json, inputs: Json) -> None:
        self.act(item["id"], "set_rules", rules=self.body(inputs).get("rules", []))

    def set_apply_tos(self, item: Json, inputs: Json) -> None:
        has, wanted = [bare(each) for each in item["applied_to"]], self.body(inputs)["apply_to"]
        if leaving := [each for each in has if each not in wanted]:
            self.act(item["id"], "remove_from_resources", remove_from=leaving)
        if coming := [each for each in wanted if each not in has]:
            self.act(item["id"], "apply_to_resources", apply_to=coming)

    def delete(self, id: str, state: Json) -> None:
        self.set_apply_tos(self.api.get(self.path, id), {})
        super().delete(id, state)


class ServerResource(HcloudResource):
    def body(self, inputs: Json) -> Json:
        api, group = self.api, inputs.get("placementGroupId")
        size = api.get("server_types", inputs["serverType"])
        body = {
            "image": str(api.get("images", inputs.get("image"), architecture=[size["architecture"]])["id"]),
            "ssh_keys": [str(api.get("ssh_keys", key)["id"]) for key in inputs.get("sshKeys", ())],
            "placement_group": group and api.get("placement_groups", group)["id"],
            "firewalls": [{"firewall": id} for id in inputs.get("firewallIds", ())],
            "user_data": inputs.get("userData"),
            "public_net": self._public(inputs),
            "start_after_create": not self._private(inputs),
        }
        given = {key: value for key, value in inputs.items() if key not in self.schema.computed}
        return super().body(given) | {key: value for key, value in body.items() if value is not None}

    def more(self, item: Json) -> Json:
        shown = super().more(item)
        return shown | {
            "ipv6Address": shown["ipv6Network"].replace("/64", "1"),
            "firewallIds": [each["id"] for each in item["public_net"]["firewalls"]],
            "networks": [
                {"networkId": each.pop("network"), **each} for each in map(dict, item["private_net"])
            ],
        }

    def finish(self, id: str, inputs: Json) -> None:
        for wish in inputs.get("networks", ()):
            self.act(id, "attach_to_network", **attachment(wish))
        if self._private(inputs):
            self.act(id, "poweron")
        super().finish(id, inputs)

    def read(self, id: str, state: Json) -> Json:
        """Hetzner does not say which subnet an address is from, so that is kept from the state."""
        found = super().read(id, state)
        subnets = {attachment(each)["network"]: each.get("subnetId") for each in state.get("networks") or ()}
        for each in found.get("networks", ()):
            each |= {"subnetId": subnet} if (subnet := subnets.get(each["networkId"])) else {}
        return found

    def set_server_type(self, item: Json, inputs: Json) -> None:
        if item["status"] == "running":
            self.act(item["id"], "poweroff")
        grow = not inputs.get("keepDisk")
        self.act(item["id"], "change_type", server_type=inputs["serverType"], upgrade_disk=grow)

    def set_networks(self, item: Json, inputs: Json) -> None:
        wanted = {each["network"]: each for each in map(attachment, inputs.get("networks", ()))}
        for lease in item["private_net"]:
            if wanted.get(lease["network"], {}).get("ip") == lease["ip"]:
                del wanted[lease["network"]]
            else:
                self.act(item["id"], "detach_from_network", network=lease["network"])
        for body in wanted.values():
            self.act(item["id"], "attach_to_network", **body)

    def set_firewall_ids(self, item: Json, inputs: Json) -> None:
        has, wanted = set(self.more(item)["firewallIds"]), set(inputs.get("firewallIds", ()))
        server = [target(item, "id")]
        for id in has - wanted:
            self.api.act("firewalls", id, "remove_from_resources", remove_from=server)
        for id in wanted - has:
            self.api.act("firewalls", id, "apply_to_resources", apply_to=server)

    def set_placement_group_id(self, item: Json, inputs: Json) -> None:
        require(not item["placement_group"], "the sandbox cannot take a server out of its placement group")
        self.act(item["id"], "add_to_placement_group", placement_group=inputs["placementGroupId"])

    def _public(self, inputs: Json) -> Json:
        wish = {key: value for net in inputs.get("publicNets", ()) for key, value in net.items()}
        enabled = {f"enable_{family}": wish.get(f"{family}Enabled", True) for family in ("ipv4", "ipv6")}
        return enabled | {family: wish[family] for family in ("ipv4", "ipv6") if wish.get(family)}

    def _private(self, inputs: Json) -> bool:
        """A server with no public address is started only once it has its network."""
        return bool(inputs.get("networks")) and not any(self._public(inputs).values())


class LoadBalancerResource(HcloudResource):
    def set_load_balancer_type(self, item: Json, inputs: Json) -> None:
        self.act(item["id"], "change_type", load_balancer_type=inputs["loadBalancerType"])

    def set_algorithm(self, item: Json, inputs: Json) -> None:
        self.act(item["id"], "change_algorithm", **inputs["algorithm"])


class LoadBalancerNetworkResource(NestedResource):
    def body(self, inputs: Json) -> Json:
        return attachment(inputs)


class LoadBalancerServiceResource(NestedResource):
    def read(self, id: str, state: Json) -> Json:
        """The real provider takes any error here, even a refused token, to mean that the service is gone."""
        balancer, _, port = id.partition("__")
        with suppress(RefusedError):
            return super().read(id, {self.owner: balancer, "listenPort": port})
        return {}

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        self.api.get(self.path, inputs[self.owner])
        self.act(inputs[self.owner], "update_service", **self.body(inputs))


class LoadBalancerTargetResource(NestedResource):
    def id(self, state: Json) -> str:
        value = state.get("labelSelector") or state.get("ip") or state["serverId"]
        return f"{state[self.owner]}__{state['type']}__{value}"

    def body(self, inputs: Json) -> Json:
        return target(inputs, "serverId") | {"use_private_ip": bool(inputs.get("usePrivateIp"))}

    def start(self, inputs: Json) -> tuple[str, Json]:
        self.api.get(self.path, inputs[self.owner])
        return super().start(inputs)


class ZoneResource(HcloudResource):
    def more(self, item: Json) -> Json:
        servers = {"assigneds": item["authoritative_nameservers"]["assigned"]}
        return {"authoritativeNameservers": servers, "primaryNameservers": []}


class ZoneRrsetResource(HcloudResource):
    """Its id is NAME/TYPE, which is unique only within its zone."""

    def outputs(self, item: Json) -> Json:
        records = [{key: value for key, value in each.items() if value} for each in item["records"]]
        return super().outputs(item) | {"ttl": item["ttl"], "records": records}

    def start(self, inputs: Json) -> tuple[str, Json]:
        require(not inputs.get("changeProtection"), "the sandbox cannot protect a record set")
        return super().start(inputs)

    def read(self, id: str, state: Json) -> Json:
        # An import has no state yet, and its id starts with the zone.
        zone = state.get("zone") or id.partition("/")[0]
        item = self.api.find(f"zones/{zone}/rrsets", "/".join(id.split("/")[-2:]))
        return item and self.outputs(item) | {"zone": zone}

    def each(self) -> Iterator[tuple[str, Json]]:
        for zone in self.api.all("zones", mode=["primary"]):
            for item in self.api.all(f"zones/{zone['name']}/rrsets"):
                yield item["id"], self.outputs(item) | {"zone": zone["name"]}

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        require("changeProtection" not in changed, "the sandbox cannot protect a record set")
        path, id = self.path.format_map(inputs), f"{inputs['name']}/{inputs['type']}"
        for key, verb in (("ttl", "change_ttl"), ("records", "set_records")):
            if key in changed:
                self.api.act(path, id, verb, **{key: inputs.get(key)})
        labels = {"labels": inputs.get("labels", {})} if "labels" in changed else {}
        self.api.send("PUT", f"/{path}/{id}", labels)

    def delete(self, id: str, state: Json) -> None:
        super().delete(f"{state['name']}/{state['type']}", state)

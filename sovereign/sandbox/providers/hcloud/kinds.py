"""Each resource of the provider: its rules, and its calls to the API in the real provider's order."""

from collections.abc import Iterator
from typing import Any

from sovereign.sandbox.hetzner.client import ProjectClient, camel, renamed, snake
from sovereign.sandbox.hetzner.kinds.networks import bare
from sovereign.sandbox.state import Json, require


class Kind:
    """A resource with a collection of its own. A method `set_NAME` changes the input NAME in place.

    The attributes hold property paths, separated by spaces.
    """

    path = ""
    plain = ""
    """Properties that the API takes and shows under the same name."""
    replaced_by = ints = texts = one_of = ""
    computed = ""
    """Outputs that a preview does not know before the resource exists."""
    named = True

    def __init__(self, api: ProjectClient) -> None:
        self.api = api

    def body(self, inputs: Json) -> Json:
        return dict(renamed({key: inputs.get(key) for key in ("name", "labels", *self.plain.split())}, snake))

    def outputs(self, item: Json) -> Json:
        """Where the API shows a whole location, type or image, the provider shows its name."""
        shown = {key: item.get(snake(key)) for key in ("name", *self.plain.split())}
        shown = {key: v.get("name", v) if isinstance(v, dict) else v for key, v in shown.items()}
        protection = {f"{key}Protection": value for key, value in item.get("protection", {}).items()}
        return dict(renamed(shown | protection | self.more(item), camel)) | {"labels": item["labels"]}

    def more(self, item: Json) -> Json:
        """The outputs that are not plain."""
        return {}

    def start(self, inputs: Json) -> tuple[str, Json]:
        """The id, and the response. From here on the resource exists, even if a later call fails."""
        response = self.api.send("POST", f"/{self.path}", self.body(inputs))
        return str(response[self.path[:-1]]["id"]), response

    def finish(self, id: str, inputs: Json) -> None:
        if inputs.get("deleteProtection"):
            self.set_delete_protection({"id": id}, inputs)

    def read(self, id: str, state: Json) -> Json:
        """Empty when the resource is gone."""
        item = self.api.find(self.path, id)
        return item and self.outputs(item)

    def each(self) -> Iterator[tuple[str, Json]]:
        return ((str(item["id"]), self.outputs(item)) for item in self.api.all(self.path))

    def update(self, id: str, changed: list[str], inputs: Json) -> None:
        item = self.api.get(self.path, id)
        for key in changed:
            if key in ("name", "labels", "autoDelete"):
                self.api.send("PUT", f"/{self.path}/{id}", {snake(key): inputs.get(key, {})})
            elif setter := getattr(self, f"set_{snake(key)}", None):
                setter(item, inputs)
            else:
                require(key in LOCAL, f"the sandbox cannot change {key} in place")

    def set_delete_protection(self, item: Json, inputs: Json) -> None:
        keys = ("delete", "rebuild") if self.path == "servers" else ("delete",)
        self.act(item["id"], "change_protection", **dict.fromkeys(keys, bool(inputs.get("deleteProtection"))))

    def delete(self, id: str, state: Json) -> None:
        self.api.wait(self.api.send("DELETE", f"/{self.path}/{id}"))

    def act(self, id: object, verb: str, /, **body: Any) -> None:
        self.api.act(self.path, id, verb, **body)


# A change to these needs no call of its own.
LOCAL = ("keepDisk", "ignoreRemoteFirewallIds", "shutdownBeforeDeletion", "rebuildProtection", "__defaults")


def attachment(wish: Json) -> Json:
    """The request that attaches something to the network or subnet that its inputs name."""
    network, _, cidr = wish.get("subnetId", "").partition("-")
    body = {"network": int(network or wish["networkId"]), "ip": wish.get("ip"), "ip_range": cidr}
    return {key: value for key, value in body.items() if value}


class Network(Kind):
    path, plain, replaced_by = "networks", "ipRange", "ipRange"


class SshKey(Kind):
    path, plain, replaced_by, computed = "ssh_keys", "publicKey fingerprint", "publicKey", "fingerprint"


class PlacementGroup(Kind):
    path, plain, computed = "placement_groups", "type servers", "servers"


class Volume(Kind):
    path, plain, replaced_by = "volumes", "size location format", "location format"

    def more(self, item: Json) -> Json:
        return {"serverId": item["server"]}


class PrimaryIp(Kind):
    path, plain, replaced_by = "primary_ips", "type location autoDelete", "type location"
    ints, one_of, computed = "assigneeId", "location assigneeId", "ipAddress"

    def more(self, item: Json) -> Json:
        holder = {"assigneeId": item["assignee_id"] or 0, "assigneeType": item["assignee_type"]}
        return holder | {"ipAddress": item["ip"].partition("/")[0]}

    def delete(self, id: str, state: Json) -> None:
        if (server := state.get("assigneeId")) and self.api.find("servers", server):
            self.api.act("servers", server, "poweroff")
            self.act(id, "unassign")
            self.api.act("servers", server, "poweron")
        super().delete(id, state)


def target(wish: Json, server: str) -> Json:
    """A firewall's or a load balancer's target. `server` is the input that holds a server's id."""
    if wish.get("labelSelector"):
        return {"type": "label_selector", "label_selector": {"selector": wish["labelSelector"]}}
    if wish.get("ip"):
        return {"type": "ip", "ip": {"ip": wish["ip"]}}
    return {"type": "server", "server": {"id": wish[server]}}


def target_inputs(found: Json, server: str) -> Json:
    key = {"label_selector": "labelSelector", "ip": "ip", "server": server}[found["type"]]
    return {key: next(iter(found[found["type"]].values()))}


class Firewall(Kind):
    path, plain, ints, texts = "firewalls", "rules", "applyTos.server", "rules.port"

    def body(self, inputs: Json) -> Json:
        return super().body(inputs) | {
            "apply_to": [target(to, "server") for to in inputs.get("applyTos", ())]
        }

    def more(self, item: Json) -> Json:
        return {"applyTos": [target_inputs(each, "server") for each in item["applied_to"]]}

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


class Server(Kind):
    path, plain = "servers", "serverType location image status primaryDiskSize"
    replaced_by, texts = "image location userData sshKeys", "sshKeys networks.subnetId userData"
    ints = "firewallIds placementGroupId networks.networkId publicNets.ipv4 publicNets.ipv6"
    computed = "ipv4Address ipv6Address ipv6Network primaryDiskSize status networks"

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
        given = {key: value for key, value in inputs.items() if key not in self.computed.split()}
        return super().body(given) | {key: value for key, value in body.items() if value is not None}

    def more(self, item: Json) -> Json:
        ipv4, ipv6 = ((item["public_net"][family] or {}).get("ip", "") for family in ("ipv4", "ipv6"))
        return {
            "ipv4Address": ipv4,
            "ipv6Address": ipv6.replace("/64", "1"),
            "ipv6Network": ipv6,
            "firewallIds": [each["id"] for each in item["public_net"]["firewalls"]],
            "placementGroupId": (item["placement_group"] or {}).get("id", 0),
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


class LoadBalancer(Kind):
    path, plain = "load_balancers", "loadBalancerType location networkZone algorithm"
    replaced_by = one_of = "location networkZone"
    ints, computed = "ipv4Id ipv6Id", "ipv4 ipv6"

    def more(self, item: Json) -> Json:
        addresses = {family: item["public_net"][family]["ip"] for family in ("ipv4", "ipv6")}
        lease: Json = next(iter(item["private_net"]), {})
        private = {"networkId": lease.get("network"), "networkIp": lease.get("ip")}
        return addresses | private | {"networkZone": item["location"]["network_zone"]}

    def set_load_balancer_type(self, item: Json, inputs: Json) -> None:
        self.act(item["id"], "change_type", load_balancer_type=inputs["loadBalancerType"])

    def set_algorithm(self, item: Json, inputs: Json) -> None:
        self.act(item["id"], "change_algorithm", **inputs["algorithm"])

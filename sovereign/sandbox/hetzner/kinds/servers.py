"""Servers, and what a server is made with: primary IPs, placement groups, SSH keys and volumes."""

import base64
import hashlib
import re
from uuid import uuid4

from sovereign.sandbox.hetzner.kinds.networks import LIMIT, Attachable, firewalls_of
from sovereign.sandbox.hetzner.project import ApiRefusedError, Collection, catalog, need, pick
from sovereign.sandbox.state import Json, matches

USER_DATA_BYTES = 32 * 1024
HOST_LABEL = r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
FAMILIES = ("ipv4", "ipv6")
TRAFFIC = dict.fromkeys(("included_traffic", "ingoing_traffic", "outgoing_traffic"), 0)


def location_of(body: Json) -> Json:
    return pick(catalog("locations"), body.get("location") or "fsn1", "location")


def located(body: Json) -> Json:
    """The API's specification still has a datacenter beside the location."""
    location = location_of(body)
    types: Json = {"available": [], "available_for_migration": [], "supported": []}
    name = f"{location['name']}-dc1"
    datacenter = {"id": location["id"], "name": name, "description": name, "server_types": types}
    return {"location": location, "datacenter": datacenter | {"location": location}}


def need_off(server: Json) -> None:
    need(server["status"] == "off", f"server {server['name']} must be stopped", "server_not_stopped")


class Servers(Attachable):
    kind, protections, busy = "server", ("delete", "rebuild"), "locked"

    def fill(self, record: Json, body: Json) -> Json:
        project, name, public = self.project, record["name"], body.get("public_net") or {}
        legal = len(name) <= 63 and re.fullmatch(rf"{HOST_LABEL}(\.{HOST_LABEL})*", name)
        need(legal, f"server name {name} is not a valid hostname")
        need(len(body.get("user_data", "").encode()) <= USER_DATA_BYTES, "user_data is over 32 KiB")
        record |= located(body) | TRAFFIC | {"status": "off", "private_net": []}
        size = self._size(record, body)
        images = (image for image in catalog("images") if image["architecture"] == size["architecture"])
        record |= {"server_type": size, "primary_disk_size": size["disk"], "_boot": "", "_group": None}
        record |= {"image": pick(images, body["image"], "image"), "_user_data": body.get("user_data", "")}
        record |= {"iso": None, "backup_window": None, "rescue_enabled": False}
        keys = [pick(project.all("ssh_keys"), key, "SSH key") for key in body.get("ssh_keys") or ()]
        record["_ssh_keys"] = [key["public_key"] for key in keys]
        if body.get("placement_group"):
            self.do_add_to_placement_group(record, body)
        for network in body.get("networks") or ():
            self.do_attach_to_network(record, {"network": network})
        families = [family for family in FAMILIES if public.get(f"enable_{family}", True)]
        given = {
            family: project["primary_ips"].get(public[family]) for family in FAMILIES if public.get(family)
        }
        for family, ip in given.items():
            fits = (ip["location"], ip["type"]) == (record["location"], family)
            need(fits, f"{ip['name']} is no {family} address in {record['location']['name']}")
            need(not ip["assignee_id"], f"{ip['name']} is already assigned", "primary_ip_assigned")
        walls = [project["firewalls"].get(each["firewall"]) for each in body.get("firewalls") or ()]
        need(families or not walls, "a firewall needs a public interface")
        count = len({*(wall["id"] for wall in walls), *firewalls_of(project, record)})
        need(count <= 5, f"more than 5 firewalls on {name}", LIMIT)

        # Nothing is refused from here on, so other records may change.
        for family in families:
            wish = {"name": f"primary_ip-{family}-{record['id']}", "type": family, "auto_delete": True}
            wish["location"] = record["location"]["name"]
            id = (given.get(family) or project["primary_ips"].create(wish)["primary_ip"])["id"]
            project["primary_ips"].records.save(project["primary_ips"].get(id), assignee_id=record["id"])
        for wall in walls:
            target = {"type": "server", "server": {"id": record["id"]}}
            project["firewalls"].records.save(wall, applied_to=[*wall["applied_to"], target])
        starts = body.get("start_after_create", True) and not self.fails(record, "create_server")
        if starts and not self.fails(record, "start_server"):
            self.do_poweron(record, {})
        return {
            "next_actions": [self.action(record, "start_server")] if starts else [],
            "action": self.action(record, "create_server"),
            "root_password": None if keys else "sandbox",
        }

    def derived(self, record: Json) -> Json:
        project, running = self.project, self.running(record)
        public: Json = dict.fromkeys(FAMILIES) | {"floating_ips": []}
        for ip in project["primary_ips"].where("assignee_id", record["id"]):
            pointer = {"ipv4": "sandbox.invalid", "ipv6": []}[ip["type"]]
            public[ip["type"]] = {"id": ip["id"], "ip": ip["ip"], "blocked": False, "dns_ptr": pointer}
        public["firewalls"] = [{"id": id, "status": "applied"} for id in firewalls_of(project, record)]
        group = project["placement_groups"].records.get(str(record["_group"]))
        link = {"alias_ips": [], "mac_address": f"86:00:00:{record['id'].to_bytes(8)[-3:].hex(':')}"}
        return {
            "public_net": public,
            "private_net": [link | lease for lease in record["private_net"]],
            "placement_group": group and project["placement_groups"].show(group),
            "volumes": [volume["id"] for volume in project["volumes"].where("server", record["id"])],
            "locked": bool(running),
            "status": "initializing" if running == "create_server" else record["status"],
        }

    def delete(self, record: Json) -> Json | None:
        if self.fails(record, "delete_server") and not record["protection"]["delete"]:
            return {"action": self.action(record, "delete_server")}
        return super().delete(record)

    def release(self, record: Json) -> Json:
        ips, walls = self.project["primary_ips"], self.project["firewalls"]
        for ip in ips.where("assignee_id", record["id"]):
            ips.records.save(ip, assignee_id=None)
            if ip["auto_delete"]:
                ips.records.drop(ip["id"])
        for volume in self.project["volumes"].where("server", record["id"]):
            self.project["volumes"].records.save(volume, server=None)
        for kind, key in ((walls, "applied_to"), (self.project["load_balancers"], "targets")):
            for each in kind.records.values():
                kept = [target for target in each[key] if target.get("server") != {"id": record["id"]}]
                if kept != each[key]:
                    kind.records.save(each, **{key: kept})
        return {"action": self.action(record, "delete_server")}

    def do_poweron(self, record: Json, body: Json) -> None:
        if record["status"] != "running":
            record |= {"status": "running", "_boot": str(uuid4())}

    def do_poweroff(self, record: Json, body: Json) -> None:
        record["status"] = "off"

    def do_shutdown(self, record: Json, body: Json) -> None:
        """Hetzner only presses the power button, and reports success whatever the guest does."""
        if not matches(self.world.faults.ignore_shutdown, record["name"]):
            record["status"] = "off"

    def do_change_type(self, record: Json, body: Json) -> None:
        need_off(record)
        size, disk = self._size(record, body), record["primary_disk_size"]
        same = size["architecture"] == record["server_type"]["architecture"]
        need(same, f"{size['name']} has another architecture", "invalid_server_type")
        need(size["disk"] >= disk, f"its disk is smaller than {disk} GB", "invalid_server_type")
        record |= {"server_type": size, "primary_disk_size": size["disk"] if body["upgrade_disk"] else disk}
        self.do_poweron(record, {})

    def do_add_to_placement_group(self, record: Json, body: Json) -> None:
        need_off(record)
        group = self.project["placement_groups"].get(body["placement_group"])
        need(len(self.where("_group", group["id"])) < 10, "the group is full", "placement_error")
        record["_group"] = group["id"]

    def _size(self, record: Json, body: Json) -> Json:
        size = pick(self.project.offered("server_types"), body["server_type"], "server type")
        here = [each for each in size["locations"] if each["id"] == record["location"]["id"]]
        need(here, "unsupported location for server type")
        placed = here[0]["available"] and not matches(self.world.faults.refuse_servers, record["name"])
        need(placed, f"error during placement of {record['name']}", "resource_unavailable")
        return size


class PrimaryIps(Collection):
    kind, protections, editable = "primary_ip", ("delete",), ("auto_delete",)

    def fill(self, record: Json, body: Json) -> Json:
        need(body["type"] in FAMILIES, "a primary IP's type is ipv4 or ipv6")
        need(body.get("location"), "the sandbox assigns a primary IP only when it creates a server")
        record |= located(body) | {"type": body["type"], "blocked": False, "dns_ptr": []}
        record |= {
            "assignee_id": None,
            "assignee_type": "server",
            "auto_delete": bool(body.get("auto_delete")),
        }
        record["ip"] = self.world.new_address() if body["type"] == "ipv4" else f"{ipv6_prefix(record)}/64"
        return {}

    def release(self, record: Json) -> None:
        need(not record["assignee_id"], f"{record['name']} must be unassigned", "must_be_unassigned")

    def do_unassign(self, record: Json, body: Json) -> None:
        need_off(self.project["servers"].get(record["assignee_id"]))
        record["assignee_id"] = None


def ipv6_prefix(record: Json) -> str:
    """From the range for documentation, which no network routes."""
    return f"2001:db8:{record['id'] % 0x10000:x}::"


class PlacementGroups(Collection):
    kind, limit = "placement_group", 50

    def fill(self, record: Json, body: Json) -> Json:
        need(body["type"] == "spread", "a placement group's type must be spread")
        record["type"] = "spread"
        return {}

    def derived(self, record: Json) -> Json:
        return {"servers": [each["id"] for each in self.project["servers"].where("_group", record["id"])]}


class SshKeys(Collection):
    kind = "ssh_key"

    def fill(self, record: Json, body: Json) -> Json:
        if not (key := re.match(r"(?:ssh|ecdsa|sk)-\S+ +([\w+/]+=*)(\s|$)", body["public_key"])):
            raise ApiRefusedError("invalid_input", "invalid SSH public key")
        fingerprint = hashlib.md5(base64.b64decode(key[1]), usedforsecurity=False).digest().hex(":")
        taken = self.where("fingerprint", fingerprint)
        need(not taken, "SSH key with the same fingerprint already exists", "uniqueness_error")
        record |= {"public_key": body["public_key"], "fingerprint": fingerprint}
        return {}


class Volumes(Collection):
    kind, protections = "volume", ("delete",)

    def fill(self, record: Json, body: Json) -> Json:
        server = self.project["servers"].get(body["server"]) if body.get("server") else {}
        record |= {"location": server.get("location") or location_of(body), "server": server.get("id")}
        record |= {"size": body.get("size", 10), "format": body.get("format"), "status": "available"}
        record["linux_device"] = f"/dev/disk/by-id/scsi-0HC_Volume_{record['id']}"
        return {"action": self.action(record, "create_volume"), "next_actions": []}

    def release(self, record: Json) -> None:
        need(not record["server"], f"volume {record['name']} is attached to a server", "locked")

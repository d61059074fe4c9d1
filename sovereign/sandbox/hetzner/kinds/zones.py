"""DNS zones and their record sets. No name server answers for them."""

import re
from ipaddress import IPv4Address, IPv6Address

from sovereign.sandbox.hetzner.project import Collection, check_labels, need, page, pick
from sovereign.sandbox.state import Json

LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?"
# A subdomain cannot be a zone. The middle part stands for public suffixes such as co.uk.
DOMAIN = rf"{LABEL}\.((ac|co|com|gov|net|org)\.[a-z]{{2}}|[a-z]{LABEL})"
TYPES = "A AAAA CAA CNAME DS HINFO HTTPS MX NS PTR RP SOA SRV SVCB TLSA TXT"
NAME_SERVERS = ["hydrogen.ns.hetzner.com.", "oxygen.ns.hetzner.com.", "helium.ns.hetzner.de."]
SOA = f"{NAME_SERVERS[0]} dns.hetzner.com. 0 86400 10800 3600000 3600"
OWN = ("@/SOA", "@/NS")


class Zones(Collection):
    kind, protections = "zone", ("delete",)

    def get(self, id: object) -> Json:
        return pick(self.records.values(), id, "zone", "not_found")

    def fill(self, record: Json, body: Json) -> Json:
        name = record["name"]
        need(re.fullmatch(DOMAIN, name), f"{name} is no lower-case domain such as example.org")
        need(body["mode"] in ("primary", "secondary"), "a zone's mode is primary or secondary")
        servers: Json = {"assigned": NAME_SERVERS, "delegated": [], "delegation_last_check": None}
        record |= {"mode": body["mode"], "ttl": _ttl(body) or 3600, "status": "ok", "registrar": "other"}
        record |= {"authoritative_nameservers": servers, "_rrsets": {}}
        for type, values in (("SOA", [SOA]), ("NS", NAME_SERVERS)):
            rrset = _new(record, {"name": "@", "type": type, "records": [{"value": v} for v in values]})
            record["_rrsets"][rrset["id"]] = rrset
        return {"action": self.action(record, "create_zone")}

    def derived(self, record: Json) -> Json:
        return {"record_count": sum(len(each["records"]) for each in record["_rrsets"].values())}

    def release(self, record: Json) -> Json:
        return {"action": self.action(record, "delete_zone")}

    def inside(self, record: Json, method: str, words: list[str], body: Json, query: Json) -> Json:
        if words[0] != "rrsets":
            return super().inside(record, method, words, body, query)
        need(record["mode"] == "primary", "a secondary zone has no record sets", "incorrect_zone_mode")
        sets, id = record["_rrsets"], "/".join(words[1:3])
        need(not id or id in sets, f"record set {id} not found", "not_found")
        if method == "GET":
            return {"rrset": sets[id]} if id else page("rrsets", list(sets.values()), query)
        need(id or method == "POST", f"the sandbox has no {method} for all record sets", "not_found")
        rrset = sets[id] if id else _new(record, body)
        match method, words[3:]:
            case "POST", [] if not id:
                return {"rrset": rrset} | self._change(record, "create_rrset", rrset["id"], rrset)
            case "PUT", []:
                check_labels(labels := body.get("labels", rrset["labels"]))
                rrset["labels"] = labels
                self.records.save(record)
                return {"rrset": rrset}
            case "DELETE", []:
                need(id not in OWN, f"{id} is deleted only with its zone")
                return self._change(record, "delete_rrset", id, None)
            case "POST", ["actions", "change_ttl"]:
                return self._change(record, "change_rrset_ttl", id, rrset | {"ttl": _ttl(body)})
            case "POST", ["actions", "set_records"]:
                changed = rrset | {"records": _records(rrset["type"], body)}
                return self._change(record, "set_rrset_records", id, changed)
        return super().inside(record, method, words, body, query)

    def _change(self, zone: Json, command: str, id: str, rrset: Json | None) -> Json:
        if not self.fails(zone, command):
            sets = zone["_rrsets"] | {id: rrset}
            self.records.save(zone, _rrsets={key: each for key, each in sets.items() if each})
        return {"action": self.action(zone, command)}


def _new(zone: Json, body: Json) -> Json:
    name, type = body["name"], body["type"]
    legal = re.fullmatch(rf"@|(\*|{LABEL})(\.{LABEL})*", name)
    need(legal, f"{name} is no lower-case name relative to the zone")
    need(type in TYPES.split(), f"no record type {type}")
    others = [each["type"] for each in zone["_rrsets"].values() if each["name"] == name]
    need(type not in others, f"record set {name}/{type} already exists", "uniqueness_error")
    need(not others or "CNAME" not in (type, *others), f"a CNAME must be the only record set of {name}")
    check_labels(labels := body.get("labels") or {})
    identity = {"id": f"{name}/{type}", "name": name, "type": type, "zone": zone["id"], "labels": labels}
    return identity | {"ttl": _ttl(body), "records": _records(type, body), "protection": {"change": False}}


def _ttl(body: Json) -> int | None:
    ttl: int | None = body.get("ttl")
    need(ttl is None or 60 <= ttl < 2**31, "a TTL must be 60 or more")
    return ttl


def _records(type: str, body: Json) -> list[Json]:
    values = [each["value"] for each in body["records"]]
    need(0 < len(values) == len(set(values)) <= 50, "a record set takes 1 to 50 distinct values")
    for value in values if type in ("A", "AAAA") else ():
        (IPv4Address if type == "A" else IPv6Address)(value)
    return [{"comment": ""} | each for each in body["records"]]

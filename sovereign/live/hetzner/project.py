"""Reads a Hetzner project into the observed model, for an update, `doctor` and `destroy` alike."""

import asyncio
from collections.abc import Container
from typing import Any

from sovereign.errors import SovereignError
from sovereign.live.hetzner.client import LIST_SECONDS, HetznerClient, Json
from sovereign.observed.project import ObservedProject
from sovereign.observed.resources import (
    Balancer,
    HetznerVolume,
    Network,
    RecordSet,
    Resource,
    Server,
    SshKey,
    Zone,
    manager_of,
)
from sovereign.plan import labels
from sovereign.plan.catalog import Size
from sovereign.plan.resources import KINDS


async def read(
    api: HetznerClient,
    owner: str,
    part_of: str,
    stored: Container[str] | None,
    zone: str | None,
    seconds: float = LIST_SECONDS,
) -> ObservedProject:
    """Reads the whole project, since a name that anyone else uses is a collision.

    `stored` holds the ids of the servers in the stack's state. It is None if the state could not be read.
    `zone` is the DNS zone whose record sets are read too. Each page may take `seconds`.
    """
    unread: dict[str, SovereignError] = {}

    async def bodies(kind: str, path: str) -> list[Json]:
        try:
            return await api.list_of(path, seconds=seconds)
        except SovereignError as error:
            unread[kind] = error
            return []

    async def of_kind(kind: str) -> list[Resource]:
        return [_resource(kind, body, stored) for body in await bodies(kind, f"/{KINDS[kind]}")]

    async def dns() -> list[Resource]:
        listed = await bodies("Zone", "/zones") if zone else []
        zones = [Zone("Zone", str(each["id"]), each["name"], {}, each["mode"]) for each in listed]
        if not (own := next((each for each in zones if (each.name, each.mode) == (zone, "primary")), None)):
            return [*zones]
        return [*zones, *(_record_set(each, own) for each in await bodies("Zone", f"/zones/{own.id}/rrsets"))]

    listings = asyncio.gather(*map(of_kind, KINDS), dns())
    found, types = await asyncio.gather(listings, bodies("ServerType", "/server_types"))
    resources = tuple(resource for listing in found for resource in listing)
    return ObservedProject(owner, part_of, resources, {each["name"]: _size(each) for each in types}, unread)


async def listed(api: HetznerClient, kind: str, selector: str | None = None) -> list[Resource]:
    """One kind as it is now, for a step that must see what has come since the project was read."""
    query: dict[str, Any] = {"label_selector": selector} if selector else {}
    return [_resource(kind, body, ()) for body in await api.list_of(f"/{KINDS[kind]}", **query)]


def _resource(kind: str, body: Json, stored: Container[str] | None) -> Resource:
    """A kind that has no case here gets what all kinds have."""
    id, own, public = str(body["id"]), body.get("labels") or {}, body.get("public_net", {})
    ipv4, ipv6 = ((public.get(family) or {}).get("ip") or "" for family in ("ipv4", "ipv6"))
    common: dict[str, Any] = {
        "kind": kind,
        "id": id,
        "name": body["name"],
        "labels": own,
        "body": body,
        "protected": body.get("protection", {}).get("delete", False),
        "location": body.get("location", {}).get("name", ""),
    }
    match kind:
        case "Server":
            return Server(
                **common,
                size=body["server_type"]["name"],
                disk=int(body["primary_disk_size"]),
                public_ip=ipv4,
                running=body["status"] != "off",
                has_network=bool(body["private_net"]),
                is_spread=body.get("placement_group", True) is not None,
                manager=manager_of(own, stored=labels.SERVER in own if stored is None else id in stored),
            )
        case "LoadBalancer":
            return Balancer(
                **common,
                leases={
                    str(each.get("network")): each["ip"] for each in body["private_net"] if each.get("ip")
                },
                addresses={"A": ipv4, "AAAA": ipv6},
                ports=tuple(service["listen_port"] for service in body["services"]),
                has_targets=bool(body["targets"]),
            )
        case "Network":
            return Network(**common, routes={each["destination"]: each["gateway"] for each in body["routes"]})
        case "SshKey":
            return SshKey(**common, fingerprint=body["fingerprint"])
        case "Volume":
            return HetznerVolume(**common, gigabytes=body["size"], server=str(body["server"] or ""))
    return Resource(**common)


def _record_set(body: Json, zone: Zone) -> RecordSet:
    name, type, values = body["name"], body["type"], tuple(record["value"] for record in body["records"])
    return RecordSet(
        "ZoneRrset", f"{name}/{type}", name, body.get("labels") or {}, type, zone.name, values, body=body
    )


def _size(body: Json) -> Size:
    stocked = tuple(each["name"] for each in body["locations"] if each.get("available"))
    return Size(body["architecture"], int(body["cores"]), body["memory"], int(body["disk"]), stocked)

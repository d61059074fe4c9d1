"""Asks the provider what the Hetzner project holds."""

import asyncio
import os
import re
from collections.abc import Container, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pulumi
import pulumi_hcloud as hcloud

from sovereign.errors import InputError, SovereignError
from sovereign.live.hetzner.client import HetznerClient
from sovereign.live.waiting import until
from sovereign.observed.project import Balancer, HetznerVolume, ObservedProject, RecordSet, SshKey, Zone
from sovereign.observed.region import Manager, Resource, Server, manager_of
from sovereign.plan import labels
from sovereign.plan.catalog import Size


def configured_token() -> pulumi.Input[str] | None:
    return pulumi.Config("hcloud").get_secret("token") or os.environ.get("HCLOUD_TOKEN")


def require_token(stack: str) -> None:
    if not configured_token() and not os.environ.get("HCLOUD_TOKEN_FILE"):
        fix = f"pulumi config set --stack {stack} --secret hcloud:token"
        raise InputError(f"hcloud:token: there is no Hetzner API token.\n  Set HCLOUD_TOKEN, or: {fix}")


def read(
    owner: str, part_of: str, parent: pulumi.Resource, stored: Container[str] | None, zone: str | None
) -> ObservedProject:
    """Reads the whole project, since a name that anyone else uses is a collision.

    `stored` holds the ids of the servers in this stack's state. It is None if the state could not be read.
    `zone` is the DNS zone whose record sets are read too.
    """
    try:
        opts = pulumi.InvokeOptions(parent=parent)
        resources = (*_resources(opts, stored), *(_dns(opts, zone) if zone else ()))
        return ObservedProject(owner, part_of, resources, _sizes(opts))
    except Exception as error:  # The SDK raises a plain Exception for whatever a provider reports.
        if "invoke of hcloud:" not in str(error) and type(error) is not Exception:
            raise
        reason = " ".join(str(error).rpartition("returned an error: ")[2].split())
        if re.search("unauthorized|token", reason):
            fix = f"pulumi config set --stack {pulumi.get_stack()} --secret hcloud:token"
            raise InputError(
                f"hcloud:token: Hetzner does not accept it: {reason}. Set a valid one: {fix}"
            ) from None
        raise SovereignError(f"Could not list the Hetzner project: {reason}") from None


def _resources(opts: pulumi.InvokeOptions, stored: Container[str] | None) -> list[Resource]:
    def manager(id: str, own: Mapping[str, str]) -> Manager:
        return manager_of(own, stored=labels.SERVER in own if stored is None else id in stored)

    resources: list[Resource] = [
        Server(
            "Server",
            _text(s.id),
            s.name,
            s.labels or {},
            size=s.server_type,
            disk=int(s.primary_disk_size or 0),
            public_ip=s.ipv4_address,
            running=s.status != "off",
            has_network=bool(s.networks),
            manager=manager(_text(s.id), s.labels or {}),
            protected=bool(s.delete_protection),
            location=s.location,
        )
        for s in hcloud.get_servers(opts=opts).servers or ()
    ]
    for key in hcloud.get_ssh_keys(opts=opts).ssh_keys or ():
        resources.append(SshKey("SshKey", _text(key.id), key.name, key.labels or {}, key.fingerprint))
    for b in hcloud.get_load_balancers(opts=opts).load_balancers or ():
        head = ("LoadBalancer", _text(b.id), str(b.name), b.labels or {})
        lease = (_text(b.network_id or 0), b.network_ip or "")
        resources.append(Balancer(*head, *lease, protected=bool(b.delete_protection), address=b.ipv4))
    for ip in hcloud.get_primary_ips(opts=opts).primary_ips or ():
        protected = bool(ip.delete_protection)
        resources.append(
            Resource(
                "PrimaryIp", _text(ip.id), ip.name, ip.labels or {}, protected=protected, location=ip.location
            )
        )
    for kind, found in {
        "PlacementGroup": hcloud.get_placement_groups(opts=opts).placement_groups,
        "Network": hcloud.get_networks(opts=opts).networks,
        "Firewall": hcloud.get_firewalls(opts=opts).firewalls,
    }.items():
        resources += [Resource(kind, _text(r.id), r.name, r.labels or {}) for r in found or ()]  # type: ignore[attr-defined]
    return resources


def _dns(opts: pulumi.InvokeOptions, zone: str) -> list[Resource]:
    zones = hcloud.get_zones(opts=opts).zones or ()
    found: list[Resource] = [Zone("Zone", _text(each.id), each.name, {}, each.mode) for each in zones]
    if any((each.name, each.mode) == (zone, "primary") for each in zones):
        for each in hcloud.get_zone_rrsets(zone=zone, opts=opts).rrsets or ():
            id = f"{each.name}/{each.type}"
            found.append(RecordSet("ZoneRrset", id, each.name, each.labels or {}, each.type, zone))
    return found


def _sizes(opts: pulumi.InvokeOptions) -> dict[str, Size]:
    return {
        t.name: Size(
            "arm" if t.architecture == "arm" else "x86",
            int(t.cores),
            t.memory,
            int(t.disk),
            tuple(location.name for location in t.locations or () if location.available),
        )
        for t in hcloud.get_server_types(opts=opts).server_types or ()
    }


def volumes(parent: pulumi.Resource) -> list[tuple[HetznerVolume, Mapping[str, str], str]]:
    """Each with its labels and the id of its server. Only a run that retires a region asks."""
    return [
        (HetznerVolume(_text(each.id), each.name, each.size), each.labels or {}, _text(each.server_id or 0))
        for each in hcloud.get_volumes(opts=pulumi.InvokeOptions(parent=parent)).volumes or ()
    ]


def _text(identifier: float) -> str:
    # Numbers cross Pulumi's wire as floats.
    return str(int(identifier))


def balancer_ports(id: str) -> set[int]:
    """Only the stock program asks, so the provider is the default one."""
    settings = pulumi.Config("hcloud")
    cloud = HetznerClient.open(settings.get("token"), settings.get("endpoint"))
    if not cloud:
        return set()
    ask = partial(cloud.request, "GET", f"/load_balancers/{id}")
    # Pulumi's event loop is running in this thread, and the answer is needed before the next resource.
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(
            asyncio.run, until("Hetzner to list a load balancer's services", 60, ask)
        ).result()
    return {service["listen_port"] for service in answer["load_balancer"]["services"]}

"""The part of `sovereign plan` about reaching a cluster: its API, gateway, DNS records and locations."""

from collections.abc import Iterator
from typing import Any

from sovereign.commands.cli import table
from sovereign.plan import Plan, RegionPlan, dns, placement

Facts = dict[str, Any]


def api(region: RegionPlan) -> Facts:
    return {
        "endpoint": region.sovereign.api_endpoint,
        "name": region.api_name,
        "loadBalancer": region.api_balancer and region.api_balancer.type,
    }


def api_line(facts: Facts) -> str:
    if facts["loadBalancer"]:
        return f"The API is behind a load balancer of its own, {facts['loadBalancer']}."
    return f"The API is at {facts['name'] or 'the address of each control-plane server'}."


def location_loss(plan: Plan, region: RegionPlan) -> Facts:
    """`survives` is about the cluster. What is in `inOneLocation` is lost with its location all the same."""
    single = {}
    if region.load_balancer:
        single["the load balancer"] = region.location
    if region.api_balancer:
        single["the API's load balancer"] = region.location
    if region.needs_gateway:
        single["the gateway"] = next(each.location for each in plan.gateways if each.zone == region.zone)
    fatal = placement.fatal_locations(region)
    return {
        "survives": not fatal,
        "fatal": fatal,
        "inOneLocation": [{"what": what, "location": location} for what, location in single.items()],
    }


def location_lines(locations: list[str], loss: Facts, *, autoscaled: bool) -> Iterator[str]:
    spread = len(locations) > 1
    if not spread:
        servers = "fixed servers" if autoscaled else "servers"
        yield f"All its {servers} are in {locations[0]}, so it does not survive the loss of that location."
    elif loss["survives"]:
        yield f"It survives the loss of any one of {', '.join(locations)}."
    else:
        yield from (f"It does not survive the loss of {at}: {why}." for at, why in loss["fatal"].items())
    if single := [each for each in loss["inOneLocation"] if spread or each["location"] not in locations]:
        listed = ", ".join(f"{each['what']} ({each['location']})" for each in single)
        yield f"In one location only: {listed}."


def gateways(plan: Plan) -> list[Facts]:
    return [
        {
            "name": each.name,
            "zone": each.zone,
            "location": each.location,
            "size": each.sizes[0],
            "fallbackSizes": each.sizes[1:],
            "builtHere": not plan.part,
        }
        for each in plan.gateways
        if not plan.part or each.zone == plan.built[0].zone
    ]


def gateway_line(facts: Facts) -> str:
    built = "" if facts["builtHere"] else " The Sovereign's stack builds it."
    return f"Gateway of {facts['zone']}: {facts['name']}, {sizes(facts)} in {facts['location']}.{built}"


def sizes(facts: Facts) -> str:
    others = f" (or {', '.join(facts['fallbackSizes'])})" if facts["fallbackSizes"] else ""
    return f"{facts['size']}{others}"


def records(plan: Plan) -> Facts:
    """Those of the regions that this stack builds. With no zone, the operator creates them."""
    built = {region.name for region in plan.built}
    return {
        "zone": plan.config.dns and plan.config.dns.zone,
        "records": [
            {
                "name": each.name,
                "type": each.type,
                "region": each.region.name,
                "targets": [target.name for target in each.servers or each.region.balancers[:1]],
            }
            for each in dns.record_sets(plan)
            if each.region.name in built
        ],
    }


def records_text(facts: Facts) -> str:
    types: dict[tuple[str, str], list[str]] = {}
    for each in facts["records"]:
        types.setdefault((each["name"], ", ".join(each["targets"])), []).append(each["type"])
    rows = [(f"  {name}", ", ".join(kinds), targets) for (name, targets), kinds in types.items()]
    heading = (
        f"DNS records that `pulumi up` writes into the zone {facts['zone']}:"
        if facts["zone"]
        else "DNS records for you to create. After `pulumi up`, the output `dns_records` has the addresses."
    )
    return f"{heading}\n{table.plain(*rows)}" if rows else ""

"""Whether the zone at Hetzner holds the planned record sets. It asks Hetzner's API, and no resolver."""

from collections.abc import Iterator
from ipaddress import ip_address

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.observed.resources import Balancer, RecordSet
from sovereign.plan import dns


def match(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(project := seen.project_with("Zone", "LoadBalancer"), str):
        yield Verdict("not run", f"The records were not checked. {project}")
        return
    assert seen.plan.config.dns and seen.state
    zone, region, fix = seen.plan.config.dns.zone, seen.region, "Run `pulumi up --refresh`."
    values = {(each.name, each.type): each.values for each in project.of_type(RecordSet)}
    planned = [each for each in dns.written(seen.plan) if each.region.name == region.name]
    held = {f"{each.name} {each.type}": values.get((each.relative(zone), each.type)) for each in planned}
    if missing := [title for title, found in held.items() if not found]:
        yield Verdict("failure", f"The zone lacks {', '.join(missing)}. {fix}")
    # The stack's state has only the IPv4 address of a load balancer.
    balancer = region.load_balancer and project.named(Balancer, region.load_balancer.name)
    for each, (title, found) in zip(planned, held.items(), strict=True):
        wanted = [seen.state.public_ips.get(server.name, "") for server in each.servers]
        wanted = wanted or [balancer.addresses[each.type] if balancer else ""]
        if found and not all(wanted):
            yield Verdict("failure", f"{title} should lead to an address that does not exist. {fix}")
        # An IPv6 address can be written in several ways.
        elif found and set(map(ip_address, found)) != set(map(ip_address, wanted)):
            yield Verdict("failure", f"{title} is {', '.join(found)}, and not {', '.join(wanted)}. {fix}")

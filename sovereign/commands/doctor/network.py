"""A region's ways out and in: its gateway, and its DNS records. Hetzner's API is asked, and no resolver."""

from collections.abc import Iterator
from ipaddress import ip_address

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.observed.resources import Balancer, Network, RecordSet, Server
from sovereign.plan import dns, names

DEFAULT_ROUTE = "0.0.0.0/0"


def gateway(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(project := seen.project_with("Network"), str):
        yield Verdict("not run", f"The gateway was not checked. {project}")
        return
    [planned] = (each for each in seen.plan.gateways if each.zone == seen.region.zone)
    # They are found by name, since the gateway of a region's own stack has the labels of another stack.
    server, network = project.named(Server, planned.name), names.network(seen.plan.config, planned.zone)
    next_hop = (found := project.named(Network, network)) and found.routes.get(DEFAULT_ROUTE)
    where = " on the Sovereign's stack" if seen.region.config.stack else ""
    fix = f"Run `pulumi up`{where}."
    if not server:
        yield Verdict("failure", f"{planned.name} does not exist. {fix}")
    elif not server.running:
        yield Verdict("failure", f"{planned.name} is off. Switch it on in the Hetzner console.")
    elif not server.has_network:
        yield Verdict("failure", f"{planned.name} has no private network. {fix}")
    if not next_hop:
        yield Verdict("failure", f"{network} has no default route. {fix}")
    elif next_hop != planned.private_ip:
        text = f"The default route of {network} leads to {next_hop}, and the gateway is {planned.private_ip}."
        yield Verdict("failure", f"{text} {fix}")


def records(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(project := seen.project_with("Zone", "LoadBalancer"), str):
        yield Verdict("not run", f"The records were not checked. {project}")
        return
    assert seen.plan.config.dns and seen.state
    zone, region, fix = seen.plan.config.dns.zone, seen.region, "Run `pulumi up`."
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

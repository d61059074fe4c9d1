"""Whether workers with no public address have their way to the internet."""

from collections.abc import Iterator

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.observed.resources import Network, Server
from sovereign.plan import RegionPlan, names

DEFAULT_ROUTE = "0.0.0.0/0"


def is_needed(region: RegionPlan) -> bool:
    pools = (*(server.pool for server in region.servers), *region.autoscaled)
    return any(not pool.public_address for pool in pools)


def works(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(project := seen.project_with("Network"), str):
        yield Verdict("not run", f"The gateway was not checked. {project}")
        return
    [planned] = (each for each in seen.plan.gateways if each.zone == seen.region.zone)
    # They are found by name, since the gateway of a region's own stack has the labels of another stack.
    server, network = project.named(Server, planned.name), names.network(seen.plan.config, planned.zone)
    next_hop = (found := project.named(Network, network)) and found.routes.get(DEFAULT_ROUTE)
    where = " on the Sovereign's stack" if seen.region.config.stack else ""
    fix = f"Run `pulumi up --refresh`{where}."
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
        yield Verdict("failure", f"{text} Delete that route in the Hetzner console. {fix}")

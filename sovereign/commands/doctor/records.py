"""Whether the zone at Hetzner holds the planned record sets. It asks Hetzner's API, and no resolver."""

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_address

from sovereign.commands.doctor.report import Verdict
from sovereign.commands.doctor.seen import Evidence, Record
from sovereign.live.hetzner.client import HetznerClient
from sovereign.observed.stack import RegionState
from sovereign.plan import Plan, RegionPlan, dns

RecordSets = Mapping[tuple[str, str], Sequence[str]]


async def compare(
    api: HetznerClient, plan: Plan, region: RegionPlan, state: RegionState, held: RecordSets
) -> list[Record]:
    assert plan.config.dns
    # The stack's state has only the IPv4 address of a load balancer.
    balancer = await api.balancer_addresses(region.load_balancer.name) if region.load_balancer else {}
    return [
        Record(
            f"{each.name} {each.type}",
            [state.public_ips.get(s.name, "") for s in each.servers] or [balancer.get(each.type, "")],
            held.get((each.relative(plan.config.dns.zone), each.type), ()),
        )
        for each in dns.written(plan)
        if each.region.name == region.name
    ]


def match(seen: Evidence) -> Iterator[Verdict]:
    if isinstance(seen.records, str):
        yield Verdict("not run", f"The records were not checked. {seen.records}")
        return
    fix = "Run `pulumi up --refresh`."
    if missing := [record.title for record in seen.records if not record.found]:
        yield Verdict("failure", f"The zone lacks {', '.join(missing)}. {fix}")
    for title, wanted, found in (record for record in seen.records if record.found):
        if not all(wanted):
            yield Verdict("failure", f"{title} should lead to an address that does not exist. {fix}")
        # An IPv6 address can be written in several ways.
        elif set(map(ip_address, found)) != set(map(ip_address, wanted)):
            yield Verdict("failure", f"{title} is {', '.join(found)}, and not {', '.join(wanted)}. {fix}")

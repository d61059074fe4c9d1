"""The DNS records that lead to a Sovereign."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sovereign.errors import Edit, Problem
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan, RegionPlan, ServerPlan


class RecordSetPlan(NamedTuple):
    name: str
    type: Literal["A", "AAAA"]
    region: RegionPlan
    servers: tuple[ServerPlan, ...] = ()
    """The control-plane servers whose addresses it holds. With none, it holds the load balancer's."""

    def relative(self, zone: str) -> str:
        """Its name as Hetzner's API takes it."""
        return "@" if self.name == zone else self.name.removesuffix(f".{zone}")


def record_sets(plan: Plan) -> Iterator[RecordSetPlan]:
    """Those of all regions. A stack writes those of the regions that it builds."""
    fqdn = plan.config.fqdn
    yield from _ingress(fqdn, plan.primary)
    for region in plan.regions:
        yield from _ingress(f"{region.name}.{fqdn}", region) if plan.regions[1:] else ()
        if region.api_name:
            yield RecordSetPlan(region.api_name, "A", region, region.control_plane)


def written(plan: Plan) -> list[RecordSetPlan]:
    built = {region.name for region in plan.built}
    return [each for each in record_sets(plan) if each.region.name in built and plan.config.dns]


def _ingress(domain: str, region: RegionPlan) -> Iterator[RecordSetPlan]:
    # A server's IPv6 address changes when it is rebuilt, so only a load balancer gets AAAA records.
    for name in (domain, f"*.{domain}"):
        yield RecordSetPlan(name, "A", region, () if region.load_balancer else region.control_plane[:1])
    for name in (domain, f"*.{domain}") if region.load_balancer else ():
        yield RecordSetPlan(name, "AAAA", region)


def problems(plan: Plan) -> Iterator[Problem]:
    fqdn, dns = plan.config.fqdn, plan.config.dns
    if dns and not f".{fqdn}".endswith(f".{dns.zone}"):
        edit = Edit(("dns", "zone"), ".".join(fqdn.split(".")[-2:]))
        cause = f"{fqdn} is not in the zone {dns.zone}."
        yield DependentProblem(edit.path, cause, "Name the domain that you registered", (edit,))
    names = Counter(each.name for each in record_sets(plan) if each.type == "A")
    for region in plan.regions:
        if region.api_name and names[region.api_name] > 1:
            cause = f"the name {region.api_name} would lead both to the API and to a region's ingress."
            yield DependentProblem(("apiEndpoint",), cause, "Give that region another name")

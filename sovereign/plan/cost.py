"""The monthly cost of what a stack builds, as far as our table knows."""

from collections import Counter
from typing import NamedTuple

from sovereign.plan import catalog, resources
from sovereign.plan.model import Plan


class Estimate(NamedTuple):
    euros: float
    """Net, without what is lacking, and with every autoscaled pool at its `max`."""
    least: float
    """The same, with every autoscaled pool at its `min`."""
    lacking: tuple[str, ...]
    """What the table has no price for, as `2 x cpx31 in ash`."""


def estimate(plan: Plan) -> Estimate:
    """A server may get any of its sizes, so the dearest of them that has a price is counted."""
    most, least, lacking = 0.0, 0.0, Counter[str]()
    for each in resources.of_stack(plan):
        prices = catalog.PRICES if each.location in catalog.EU else {}
        euros = max((prices.get(item, 0) for item in each.billed_as), default=0)
        most += euros
        least += 0 if each.on_demand else euros
        lacking.update(f"{item} in {each.location}" for item in each.billed_as if item not in prices)
    return Estimate(round(most, 2), round(least, 2), tuple(f"{n} x {item}" for item, n in lacking.items()))


class AccountNeeds(NamedTuple):
    """What a Hetzner account's limits must allow. A new account's are low."""

    servers: int
    primary_ips: int
    load_balancers: int

    def __str__(self) -> str:
        nouns = ("server", "primary IP", "load balancer")
        first, second, last = (f"{n} {noun}{'s' * (n != 1)}" for n, noun in zip(self, nouns, strict=True))
        return f"{first}, {second} and {last}"


def account_needs(plan: Plan) -> AccountNeeds:
    """With every autoscaled pool full. An IPv4 address and an IPv6 range each count as a primary IP."""
    counts = Counter(each.kind for each in resources.of_stack(plan))
    return AccountNeeds(counts["Server"], counts["PrimaryIp"], counts["LoadBalancer"])

"""When each region's nodes may reboot for security updates."""

from collections.abc import Iterator

from sovereign.config import RegionConfig, SovereignConfig
from sovereign.config.reboots import DAYS
from sovereign.errors import Edit, Problem
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan, RebootWindow

# In UTC. Regions take these in turn. The gaps let a reboot that begins late end before the next window.
TIMES = (("02:00", "03:30"), ("04:00", "05:30"), ("23:30", "01:00"))


def window(config: SovereignConfig, region: RegionConfig, index: int) -> RebootWindow | None:
    """`index` is the region's place in the list."""
    if not config.security_upgrades:
        return None
    given = list(filter(None, (region.reboots, config.reboots)))
    times = ((each.start, each.end) for each in given if each.start and each.end)
    days = next((each.days for each in given if each.days), DAYS)
    return RebootWindow(tuple(day for day in DAYS if day in days), *next(times, TIMES[index % len(TIMES)]))


def problems(plan: Plan) -> Iterator[Problem]:
    places = [((), plan.config.reboots), *((r.cluster_path, r.config.reboots) for r in plan.built)]
    for place, given in places:
        path = (*place, "reboots")
        if not given:
            continue
        if not plan.config.security_upgrades:
            cause = "has no effect, because no node reboots while securityUpgrades is off."
            yield Problem(path, cause, "Turn that on, or remove this", (Edit(path),))
        elif bool(given.start) != bool(given.end):
            cause = "needs both from and to, or neither."
            yield DependentProblem(path, cause, 'Write them as {from: "02:00", to: "05:00"}')
        elif given.start and given.start == given.end:
            cause = "ends when it begins, so no node would ever reboot."
            yield Problem(path, cause, 'For the whole day, write {from: "00:00", to: "23:59"}')

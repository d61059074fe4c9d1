"""`sovereign doctor`: `gather` reads every region at once, `checks` judges it, and `smoke` tries it out."""

from collections.abc import Callable
from dataclasses import replace

from sovereign.commands.doctor import checks, gather, settings, smoke
from sovereign.commands.doctor.report import CheckResult, Section
from sovereign.live.state import StackState


async def examine(
    stack: StackState, *, with_smoke: bool = False, tell: Callable[[str], None] = print
) -> list[CheckResult]:
    """The findings, region by region. `tell` receives the smoke test's progress."""
    plan = stack.plan
    # Only the main thread can hold a Ctrl-C back until Pulumi has ended, so this is not run in another.
    digests = settings.read_digests(stack)
    looks = await gather.look_at_all(plan, stack.name, stack.regions, stack.deployment)
    regions = [replace(seen, digests=digests.get(seen.region.name, seen.digests)) for seen in looks]
    findings = [finding for seen in regions for finding in checks.judge(seen)]
    if with_smoke:
        findings += await smoke.run(regions, tell)
    for region in plan.regions:
        if region.config.stack and not plan.part:
            text = f"It has a stack of its own: sovereign doctor --stack {region.config.stack}"
            findings.append(CheckResult(region.name, "api", "not run", text, Section.UNREACHABLE))
    order = list(dict.fromkeys([*(region.name for region in plan.regions), *stack.regions]))
    for name in order[len(plan.regions) :]:
        text = "It is deployed, but no longer in the stack file, so it cannot be compared with a plan."
        findings.append(CheckResult(name, "api", "unknown", text, Section.LEFTOVERS))
    return sorted(findings, key=lambda finding: order.index(finding.region))

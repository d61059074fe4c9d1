"""The stock Pulumi program: one Sovereign, or one region of one, from the stack's config."""

import asyncio
import os
from pathlib import Path
from typing import Any

import pulumi

from sovereign.components import handoff, settings
from sovereign.components.run.reviews import Stock, own_state
from sovereign.components.runtime import Failure, failing, warn
from sovereign.components.sovereign import Sovereign
from sovereign.config import project, stackfile
from sovereign.errors import SovereignError
from sovereign.live import state
from sovereign.observed.stack import SERVER_TYPE, Deployment, records
from sovereign.plan import Plan, loading

NAME = "sovereign"
# A running cluster can get by with what these rules find, so they never stop its update.
NEW_CLUSTER_RULES = ("first-install", "invalid-object", "two-owners", "placeholder-form")


def run() -> None:
    pulumi.run(_outputs)


async def _outputs() -> dict[str, Any]:
    try:
        return await main()
    except Failure as failure:
        # Raised here, it would make Pulumi save an empty set of outputs over the stack's.
        refusal: asyncio.Future[None] = asyncio.Future()
        refusal.set_exception(failure)
        return {"refusal": refusal}


async def main() -> dict[str, Any]:
    with failing():
        given, received = settings.read(), None
        if loading.is_part(given):
            part = loading.part_of_settings(given)
            received = await handoff.receive(part, given.source)
            plan = loading.of(received.config, given.source, part)
        else:
            plan = loading.of_settings(given)
        if given.source.file:
            warn(loading.advisories(stackfile.read(given.source.file)), given.source)
        stored = own_state()
        _check_repository(plan, stored)
    # Only here is it certain that no other Sovereign has these nodes, so an unknown name is refused.
    replace = [
        name for name in os.environ.get(state.REPLACE_VARIABLE, "").split() if name != state.REPLACE_OUTDATED
    ]
    return Sovereign(NAME, plan, replace=replace, _stock=Stock(stored, received)).outputs


def _check_repository(plan: Plan, stored: Deployment | None) -> None:
    git = plan.config.gitops
    if not (git and git.checkout and pulumi.runtime.is_dry_run()):
        return
    from sovereign import fluxcheck

    checkout = project.resolved(Path.cwd(), git.checkout)
    # The plan holds the real values of secret variables here, so the check tries them too.
    groups = fluxcheck.check_plan(
        loading.following(plan, records(stored or {})), checkout, git.check_ignore
    ).groups
    running = stored is None or any(each["type"] == SERVER_TYPE for each in stored.get("resources") or ())
    errors = []
    for group in groups:
        severity = group.first.severity
        if severity == "error" and not (running and group.first.rule in NEW_CLUSTER_RULES):
            errors.append(str(group))
        elif severity != "unknown":
            pulumi.log.warn(str(group))
    if errors:
        fix = "Fix the repository, or list the rule in sovereign:gitops.checkIgnore."
        raise SovereignError("\n".join([*errors, fix]))

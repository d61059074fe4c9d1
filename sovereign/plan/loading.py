"""Turns a config or a stack file into a plan, or raises an error that lists all of its problems."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from sovereign.config import RegionStackConfig, Secret, SovereignConfig, profiles, stackfile
from sovereign.config.models import StackSettings
from sovereign.config.parse import parse
from sovereign.config.regions import ClusterSettings
from sovereign.config.stackfile import Settings
from sovereign.config.tree import dump, leaves
from sovereign.errors import ConfigError, Edit, InputError, KeyPath, Problem, Source, key
from sovereign.plan import (
    addresses,
    autoscaling,
    balancer,
    characters,
    cilium,
    dns,
    firewall,
    flux,
    gateway,
    gitops,
    images,
    k3s,
    mesh,
    placement,
    reboots,
    servers,
    snapshots,
    storage,
    transport,
)
from sovereign.plan.build import Records, build
from sovereign.plan.followups import outside_regions, without_followups
from sovereign.plan.model import Plan
from sovereign.plan.names import short

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

_CHECKS = (
    *(servers, placement, gateway, mesh, addresses, firewall, balancer, dns),
    *(autoscaling, k3s, cilium, flux, gitops, storage, reboots, transport, characters),
)
_ADVISERS = (
    *(mesh, servers, placement, gateway, autoscaling, k3s, cilium, flux),
    *(gitops, storage, snapshots, images),
)


def of(config: SovereignConfig, source: Source | None = None, part: RegionStackConfig | None = None) -> Plan:
    """The plan of the Sovereign's stack or, given `part`, that of one region's own stack."""
    source = source or Source()
    misplaced = [] if part else list(servers.left_to_their_stacks(config))
    try:
        config = profiles.expand(config)
    except ConfigError as error:
        raise ConfigError(error.problems, source) from None
    if part:
        config = _with_part(config, part, source)
    whole = _sovereign_source(source, part) if part else None
    return _sound(
        replace(build(config, source, part.region if part else None, {}), sovereign_source=whole), misplaced
    )


def following(plan: Plan, records: Records) -> Plan:
    """The plan for clusters that run. Any other plan is that of new clusters."""
    if not records:
        return plan
    return _sound(
        replace(build(plan.config, plan.source, plan.part, records), sovereign_source=plan.sovereign_source)
    )


def _sound(plan: Plan, found: Sequence[Problem] = ()) -> Plan:
    """Raises the plan's problems with those `found` earlier, or returns it with its warnings."""
    twins = list(servers.twins(plan))
    others = [*found, *(problem for check in _CHECKS for problem in check.problems(plan))]
    if problems := twins + outside_regions(others, [twin.path for twin in twins]):
        raise ConfigError((placed(plan, problem) for problem in problems), plan.source)
    warnings = (placed(plan, warning) for check in _ADVISERS for warning in check.advisories(plan))
    return replace(plan, warnings=tuple(dict.fromkeys(warnings)))


def load(path: Path) -> Plan:
    """The plan of either kind of stack file. A region's own file needs the Sovereign's beside it."""
    given = stackfile.read(Path(path))
    if not given.data and not given.problems:
        fix = "Name a stack file, such as stacks/Pulumi.prod.yaml; `sovereign init DIR` writes one."
        raise InputError(f"{path}: has no sovereign: keys under `config:`.\n  {fix}")
    if is_part(given):
        plan = _checked(given, RegionStackConfig, lambda part: of(_whole(given, part), given.source, part))
    else:
        plan = of_settings(given)
    return replace(plan, warnings=(*plan.warnings, *advisories(given)))


def is_part(given: Settings) -> bool:
    """Whether this is a region's own stack file.

    Such a file is recognised even when `partOf` is mistyped, so that it is validated against the right model.
    """
    return "partOf" in given.data or given.data.keys() & {"region", "regions", "fqdn"} == {"region"}


def part_of_settings(given: Settings) -> RegionStackConfig:
    return _checked(given, RegionStackConfig, lambda part: part)


def of_settings(given: Settings) -> Plan:
    return _checked(given, SovereignConfig, lambda config: of(config, given.source))


def secret_places(given: Settings) -> dict[KeyPath, Secret]:
    model = parse(RegionStackConfig if is_part(given) else SovereignConfig, given.data).model
    return {path: value for path, value in leaves(dump(model)) if isinstance(value, Secret)}


def advisories(given: Settings) -> Iterator[Problem]:
    """Yield warnings about how a stack file is written. `given` must come from `stackfile.read`."""
    command = "pulumi config set --secret" + (f" --stack {given.source.stack}" if given.source.stack else "")
    cause = "is a secret in clear text."
    if given.token_in_clear:
        yield Problem((), f"hcloud:token {cause}", f"Encrypt it with `{command} hcloud:token`")
    for path, secret in secret_places(given).items():
        # Most node files are not secret.
        if isinstance(secret.open(), str) and "nodeFiles" not in path:
            nest = f"Write {key(path[:1])} as YAML, not as JSON text. " * (path[0] in given.source.as_text)
            yield Problem(path, cause, f"{nest}Encrypt it with `{command} --path '{key(path)}'`")
    for path, value in leaves(given.data):
        if isinstance(value, float) and path[-2:-1] == ("substitute",):
            cause = f"is the number {value}, and Pulumi's commands drop a number's last zeros from the file."
            yield Problem(path, cause, "Check it, and quote it")


def _checked(given: Settings, model: type[M], derive: Callable[[M], T]) -> T:
    """Validate the settings and call `derive` on the model.

    `derive` also runs when some values were refused, so that one run reports the errors of both steps.
    """
    parsed = parse(model, given.data)
    unread = [problem.path for problem in given.problems if problem.path]
    problems = [*given.problems, *(problem for problem in parsed.problems if problem.path not in unread)]
    if parsed.model:
        try:
            result = derive(parsed.model)
        except ConfigError as error:
            problems += without_followups(error.problems, parsed.dropped)
    if problems:
        raise ConfigError((given.odd_spaces.get(each.path, each) for each in problems), given.source)
    return result


def _whole(given: Settings, part: RegionStackConfig) -> SovereignConfig:
    file = _sovereign_source(given.source, part).file
    if not file or not file.is_file() or is_part(whole := stackfile.read(file)):
        problem = Problem(("partOf",), f"{file} is not a Sovereign's stack file.", "Name the stack of one")
        raise ConfigError([problem], given.source)
    try:
        of_settings(whole)
    except ConfigError as error:
        raise ConfigError(replace(problem, source=whole.source) for problem in error.problems) from None
    return _checked(whole, SovereignConfig, lambda config: config)


def _sovereign_source(source: Source, part: RegionStackConfig) -> Source:
    file = source.file and source.file.with_name(f"Pulumi.{short(part.part_of)}{source.file.suffix}")
    return Source(file, part.part_of)


def placed(plan: Plan, problem: Problem) -> Problem:
    """Point the problem at the Sovereign's file when a region's own stack finds it in a key of that file."""
    own = {field.alias for field in RegionStackConfig.model_fields.values()}
    if plan.part and problem.path and problem.path[0] not in own:
        first = " This stack gets the setting once `pulumi up` has run on the Sovereign's stack."
        return replace(
            problem, cause=problem.cause + first * bool(problem.edits), source=plan.sovereign_source
        )
    return problem


def _with_part(config: SovereignConfig, part: RegionStackConfig, source: Source) -> SovereignConfig:
    stack = source.stack and short(source.stack)
    theirs = [r for r in config.regions if r.stack and stack in (None, short(r.stack))]
    region = next((region for region in theirs if region.key == part.region), None)
    if not region:
        cause = f"the stack {part.part_of} does not leave a region {part.region} to this stack."
        if theirs:
            problem = Problem(("region",), cause, "Name its region", (Edit(("region",), theirs[0].key),))
        else:
            fix = f"Write `stack: {stack or '<this stack>'}` in that region's entry, and run that stack first"
            problem = Problem(("region",), cause, fix)
        raise ConfigError([problem], source)
    own = {name: getattr(part, name) for name in ClusterSettings.model_fields}
    own["substitute"] = region.substitute | part.substitute
    own["control_plane"] = region.control_plane.model_copy(update=dict(part.control_plane))
    regions = tuple(region.model_copy(update=own) if other is region else other for other in config.regions)
    return config.model_copy(
        update={"regions": regions, **{name: getattr(part, name) for name in StackSettings.model_fields}}
    )

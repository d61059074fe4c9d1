"""The secret output in which the Sovereign's stack passes data to regions that have their own stacks."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pulumi

from sovereign.components import keys
from sovereign.components.foundation import FoundationOutputs
from sovereign.config import RegionStackConfig, Secret, SovereignConfig
from sovereign.config.tree import dump, leaves, transform
from sovereign.errors import ConfigError, Problem, Source
from sovereign.live import pulumi_cli
from sovereign.plan import Plan

OUTPUT = "region_stacks"
FORMAT = 1


@dataclass(frozen=True)
class Handoff:
    config: SovereignConfig
    owner: str
    shared: FoundationOutputs


def export(plan: Plan, owner: str, shared: Mapping[str, FoundationOutputs]) -> pulumi.Output[str]:
    config = dump(plan.config)
    content = {
        "format": FORMAT,
        "owner": owner,
        "config": transform(config, lambda _, leaf: keys.opened(leaf) if isinstance(leaf, Secret) else leaf),
        "secrets": [list(path) for path, leaf in leaves(config) if isinstance(leaf, Secret)],
        "regions": {region.name: vars(shared[region.name]) for region in plan.regions if region.config.stack},
    }
    return pulumi.Output.secret(pulumi.Output.json_dumps(content))


async def receive(part: RegionStackConfig, source: Source) -> Handoff:
    stack = part.part_of
    words = stack.split("/")
    organization = words[0] if len(words) > 1 else pulumi.get_organization()
    project = words[1] if len(words) > 2 else pulumi.get_project()
    cause = f"the stack {stack} has not left the region {part.region} to this one yet."
    first = Problem(("partOf",), cause, f"Run that stack first: pulumi up --stack {stack}")
    name, text = f"{organization}/{project}/{words[-1]}", None
    # A reference to a stack that does not exist ends the run before the program can say what to do.
    if not pulumi_cli.is_missing(name):
        text = (await pulumi.StackReference(name).get_output_details(OUTPUT)).secret_value
    content: dict[str, Any] = json.loads(text) if isinstance(text, str) else {"regions": {}}
    if content.get("format", FORMAT) > FORMAT:
        cause = f"the stack {stack} was updated by a newer release of sovereign."
        raise ConfigError([Problem(("partOf",), cause, "Upgrade the package here too")], source)
    if part.region not in content["regions"]:
        raise ConfigError([first], source)
    hidden = {tuple(path) for path in content["secrets"]}
    config = transform(content["config"], lambda path, leaf: Secret(leaf) if path in hidden else leaf)
    return Handoff(
        SovereignConfig.model_validate(config),
        content["owner"],
        FoundationOutputs(**content["regions"][part.region]),
    )

"""Reads a stack's state for the commands."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sovereign import plan as planning
from sovereign.config import project
from sovereign.errors import InputError, SovereignError
from sovereign.live import pulumi_cli
from sovereign.observed.stack import Deployment, RegionState, has_several, is_node, name_of, records, regions
from sovereign.plan import loading
from sovereign.plan.build import Records

# How `sovereign replace` tells the program which nodes to rebuild.
REPLACE_VARIABLE = "SOVEREIGN_REPLACE"
# In place of a name, this stands for every node that only a rebuild brings up to date.
REPLACE_OUTDATED = "--outdated"


@dataclass(frozen=True)
class StackState:
    name: str
    regions: dict[str, RegionState]
    several: bool = False
    """Whether the program holds several Sovereigns. Regions then go by `<Sovereign>-<region>`."""
    records: Records = field(default_factory=dict)
    deployment: Deployment = field(default_factory=dict, repr=False)
    """The whole state, with its secrets."""

    @cached_property
    def plan(self) -> planning.Plan:
        """That of the stack file as it is now. Its secrets are opaque."""
        file = project.stack_file(Path.cwd(), self.name)
        if not file:
            raise InputError(f"The stack {self.name} has no stack file.\n  Run this in its Pulumi project.")
        return loading.following(planning.load(file), self.records)


def read(stack: str | None) -> StackState:
    deployment = pulumi_cli.export(stack, "--show-secrets")
    if not (found := regions(deployment)):
        raise SovereignError(
            "This stack has built no cluster.\n  Run `pulumi up`, or name another with --stack."
        )
    return StackState(
        name_of(deployment) or "", found, has_several(deployment), records(deployment), deployment
    )


def previewed_servers(stack: str | None, environment: Mapping[str, str]) -> set[str]:
    """The servers that the program would create or change."""
    steps = json.loads(pulumi_cli.run("preview", "--json", stack=stack, environment=environment)).get("steps")
    return {step["urn"].rpartition("::")[2] for step in steps or () if is_node(step["urn"])}

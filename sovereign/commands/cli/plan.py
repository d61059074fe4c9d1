"""`sovereign plan`"""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sovereign.errors import InputError

StackFile = Annotated[Path, typer.Argument(metavar="FILE", help="Such as stacks/Pulumi.prod.yaml.")]


def plan(
    file: StackFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    diagram: Annotated[bool, typer.Option("--diagram", help="Print a Mermaid flowchart.")] = False,
) -> None:
    """Validate a stack file and show what it means. Needs no Pulumi, token or network."""
    # pydantic would search every installed package for plugins, which takes longer than reading our tables.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from sovereign.commands.cli import summary
    from sovereign.plan import load
    from sovereign.plan.diagram import mermaid

    if as_json and diagram:
        raise InputError("Give --json or --diagram, not both.")
    loaded = load(file)
    facts = summary.of(loaded)
    if diagram:
        print(mermaid(loaded))
        sys.stderr.writelines(f"warning: {warning}\n" for warning in facts["warnings"])
    else:
        print(json.dumps(facts, indent=2) if as_json else summary.as_text(facts))

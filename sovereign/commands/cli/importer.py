"""`sovereign import`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sovereign.commands.cli import table

app = typer.Typer(help="Turn another tool's settings into a stack file.", no_args_is_help=True)


@app.command()
def tfvars(
    file: Annotated[Path, typer.Argument(help="The variables of OpenOva's tofu layer, as JSON or HCL.")],
    stack: Annotated[str, typer.Option(help="The stack to write the file of. It is created if need be.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the settings, without secrets, and write nothing.")
    ] = False,
) -> None:
    """Convert a tfvars file. Run this in your Pulumi project."""
    from sovereign.commands.importer import mapping
    from sovereign.commands.importer import stack as stacks
    from sovereign.commands.importer import tfvars as reader
    from sovereign.config import Secret
    from sovereign.config.tree import transform

    conversion = mapping.convert(reader.read(file), file)
    if dry_run:
        shown = transform(conversion.settings, lambda _, v: repr(v) if isinstance(v, Secret) else v)
        # YAML's own escapes keep the values right on a terminal that cannot show every character.
        escaped = not (sys.stdout.encoding or "").lower().startswith("utf")
        outcome = stacks.to_yaml({f"sovereign:{k}": v for k, v in shown.items()}, escaped=escaped).rstrip()
    else:
        target = stacks.locate(stack, Path.cwd())
        created = stacks.write(target, conversion)
        written = os.path.relpath(target.file)
        outcome = (
            f"{f'Created the stack {stack}, and wrote' if created else 'Wrote'} {written}.\n"
            f"Next: sovereign plan {written}, then pulumi up --stack {stack}"
        )
    for title, lines in (
        ("Mapped", conversion.mapped),
        ("Unused", conversion.unused),
        ("Unknown, and left out", conversion.unknown),
    ):
        if lines:
            print(f"{title}:", table.plain(*(("", *line) for line in sorted(lines.items()))), "", sep="\n")
    print("Warnings:", *(f"  {warning}" for warning in conversion.warnings), "", outcome, sep="\n")

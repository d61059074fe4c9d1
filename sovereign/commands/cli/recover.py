"""`sovereign recover`."""

from typing import Annotated

import typer

from sovereign.commands.cli.options import StackOption


def recover(
    made: Annotated[list[str] | None, typer.Argument(help="KIND/NAME=ID of each that exists.")] = None,
    stack: StackOption = None,
) -> None:
    """Record what a killed update had made. The next preview prints this command with its arguments."""
    from sovereign.live import pulumi_cli
    from sovereign.review import interrupted

    ids = {key: id for key, _, id in (each.partition("=") for each in made or ())}
    deployment, urns = interrupted.settle(pulumi_cli.export(stack), ids)
    pulumi_cli.overwrite(stack, deployment, refresh=urns)
    print(f"Recorded {len(urns)} resource{'s' * (len(urns) != 1)}. Now run `pulumi up`.")

"""`sovereign replace` and `sovereign recover`, which repair a stack."""

from functools import partial
from typing import Annotated

import typer

from sovereign.commands.cli.options import StackOption
from sovereign.errors import InputError


def replace(
    nodes: Annotated[
        list[str] | None, typer.Argument(help="Server names: in full, or short, such as w1 or hel1-w1.")
    ] = None,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Rebuild every node that only a rebuild brings up to date.")
    ] = False,
    stack: StackOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask after the preview.")] = False,
) -> None:
    """Drain nodes, and rebuild their servers from the current stack file.

    It takes one `pulumi up`. With public node addresses, each further round of workers takes another.
    """
    from sovereign.commands import rebuild
    from sovereign.live import pulumi_cli
    from sovereign.observed.stack import servers

    if odd := [name for name in nodes or () if name.split() != [name]]:
        raise InputError(f"{odd[0]!r} is not a server's name.\n  Give each name as an argument of its own.")
    if not (nodes or outdated):
        raise InputError("No node was named.\n  Name the nodes to rebuild, or give --outdated.")
    deployment, tell = pulumi_cli.export(stack), partial(print, flush=True)
    names = rebuild.resolve(nodes, stack, deployment) if nodes else []
    work = rebuild.Rebuild(stack, names, outdated, servers(deployment))
    tell(f"Rebuilding {work.wanted}.")
    if not yes and any(server.needs_firewall_update for server in work.servers.values()):
        tell("Each round of workers takes one `pulumi up`. Only the first asks for confirmation.")
    built = work.run(yes=yes, tell=tell)
    tell(f"Rebuilt {', '.join(built)}." if built else "There was no node to rebuild.")


def recover(
    made: Annotated[
        list[str] | None, typer.Argument(help="KIND/NAME=ID of each that was made, or KIND/NAME=stale.")
    ] = None,
    stack: StackOption = None,
) -> None:
    """Correct Pulumi's state after a killed update or a deletion by hand. A preview prints the arguments."""
    from sovereign.live import pulumi_cli
    from sovereign.review import interrupted

    ids = {key: id for key, _, id in (each.partition("=") for each in made or ())}
    deployment, urns = interrupted.settle(pulumi_cli.export(stack), ids)
    pulumi_cli.overwrite(stack, deployment, refresh=urns)
    print(f"Recorded {len(urns)} resource{'s' * (len(urns) != 1)}. Now run `pulumi up`.")

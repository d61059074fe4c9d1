"""`sovereign trial` and `sovereign demo`, which build a Sovereign only to try it out."""

from functools import partial
from typing import Annotated

import typer


def trial(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask after showing the cost.")] = False,
) -> None:
    """Build the smallest two-region mesh, try it out, and destroy it. It needs HCLOUD_TOKEN."""
    from sovereign.commands.trial import Trial

    work = Trial(partial(print, flush=True))
    print(work.offer())
    if not (yes or typer.confirm("Go ahead?")):
        print("Nothing was created.")
        raise typer.Exit(1)
    raise typer.Exit(work.run())


def demo() -> None:
    """Run a real `pulumi up` of three regions in a throw-away sandbox, with no Hetzner account."""
    from sovereign.sandbox.demo import run

    run()

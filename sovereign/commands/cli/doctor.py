"""`sovereign doctor`"""

import signal
import sys
from functools import partial
from typing import Annotated

import typer

from sovereign.commands.cli.options import StackOption


def doctor(
    stack: StackOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    smoke: Annotated[
        bool,
        typer.Option(
            "--smoke",
            help="Also try a volume, the ingress and the mesh, in a namespace that it deletes. "
            "With the cloud controller on, it also orders a load balancer and deletes it.",
        ),
    ] = False,
) -> None:
    """Examine the running clusters. It changes nothing without --smoke, and exits with 1 on a failure."""
    import asyncio

    from sovereign.commands.doctor import examine, report
    from sovereign.live import state

    deployed = state.read(stack)

    async def examined() -> list[report.CheckResult]:
        work = asyncio.ensure_future(
            examine(deployed, with_smoke=smoke, tell=partial(print, file=sys.stderr))
        )
        # A cancelled CI job cleans up, as Ctrl-C does.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, work.cancel)
        return await work

    try:
        findings = asyncio.run(examined())
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGTERM) from None
    print(report.as_json(findings) if as_json else report.as_text(findings))
    if report.failed(findings):
        raise typer.Exit(1)

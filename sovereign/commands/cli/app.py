"""The table of commands."""

from typing import Annotated

import typer

from sovereign.commands.cli import (
    check,
    doctor,
    importer,
    init,
    kubeconfig,
    plan,
    registry,
    repair,
    sandbox,
    trial,
)

app = typer.Typer(
    help="Helps you to build and run k3s clusters on Hetzner Cloud with Pulumi.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
app.command()(plan.plan)
app.command()(plan.render)
app.command()(init.schema)
app.add_typer(registry.app, name="mesh")
app.command()(kubeconfig.kubeconfig)
app.command()(repair.replace)
app.command()(repair.recover)
app.command()(trial.demo)
app.command()(trial.trial)
app.command()(check.check)
app.command()(doctor.doctor)
app.add_typer(importer.app, name="import")
app.add_typer(sandbox.app, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sovereign {version('sovereign')}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass

"""`sovereign check`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from sovereign.errors import InputError


def check(
    stack_file: Annotated[Path | None, typer.Argument(help="A stack file, to check each region.")] = None,
    repo: Annotated[
        Path | None, typer.Option(help="A checkout of the GitOps repository. Default: gitops.checkout.")
    ] = None,
    path: Annotated[
        str | None, typer.Option(help="With no stack file: the folder that Flux starts from, inside --repo.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A variable for --path. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Silence a rule. Repeatable.")
    ] = None,
    substitute_from: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND/NAME",
            help="A ConfigMap or Secret of variables that a webhook adds to every Kustomization.",
        ),
    ] = None,
    each: Annotated[bool, typer.Option("--each", help="List each place, not each cause.")] = False,
    unknown: Annotated[bool, typer.Option("--unknown", help="List what is unknown, too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    github: Annotated[bool, typer.Option("--github", help="Print GitHub Actions annotations.")] = False,
) -> None:
    """Build a GitOps repository as Flux will, and say what is going to break."""
    from sovereign import fluxcheck
    from sovereign.fluxcheck import output, stack

    if as_json and github:
        raise InputError("Give --json or --github, not both.")
    rules = [rule for listed in ignore or () for rule in listed.split(",")]
    if stack_file:
        from sovereign import plan

        if path is not None or assignments:
            raise InputError("A stack file gives the paths and the variables: leave out --path and --set.")
        loaded = plan.load(stack_file)
        repo = repo or _checkout(stack_file, stack.repository(loaded).checkout)
        report = fluxcheck.check_plan(loaded, repo, rules, substitute_from or ())
    elif repo and path is not None:
        variables = dict(map(_variable, assignments or ()))
        cluster = fluxcheck.ClusterInputs(
            entry=path, variables=variables, fqdn=variables.get("SOVEREIGN_FQDN", "")
        )
        report = fluxcheck.check(
            [cluster], repo, rules, fluxcheck.GivenVariables(tuple(substitute_from or ()))
        )
    else:
        raise InputError("Give a stack file, or both --repo DIR and --path ENTRY.")

    if as_json:
        print(output.as_json(report))
    elif github:
        inside = Path(os.path.relpath(repo, os.environ.get("GITHUB_WORKSPACE")))
        print(output.as_annotations(report, unknown, Path() if ".." in inside.parts else inside, each))
    else:
        print(output.as_text(report, unknown, each))
    if report.count("error"):
        raise typer.Exit(1)


def _variable(assignment: str) -> tuple[str, str]:
    from sovereign.fluxcheck.placeholders import NAME

    name, equals, value = assignment.partition("=")
    if not equals or not NAME.fullmatch(name):
        raise InputError(f"--set {name}: write NAME=VALUE, with only letters, digits and _ in the name.")
    return name, value


def _checkout(stack_file: Path, checkout: str | Path | None) -> Path:
    from sovereign.config import project

    if checkout is None:
        raise InputError(
            f"{stack_file} names no checkout. Pass --repo DIR, or set sovereign:gitops.checkout."
        )
    return project.resolved(stack_file.resolve().parent, checkout)

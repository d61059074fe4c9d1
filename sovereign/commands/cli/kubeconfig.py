"""`sovereign kubeconfig`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sovereign.commands.cli.options import StackOption
from sovereign.errors import InputError

_UNITS = {"m": 60, "h": 3600, "d": 86400}
# Kubernetes issues no shorter token.
SHORTEST, LONGEST = 10 * _UNITS["m"], 365 * _UNITS["d"]


class AccessRole(StrEnum):
    view = "view"
    edit = "edit"
    admin = "admin"


def kubeconfig(
    region: Annotated[str | None, typer.Option(help="Default: the primary. With --revoke, all.")] = None,
    stack: StackOption = None,
    out: Annotated[Path | None, typer.Option(help="Default: STACK-REGION[-NAME].kubeconfig.")] = None,
    holder: Annotated[
        str | None, typer.Option("--for", metavar="NAME", help="Write one for a colleague or for CI.")
    ] = None,
    role: Annotated[AccessRole | None, typer.Option(help="With --for. Default: view.")] = None,
    namespaces: Annotated[
        list[str] | None,
        typer.Option("--namespace", "-n", help="With --for: allow only this namespace. Repeatable."),
    ] = None,
    expires: Annotated[
        str | None, typer.Option(help="With --for: such as 30m, 8h or 7d. Default: 8h.")
    ] = None,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="End the access of this name.")] = None,
) -> None:
    """Write a region's kubeconfig and print its path. Without --for it is the admin's own."""
    from sovereign.commands import kubeconfig as kubeconfigs

    if holder is None and (role or expires or namespaces):
        fix = "Say who gets the kubeconfig: --for NAME"
        raise InputError(f"--role, --namespace and --expires go with --for.\n  {fix}")
    if revoke is not None and (holder is not None or out):
        raise InputError("--revoke writes no kubeconfig.\n  Leave out --for and --out.")
    for name in (name for name in (holder, revoke, *(namespaces or ())) if name is not None):
        _check_name(name)
    if revoke:
        kubeconfigs.revoke(stack, region, revoke)
    else:
        terms = role or AccessRole.view, _seconds(expires or "8h"), namespaces or ()
        print(
            kubeconfigs.write(stack, region, out, kubeconfigs.Colleague(holder, *terms) if holder else None)
        )


def _check_name(name: str) -> None:
    if not re.fullmatch(r"(?=.{1,63}$)[a-z0-9]+([.-][a-z0-9]+)*", name):
        valid = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:63].rstrip("-") or "ci"
        raise InputError(f"{name!r} cannot be a name in Kubernetes.\n  Use one such as {valid}.")


def _seconds(text: str) -> int:
    parts = re.findall(r"(\d{1,6})([mhd])", text, re.ASCII)
    seconds = sum(int(number) * _UNITS[unit] for number, unit in parts)
    if "".join(map("".join, parts)) != text or not SHORTEST <= seconds <= LONGEST:
        raise InputError(
            f"--expires {text}: is not a time from 10m to 365d.\n  Write one such as 30m, 8h or 7d."
        )
    return seconds

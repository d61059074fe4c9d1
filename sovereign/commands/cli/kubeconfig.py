"""`sovereign kubeconfig`."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sovereign.commands.cli.options import StackOption
from sovereign.errors import InputError, SovereignError

if TYPE_CHECKING:
    from sovereign.live.state import StackState
    from sovereign.observed.stack import RegionState

MARK = "# Written by `sovereign kubeconfig`."
HEADER = f"{MARK} It is the cluster admin's, and cannot be revoked.\n"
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
    expires: Annotated[
        str | None, typer.Option(help="With --for: such as 30m, 8h or 7d. Default: 8h.")
    ] = None,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="End the access of this name.")] = None,
) -> None:
    """Write a region's kubeconfig and print its path. Without --for it is the admin's own."""
    import asyncio

    from sovereign.live import state

    if holder is None and (role or expires):
        raise InputError("--role and --expires go with --for.\n  Say who gets the kubeconfig: --for NAME")
    if revoke is not None and (holder is not None or out):
        raise InputError("--revoke writes no kubeconfig.\n  Leave out --for and --out.")
    for name in (name for name in (holder, revoke) if name is not None):
        _check_name(name)
    seconds, found = _seconds(expires or "8h"), state.read(stack)
    if revoke:
        regions, unread = ([_region(found, region)], []) if region else _every_region(found)
        return asyncio.run(_revoke(regions, unread, revoke))
    chosen = _region(found, region)
    out = out or Path("-".join(filter(None, (found.name, chosen.name, holder))) + ".kubeconfig")
    _check_file(out)
    _write(out, asyncio.run(_text(found.name, chosen, holder, role or AccessRole.view, seconds)))
    return print(out.absolute())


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


def _region(found: "StackState", region: str | None) -> "RegionState":
    choices = f"Give --region one of {', '.join(found.regions)}."
    if found.several and not region:
        raise InputError(f"The stack {found.name} holds several Sovereigns.\n  {choices}")
    name = next((name for name in found.regions if not region or name.lower() == region.lower()), None)
    if not name:
        raise InputError(f"The stack {found.name} has no region {region}.\n  {choices}")
    return found.regions[name]


def _every_region(found: "StackState") -> "tuple[list[RegionState], list[str]]":
    """Includes the regions that have their own stacks. Also says which of those stacks cannot be read."""
    from sovereign.live import state

    regions, unread = list(found.regions.values()), []
    try:
        plan = found.plan
    except SovereignError:
        # A library program has no stack file. A mistake in one must not keep anyone from revoking either.
        print(f"warning: this covers only the regions that the stack {found.name} builds.", file=sys.stderr)
        return regions, []
    for region in () if plan.part else plan.regions:
        if region.config.stack:
            try:
                regions += state.read(region.config.stack).regions.values()
            except SovereignError as error:
                unread.append(f"The stack {region.config.stack}: {str(error).splitlines()[0]}")
    return regions, unread


async def _text(stack: str, region: "RegionState", holder: str | None, role: str, seconds: int) -> str:
    """Its current context is the API's one address, or else a control-plane server that answers."""
    import yaml

    from sovereign.live.kube import access
    from sovereign.live.kube.client import ApiError, connect
    from sovereign.render import k3s
    from sovereign.render.text import to_yaml

    config: dict[str, Any] = yaml.safe_load(k3s.through(region.api_address, region.kubeconfig))
    async with connect(region.kubeconfig) as cluster:
        try:
            answering = await cluster.context()
            config |= {} if region.api_address else {"current-context": answering}
        except ApiError as error:
            if holder:
                raise SovereignError(f"No control-plane server of {region.name} answers: {error}.") from None
            print(f"warning: no control-plane server answers ({error}).", file=sys.stderr)
        if not holder:
            return HEADER + to_yaml(config)
        token, given = await access.grant(cluster, holder, role, seconds)
    user = f"{config['users'][0]['name'].removesuffix('-admin')}-for-{holder}"
    config["users"] = [{"name": user, "user": {"token": token}}]
    config["contexts"] = [each | {"context": each["context"] | {"user": user}} for each in config["contexts"]]
    terms = f"It gives {holder} the role {role} until {given.expires:%Y-%m-%d %H:%M} UTC."
    print(
        f"{terms} To end that sooner: sovereign kubeconfig --revoke {holder} --stack {stack}", file=sys.stderr
    )
    return f"{MARK} {terms}\n{to_yaml(config)}"


async def _revoke(regions: "list[RegionState]", unread: list[str], name: str) -> None:
    import asyncio

    from sovereign.live.kube import access
    from sovereign.live.kube.client import connect

    async def one(region: "RegionState") -> bool | SovereignError:
        try:
            async with connect(region.kubeconfig) as cluster:
                return await access.revoke(cluster, name)
        except SovereignError as error:
            return error

    results = dict(
        zip((each.name for each in regions), await asyncio.gather(*map(one, regions)), strict=True)
    )
    if revoked := [region for region, result in results.items() if result is True]:
        print(f"Revoked the access of {name} in {', '.join(revoked)}.")
    if failed := unread + [
        f"{region}: {result}" for region, result in results.items() if not isinstance(result, bool)
    ]:
        raise SovereignError("\n".join([*failed, f"  {name} may still have access there. Run this again."]))
    if not revoked:
        fix = "`sovereign doctor` lists those who have."
        raise InputError(f"Nobody named {name} has access in {', '.join(results)}.\n  {fix}")


def _check_file(out: Path) -> None:
    try:
        if out.exists() and not (out.is_file() and out.read_bytes().startswith(MARK.encode())):
            raise InputError(f"{out} exists, and this command did not write it.\n  Choose another --out.")
        out.parent.stat()
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}.\n  Choose another --out.") from None


def _write(out: Path, text: str) -> None:
    import tempfile

    try:
        # A temporary file is born with mode 0600, whatever the old one had.
        with tempfile.NamedTemporaryFile("w", dir=out.parent, delete=False) as file:
            file.write(text)
        Path(file.name).replace(out)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}.\n  Choose another --out.") from None

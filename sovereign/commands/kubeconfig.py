"""Writes a kubeconfig for the admin or for a colleague, and ends a colleague's access."""

import asyncio
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sovereign.errors import InputError, SovereignError, file_errors
from sovereign.live import state
from sovereign.live.kube import access
from sovereign.live.kube.client import ApiError, connect
from sovereign.live.state import StackState
from sovereign.observed.stack import RegionState
from sovereign.render import k3s
from sovereign.render.text import to_yaml

MARK = "# Written by `sovereign kubeconfig`."
HEADER = f"{MARK} It is the cluster admin's, and cannot be revoked.\n"


class Colleague(NamedTuple):
    """Who gets a kubeconfig that is not the admin's, and what it allows."""

    name: str
    role: str
    seconds: int
    namespaces: Sequence[str]


def write(stack: str | None, region: str | None, out: Path | None, colleague: Colleague | None) -> Path:
    found, holder = state.read(stack), colleague and colleague.name
    chosen = _region(found, region)
    out = out or Path("-".join(filter(None, (found.name, chosen.name, holder))) + ".kubeconfig")
    fix = "Choose another --out."
    with file_errors(out, fix):
        if out.exists() and not (out.is_file() and out.read_bytes().startswith(MARK.encode())):
            raise InputError(f"{out} exists, and this command did not write it.\n  {fix}")
        out.parent.stat()
    text = asyncio.run(_text(found.name, chosen, colleague))
    with file_errors(out, fix):
        # A temporary file is born with mode 0600, whatever the old one had.
        with tempfile.NamedTemporaryFile("w", dir=out.parent, delete=False) as file:
            file.write(text)
        Path(file.name).replace(out)
    return out.absolute()


def revoke(stack: str | None, region: str | None, name: str) -> None:
    found = state.read(stack)
    regions, unread = ([_region(found, region)], []) if region else _every_region(found)
    asyncio.run(_revoke_in(regions, unread, name))


def _region(found: StackState, region: str | None) -> RegionState:
    choices = f"Give --region one of {', '.join(found.regions)}."
    if found.several and not region:
        raise InputError(f"The stack {found.name} holds several Sovereigns.\n  {choices}")
    name = next((name for name in found.regions if not region or name.lower() == region.lower()), None)
    if not name:
        raise InputError(f"The stack {found.name} has no region {region}.\n  {choices}")
    return found.regions[name]


def _every_region(found: StackState) -> tuple[list[RegionState], list[str]]:
    """Includes the regions that have their own stacks. Also says which of those stacks cannot be read."""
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


async def _text(stack: str, region: RegionState, colleague: Colleague | None) -> str:
    """Its current context is the API's one address, or else a control-plane server that answers."""
    config: dict[str, Any] = yaml.safe_load(k3s.through(region.api_address, region.kubeconfig))
    async with connect(region.kubeconfig) as cluster:
        try:
            answering = await cluster.context()
            config |= {} if region.api_address else {"current-context": answering}
        except ApiError as error:
            if colleague:
                raise SovereignError(f"No control-plane server of {region.name} answers: {error}.") from None
            print(f"warning: no control-plane server answers ({error}).", file=sys.stderr)
        if not colleague:
            return HEADER + to_yaml(config)
        token, given = await access.grant(cluster, *colleague)
    user = f"{config['users'][0]['name'].removesuffix('-admin')}-for-{given.name}"
    own = {"user": user, **({"namespace": colleague.namespaces[0]} if colleague.namespaces else {})}
    config["users"] = [{"name": user, "user": {"token": token}}]
    config["contexts"] = [each | {"context": each["context"] | own} for each in config["contexts"]]
    terms = f"It gives {given.name} {given.terms}."
    print(
        f"{terms} To end that sooner: sovereign kubeconfig --revoke {given.name} --stack {stack}",
        file=sys.stderr,
    )
    return f"{MARK} {terms}\n{to_yaml(config)}"


async def _revoke_in(regions: list[RegionState], unread: list[str], name: str) -> None:
    async def one(region: RegionState) -> bool | SovereignError:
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

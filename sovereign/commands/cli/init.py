"""`sovereign init` and `sovereign schema`"""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from sovereign.errors import InputError, file_errors

_DOMAIN = "sovereign.example.org"


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if need be.")],
    domain: Annotated[str, typer.Option("--domain", "--fqdn", help="The domain that it serves.")] = _DOMAIN,
    location: Annotated[str, typer.Option(help="The Hetzner location of its first region.")] = "fsn1",
    repo: Annotated[
        str | None,
        typer.Option("--repo", "--repository", help="The Git URL that Flux follows. Default: no Flux."),
    ] = None,
    zone: Annotated[str | None, typer.Option(help="Write DNS records into this zone at Hetzner.")] = None,
    website: Annotated[
        bool, typer.Option("--website", help="Also write manifests for a website with TLS, under flux/.")
    ] = False,
) -> None:
    """Start a Pulumi project with a stack file and a test. It runs on any machine, and in CI."""
    from sovereign.commands import starter

    wanted = starter.files(folder, domain=domain, location=location, repo=repo, zone=zone, website=website)
    with file_errors(folder, "Name a writable folder.", inside=True):
        # An existing Python project may have these already, and Pulumi runs without ours.
        kept = [name for name in starter.OPTIONAL if os.path.lexists(folder / name)]
        files = {folder / path: content for path, content in wanted.items() if path not in kept}
        if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
            raise InputError(f"Would overwrite {', '.join(taken)}.\n  Name another folder.")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        with (folder / ".gitignore").open("ab") as ignored:
            ignored.write(
                b"\n" * bool(ignored.tell()) + "".join(f"{line}\n" for line in starter.IGNORED).encode()
            )
    for name in kept:
        print(f"Kept your {folder / name}.")
    if starter.REQUIREMENTS in kept:
        print(f"  It needs this line: {wanted[starter.REQUIREMENTS].decode().splitlines()[0]}")
    print(
        "Wrote a Pulumi project. "
        + (f"Put your domain in {folder / starter.STACK_FILE}, then:" if domain == _DOMAIN else "Next:"),
        f"cd {shlex.quote(str(folder))}",
        f"sovereign plan {starter.STACK_FILE}",
        "pulumi stack init prod",
        "pulumi config set --secret hcloud:token",
        "pulumi up",
        sep="\n  ",
    )
    print("Pulumi runs the python3 on your PATH, so keep this package's virtual environment active.")


def schema() -> None:
    """Print the JSON Schema of stack files, for editors."""
    from sovereign.config.schema import as_text

    print(as_text(), end="")

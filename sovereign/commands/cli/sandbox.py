"""`sovereign sandbox`: run commands against a simulated Hetzner."""

import json
import os
import re
import sys
from dataclasses import asdict, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sovereign.commands.cli import table
from sovereign.errors import InputError

if TYPE_CHECKING:
    from sovereign.sandbox import Sandbox

app = typer.Typer(help="Run commands against a simulated Hetzner.", no_args_is_help=True)

Dir = Annotated[
    Path, typer.Option("--dir", envvar="SOVEREIGN_SANDBOX", help="The folder that keeps the sandbox's state.")
]
DEFAULT = Path(".sandbox")


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="Such as: pulumi up")],
    folder: Dir = DEFAULT,
    plugins: Annotated[
        Path | None, typer.Option(help="Use the real provider plugins under this folder: ~/.pulumi/plugins")
    ] = None,
) -> None:
    """Run a command in the sandbox, which starts if need be and runs until `sandbox stop`.

    Pulumi, etcd and the API servers are real. Hetzner, k3s and the charts are simulated, and no pod runs.
    """
    sandbox = _sandbox(folder, plugins).start()
    if plugins:
        print(
            f"Real plugins: {', '.join(sandbox.plugins)}. Any other provider is simulated.", file=sys.stderr
        )
    env = sandbox.env()
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        raise InputError(f"Cannot run {command[0]}: {error.strerror}.") from error


@app.command()
def stop(folder: Dir = DEFAULT) -> None:
    """End the sandbox's processes. Its cloud and clusters come back with the next `sandbox run`."""
    _sandbox(folder).stop()


@app.command()
def s3(folder: Dir = DEFAULT) -> None:
    """Start the sandbox's MinIO, and print its endpoint and keys as JSON."""
    endpoint, access_key, secret_key = _sandbox(folder).start().s3()
    print(json.dumps({"endpoint": endpoint, "accessKey": access_key, "secretKey": secret_key}, indent=2))


@app.command("list")
def list_resources(
    folder: Dir = DEFAULT, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """List every resource in the sandbox's cloud."""
    found = [
        {"kind": each["kind"], "name": _listed_name(each), "id": each["id"]}
        | ({"status": each["outputs"]["status"], "root": each["root"]} if "root" in each else {})
        for each in _existing(folder).resources()
    ]
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("The sandbox's cloud is empty.")
    else:
        rows = [(each["kind"], each["name"], each.get("status", "")) for each in found]
        print(table.plain(("Kind", "Name", "Status"), *rows))


def _listed_name(resource: dict[str, Any]) -> str:
    if resource["kind"] == "ZoneRrset":
        return f"{resource['outputs']['zone']}/{resource['id']}"
    return str(resource["name"] or resource["id"])


@app.command()
def zone(name: Annotated[str, typer.Argument(help="Such as: example.org")], folder: Dir = DEFAULT) -> None:
    """Make a DNS zone for `sovereign:dns`, as you would in Hetzner's console."""
    sandbox = _existing(folder)
    if name not in (each["name"] for each in sandbox.resources("Zone")):
        sandbox.add_zone(name)
    print(f"The zone {name} exists.")


class Switch(StrEnum):
    off = "off"
    on = "on"
    delete = "delete"


@app.command()
def server(
    action: Switch,
    name: Annotated[str, typer.Argument(help="As `sandbox list` shows it.")],
    folder: Dir = DEFAULT,
) -> None:
    """Switch a server off or on, or delete it, as someone might in Hetzner's console."""
    sandbox = _existing(folder)
    if action is Switch.delete:
        sandbox.delete(name)
    else:
        (sandbox.power_on if action is Switch.on else sandbox.power_off)(name)
    print(f"{name} is {'deleted' if action is Switch.delete else action}.")


@app.command()
def scale(
    pool: Annotated[str, typer.Argument(help="A pool that has `autoscale`.")],
    count: Annotated[int, typer.Argument(min=0, help="How many servers its pods would need.")],
    region: Annotated[
        str | None, typer.Option(help="The region's name, or the name of any server in its cluster.")
    ] = None,
    folder: Dir = DEFAULT,
) -> None:
    """Have the autoscaler grow or shrink a pool once, as pending pods or idle nodes would."""
    sandbox = _existing(folder)
    result = sandbox.scale(_server_in(sandbox, region), pool, count)
    for error in result["errors"]:
        print(error, file=sys.stderr)
    size = len(result["servers"])
    print(f"The pool {pool} has {size} server{'s' * (size != 1)}.")
    if size != count and not result["errors"]:
        print("The autoscaler stays within the pool's min and max, and the cluster's limit on nodes.")


def _server_in(sandbox: "Sandbox", region: str | None) -> str:
    """A server of the one cluster that is meant."""
    from sovereign.plan import labels

    regions = {
        each["name"]: each["outputs"]["labels"].get(labels.REGION) for each in sandbox.resources("Server")
    }
    placed = {name: each["cluster"] for name, each in sorted(sandbox.servers().items()) if each["cluster"]}
    if not placed:
        raise InputError("The sandbox has no cluster.\n  Make one: sovereign sandbox run -- pulumi up")
    first = {cluster: name for name, cluster in reversed(placed.items())}
    meant = {cluster for name, cluster in placed.items() if region in (None, name, regions.get(name))}
    if len(meant) == 1:
        return first[meant.pop()]
    cause = "Several clusters could be meant" if meant else f"No cluster has a region or a server {region}"
    choices = (" or ".join(filter(None, (regions.get(name), name))) for name in sorted(first.values()))
    raise InputError(f"{cause}.\n  Give --region one of: {', '.join(choices)}.")


@app.command(context_settings={"ignore_unknown_options": True})
def fault(
    name: Annotated[
        str | None, typer.Argument(help="A fault, or `clear`. Without it, all are listed.")
    ] = None,
    values: Annotated[list[str] | None, typer.Argument(help="Patterns (default: *), or a number.")] = None,
    folder: Dir = DEFAULT,
) -> None:
    """Make something go wrong until `sandbox fault clear [FAULT...]`."""
    from sovereign.sandbox.state import Faults

    meanings = {
        each.name.replace("_", "-"): each.metadata["help"] for each in fields(Faults) if each.metadata
    }
    named = (values or list(meanings)) if name == "clear" else [name] if name else []
    if unknown := [each for each in named if each not in meanings]:
        raise InputError(f"There is no fault {unknown[0]}.\n  Use one of: {', '.join(meanings)}.")
    defaults = asdict(Faults())
    changes = {key: defaults[key] for key in (each.replace("-", "_") for each in named)}
    if name not in (None, "clear"):
        changes = {key: _fault_value(name, default, values or []) for key, default in changes.items()}
    sandbox = _existing(folder)
    sandbox.inject(**changes)
    now = {key.replace("_", "-"): value for key, value in asdict(sandbox.faults()).items()}
    rows = [(each, json.dumps(now[each]) if now[each] else "", meanings[each]) for each in meanings]
    shown = [row for row in rows if row[1] or not name]
    print(table.plain(("Fault", "Set to", "What goes wrong"), *shown) if shown else "No fault is set.")


def _fault_value(name: str, default: object, values: list[str]) -> Any:
    if isinstance(default, list):
        # Unknown options arrive here as values, so that a number can be negative.
        if options := [value for value in values if value.startswith("-")]:
            raise InputError(f"There is no option {options[0]}.\n  See: sovereign sandbox fault --help")
        return values or ["*"]
    if isinstance(default, bool):
        if not values:
            return True
        raise InputError(f"{name} takes no value.\n  To end it: sovereign sandbox fault clear {name}")
    if isinstance(default, int):
        if len(values) == 1 and re.fullmatch(r"\d{1,6}", values[0]):
            return int(values[0])
        raise InputError(f"{name} takes one whole number.\n  For example: sovereign sandbox fault {name} 20")
    if len(values) == 1 and re.fullmatch(r"-?\d{1,6}(\.\d+)?", values[0]):
        if name.endswith("-seconds") and float(values[0]) < 0:
            raise InputError(f"{name} cannot be negative.\n  For example: sovereign sandbox fault {name} 20")
        return float(values[0])
    raise InputError(f"{name} takes one number.\n  For example: sovereign sandbox fault {name} 20")


def _sandbox(folder: Path, plugins: Path | None = None) -> "Sandbox":
    from sovereign.sandbox import Sandbox

    return Sandbox(folder, owned=False, plugins=plugins)


def _existing(folder: Path) -> "Sandbox":
    """A mistyped folder must not become a new, empty sandbox."""
    if not (folder / "records").is_dir():
        raise InputError(
            f"{folder} is not a sandbox.\n  Give --dir, or start one: sovereign sandbox run -- true"
        )
    return _sandbox(folder).start()

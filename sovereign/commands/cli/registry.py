"""`sovereign mesh registry`"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from sovereign.commands.cli import table

app = typer.Typer(help="Look at the meshes of several stacks.", no_args_is_help=True)

_COLUMNS = {
    "sovereign": "Sovereign",
    "region": "Region",
    "meshName": "Mesh name",
    "meshId": "Mesh id",
    "podCidr": "Pod range",
    "file": "File",
}


@app.command()
def registry(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Searched for stack files. Default: stacks, else this folder."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of Markdown.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a name or id is claimed twice.")] = False,
) -> None:
    """List every Sovereign's mesh names, ids and pod ranges, and the ids that are free."""
    from sovereign.plan.registry import conflicts, free_ids, read

    allocations = read(folder or Path("stacks" if Path("stacks").is_dir() else "."))
    rows = [
        (r.sovereign.fqdn, r.name, r.mesh_name, r.mesh_id, str(r.pod_cidr), str(file))
        for file, r in allocations
    ]
    free, clashes = free_ids(allocations), conflicts(allocations)
    if as_json:
        report = {
            "allocations": [dict(zip(_COLUMNS, row, strict=True)) for row in rows],
            "nextFreeId": free[0][0] if free else None,
            "freeIds": [{"first": run[0], "last": run[-1]} for run in free],
            "conflicts": clashes,
        }
        print(json.dumps(report, indent=2))
    else:
        runs = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in free)
        print(f"{table.markdown(list(_COLUMNS.values()), *rows)}\n\nNext free ids: {runs or 'none'}")
    sys.stderr.writelines(f"{clash}\n" for clash in clashes)
    if check and clashes:
        raise typer.Exit(1)

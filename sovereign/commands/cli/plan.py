"""`sovereign plan` and `sovereign render`, which show what a stack file means."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sovereign.errors import InputError, file_errors

StackFile = Annotated[Path, typer.Argument(metavar="FILE", help="Such as stacks/Pulumi.prod.yaml.")]


def plan(
    file: StackFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    diagram: Annotated[bool, typer.Option("--diagram", help="Print a Mermaid flowchart.")] = False,
) -> None:
    """Validate a stack file and show what it means. Needs no Pulumi, token or network."""
    # pydantic would search every installed package for plugins, which takes longer than reading our tables.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from sovereign.commands.cli import summary
    from sovereign.plan import load
    from sovereign.plan.diagram import mermaid

    if as_json and diagram:
        raise InputError("Give --json or --diagram, not both.")
    loaded = load(file)
    facts = summary.of(loaded)
    if diagram:
        print(mermaid(loaded))
        sys.stderr.writelines(f"warning: {warning}\n" for warning in facts["warnings"])
    else:
        print(json.dumps(facts, indent=2) if as_json else summary.as_text(facts))


def render(
    file: StackFile,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")],
) -> None:
    """Write each server's cloud-config and each region's objects, with placeholders for secrets."""
    from sovereign.plan import load
    from sovereign.plan.defaults import NEW_CLUSTERS
    from sovereign.render import gateway, size, userdata
    from sovereign.render.addons import cilium
    from sovereign.render.inputs import stand_in
    from sovereign.render.objects import objects
    from sovereign.render.text import to_yaml

    plan = load(file)
    files: dict[str, str] = {}
    # User-data that is too large is not refused here, since these files show what makes it so.
    warnings = [*plan.warnings, *size.measure(plan)[1]]
    for region in plan.built:
        inputs = stand_in(region)
        entries = objects(region, inputs)
        cloud_configs = userdata.of_region(region, inputs, entries)
        files |= {f"{server}.yaml": text for server, text in cloud_configs.items()}
        files[f"{region.name}/objects.yaml"] = to_yaml(*(entry.final for entry in entries))
        files[f"{region.name}/cilium-values.yaml"] = to_yaml(cilium.final_values(region, inputs))
    for each in () if plan.part else plan.gateways:
        files[f"{each.name}.yaml"] = gateway.cloud_config(plan.config, each)
    with file_errors(out, "Give --out a writable folder.", inside=True):
        for name, text in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(text, encoding="utf-8")
    sys.stderr.writelines(f"warning: {warning.format(plan.source)}\n" for warning in warnings)
    print(f"Wrote {len(files)} files to {out}. Their secrets and public addresses are placeholders.")
    print(NEW_CLUSTERS)

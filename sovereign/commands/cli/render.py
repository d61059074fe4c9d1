"""`sovereign render`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sovereign.commands.cli.plan import StackFile
from sovereign.errors import InputError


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
    try:
        for name, text in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"{error.filename or out}: {error.strerror}.\n  Give --out a writable folder."
        ) from None
    sys.stderr.writelines(f"warning: {warning.format(plan.source)}\n" for warning in warnings)
    print(f"Wrote {len(files)} files to {out}. Their secrets and public addresses are placeholders.")
    print(NEW_CLUSTERS)

"""For unit tests of a stack file or a program. They need no token, no Pulumi engine and no network."""

import base64
import gzip
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pulumi
import yaml

from sovereign import plan as planning
from sovereign.components import sdk
from sovereign.components.run.reviews import Stock
from sovereign.components.sovereign import Sovereign
from sovereign.config import Secret, SovereignConfig, stackfile
from sovereign.config.tree import dump, transform
from sovereign.errors import InputError, Source
from sovereign.plan import loading
from sovereign.testing.mocks import Declared, Json, Mocks

__all__ = ["Declared", "Mocks", "Preview", "preview"]

# What a test sees in place of a secret that the stack file holds encrypted.
ENCRYPTED = "encrypted"


@dataclass(frozen=True)
class Preview:
    servers: dict[str, Json]
    """The inputs of each Hetzner server, by its name. `userData` is the text of its cloud-config."""
    objects: dict[str, list[Json]]
    """The Kubernetes objects of each region, by its name, in the order in which they are applied."""
    outputs: Json
    resources: list[Declared]
    """Everything that was declared."""

    def files(self, server: str) -> dict[str, str]:
        """The text of each file that the server's first boot writes, by its path."""
        written = yaml.load(self.servers[server]["userData"], yaml.CSafeLoader)["write_files"]
        return {file["path"]: file["content"] for file in written}


def preview(config: SovereignConfig | Mapping[str, Any] | str | PathLike[str]) -> Preview:
    """What a first `pulumi up` would build. `config` may also be plain settings, or a stack file's path.

    Settings that `pulumi up` would refuse raise a `SovereignError`.
    """
    settings = _settings(config)
    mocks, outputs, prefixes = Mocks([settings.dns.zone] if settings.dns else []), {}, {}

    def opened(_: object, leaf: Any) -> Any:
        hidden = isinstance(leaf, Secret) and leaf.open() is None
        return Secret(pulumi.Output.secret(ENCRYPTED)) if hidden else leaf

    async def program() -> None:
        made = Sovereign(
            "sovereign", SovereignConfig.model_validate(transform(dump(settings), opened)), _stock=Stock()
        )
        prefixes.update({region.name: f"{region.prefix}/" for region in made.plan.built})
        for key, value in made.outputs.items():
            outputs[key] = await sdk.resolved(pulumi.Output.from_input(value))

    sdk.run_alone(mocks.install, program)
    servers = {
        each.name: each.inputs
        | {"userData": gzip.decompress(base64.b64decode(each.inputs["userData"])).decode()}
        for each in mocks.declared
        if each.type == "hcloud:index/server:Server"
    }
    applied = [each for each in mocks.declared if each.type.startswith("kubernetes:")]
    objects = {
        region: [each.inputs for each in applied if each.name.startswith(prefix)]
        for region, prefix in prefixes.items()
    }
    return Preview(servers, objects, outputs, mocks.declared)


def _settings(config: SovereignConfig | Mapping[str, Any] | str | PathLike[str]) -> SovereignConfig:
    if isinstance(config, SovereignConfig):
        return config
    if isinstance(config, Mapping):
        return loading.of_settings(stackfile.Settings(Source(), dict(config))).config
    plan = planning.load(Path(config))
    if plan.part:
        raise InputError(f"{config} is a region's own stack file.\n  Preview the Sovereign's stack file.")
    return plan.config

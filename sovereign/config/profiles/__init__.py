"""A profile is a bundle of ordinary settings."""

from collections.abc import Callable, Hashable
from typing import Any

from sovereign.config.models import SovereignConfig
from sovereign.config.parse import parse
from sovereign.config.profiles import openova
from sovereign.config.tree import dump
from sovereign.errors import ConfigError, Edit, KeyPath, Problem

# The lists that add up, each with what makes two entries the same one.
_IDENTITY: dict[str | int, Callable[[Any], Hashable]] = {
    "secrets": lambda secret: (secret.get("namespace", "flux-system"), secret["name"]),
    "kustomizations": lambda kustomization: kustomization["name"],
    "services": lambda service: service["port"],
    "firewall": lambda rule: (rule.get("protocol", "tcp"), rule["port"]),
    "nodeFiles": lambda file: file["path"],
    "bootManifests": lambda manifest: manifest["url"].rpartition("/")[2],
    "kubelet-arg": lambda argument: str(argument).partition("=")[0],
}


def expand(config: SovereignConfig) -> SovereignConfig:
    """The config with its profile's settings under those that the operator wrote. This can be repeated."""
    if not config.profile:
        if config.openova:
            cause = "is not set, so sovereign:openova would not be read."
            raise ConfigError([Problem(("profile",), cause, "Set it", (Edit(("profile",), "openova"),))])
        return config
    parsed = parse(SovereignConfig, _over(openova.settings(config), dump(config), ()))
    if parsed.problems or not parsed.model:
        raise ConfigError(parsed.problems)
    return parsed.model


def _over(under: Any, own: Any, path: KeyPath) -> Any:
    if path == ("regions",):
        return [_over(*pair, (*path, index)) for index, pair in enumerate(zip(under, own, strict=True))]
    if isinstance(under, list) and (identity := _IDENTITY.get(path[-1])):
        own = own if isinstance(own, list) else [own]
        taken = set(map(identity, own))
        # The operator's come first, so that an index in a message is the one in their file.
        return [*own, *(entry for entry in under if identity(entry) not in taken)]
    # One mirror's rewrites would not suit another's endpoints.
    if isinstance(under, dict) and isinstance(own, dict) and path[:-1] != ("registries", "mirrors"):
        return under | {key: _over(under.get(key), value, (*path, key)) for key, value in own.items()}
    return own

"""What a check is told about variables that the repository does not show."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sovereign.errors import InputError

if TYPE_CHECKING:
    from sovereign.plan import Plan


@dataclass(frozen=True)
class GivenVariables:
    substitute_from: tuple[str, ...] = ()
    """The sources that something outside the repository adds to every Kustomization, each as KIND/NAME."""
    secrets: Mapping[tuple[str, str, str, str], str] = field(default_factory=dict, repr=False)
    """The real values in the Secrets that the Sovereign applies, by region, namespace, name and key."""

    def __post_init__(self) -> None:
        for source in self.substitute_from:
            if not re.fullmatch(r"(ConfigMap|Secret)/[a-z0-9][a-z0-9.-]*", source):
                raise InputError(f"--substitute-from {source}: write ConfigMap/NAME or Secret/NAME.")

    @classmethod
    def of(cls, plan: "Plan", substitute_from: Iterable[str] = ()) -> "GivenVariables":
        """Only a plan in a Pulumi run has the real values. A stack file holds them encrypted."""
        from sovereign.config import Secret
        from sovereign.plan import secrets

        real = {
            (region.name, secret.namespace, secret.name, key): value.open()
            for region in plan.built
            for secret in secrets.of_region(region)
            for key, value in secret.data.items()
            if isinstance(value, Secret) and isinstance(value.open(), str)
        }
        configured = plan.config.gitops.check_substitute_from if plan.config.gitops else ()
        return cls((*configured, *substitute_from), real)

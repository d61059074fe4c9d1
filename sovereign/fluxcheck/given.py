"""What a check is told about variables that the repository does not show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sovereign.errors import InputError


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

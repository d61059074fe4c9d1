"""The inputs and the results of a check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sovereign.fluxcheck import tables

Body = Mapping[str, Any]
Severity = Literal["error", "warning", "unknown"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "unknown")
RULES = tables.names("rules")
IGNORE_ANNOTATION = "sovereign/check-ignore"
FIRST_PLACES = 5


@dataclass(frozen=True)
class Pins:
    k3s: str
    cilium: str
    flux_chart: str


@dataclass(frozen=True)
class ClusterInputs:
    """What is known about one cluster before Flux starts.

    With a stack file, it describes one region. Without one, `entry` is the path that Flux applies first, and
    only the repository is known.
    """

    name: str = ""
    entry: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variables of the Kustomization that applies `entry`."""
    objects: tuple[Body, ...] = ()
    """What the Sovereign applies itself: the GitRepository, the Kustomizations, Secrets and the rest."""
    built_in: tuple[str, ...] = ()
    """The variables that every Sovereign passes to Flux, whether or not the repository uses them."""
    fqdn: str = ""
    storage_class: str = ""
    pins: Pins | None = None
    pool_taints: tuple[str, ...] = ()
    control_plane_taints: tuple[str, ...] = ()
    meshed: bool = False
    cilium_release: tuple[str, str] | None = None
    """The namespace and name of the HelmRelease, when the repository installs Cilium."""
    cloud_controller: bool = False
    autoscaler: bool = False
    """These two say whether the Sovereign runs its own."""
    balancer_ports: tuple[tuple[int, int], ...] = ()
    """Each port of the Sovereign's load balancer, with the node port that it leads to."""
    api_groups: tuple[str, ...] = ()
    """The API groups whose CRDs the Sovereign installs itself."""
    boot_manifests: bool = False
    """Whether the servers apply manifests that the check cannot read."""


@dataclass(frozen=True)
class CheckFinding:
    rule: str
    severity: Severity
    message: str
    fix: str
    file: str | None = None
    line: int | None = None
    object: str | None = None
    regions: tuple[str, ...] = ()
    cause: str = ""
    """Findings with one cause are shown together. Without it, they must have the same words."""

    @property
    def place(self) -> str | None:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def statement(self) -> str:
        """The object, the message and the regions."""
        regions = f" (in {', '.join(self.regions)})" if self.regions else ""
        return ": ".join(filter(None, (self.object, self.message + regions)))

    def __str__(self) -> str:
        parts = (self.place, f"{self.severity} [{self.rule}]", self.statement)
        return ": ".join(part for part in parts if part) + f"\n  {self.fix}"


@dataclass(frozen=True)
class Group:
    """The findings that have one cause. The first one speaks for all."""

    findings: tuple[CheckFinding, ...]

    @property
    def first(self) -> CheckFinding:
        return self.findings[0]

    @property
    def repeats(self) -> list[str]:
        """The lines that count the other findings and name the first places."""
        if not (others := self.findings[1:]):
            return []
        places = [": ".join(filter(None, (each.place, each.object))) for each in others[: FIRST_PLACES - 1]]
        rest = [f"and {len(others) - len(places)} more"] if len(others) > len(places) else []
        heading = f"The same cause shows in {len(self.findings)} places. The others are:"
        return [heading, *(f"  {line}" for line in (*places, *rest))]

    def __str__(self) -> str:
        return "\n  ".join([str(self.first), *self.repeats])


@dataclass(frozen=True)
class Report:
    findings: tuple[CheckFinding, ...]
    kustomizations: int
    objects: int
    silenced: int

    @property
    def groups(self) -> list[Group]:
        causes: dict[object, list[CheckFinding]] = {}
        for each in self.findings:
            cause = each.rule, each.severity, each.regions, each.cause or (each.message, each.fix)
            causes.setdefault(cause, []).append(each)
        return [Group(tuple(findings)) for findings in causes.values()]

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

"""What the doctor found, for people and for programs."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from typing import Literal, NamedTuple, get_args

RUNBOOK = "docs/runbook.md"

Status = Literal["ok", "warning", "failure", "unknown", "not run"]
STATUSES: tuple[Status, ...] = get_args(Status)


class Section(Enum):
    """The runbook's headings."""

    STORAGE_CLASS = "StorageClass missing"
    NEVER_ANSWERED = "The API never answered"
    BOOT = "A boot stage failed"
    CHARTS = "A chart is not released"
    NODES = "A node never joined or is not Ready"
    SETTINGS = "A node lacks a setting"
    PACKAGES = "Packages were not installed"
    REBOOTS = "A node does not reboot"
    ENCRYPTION = "Secrets are not encrypted"
    DEFAULTS = "A cluster has older defaults"
    REBUILDING = "Rebuilding nodes"
    UNREACHABLE = "A region is unreachable"
    API_BALANCER = "The API does not answer through its load balancer"
    GATEWAY = "Private workers have no internet"
    RECORDS = "DNS records are missing or wrong"
    VERSIONS = "Version drift"
    CLAIMS = "Claims stay Pending"
    SERVICES = "A Service has no load balancer"
    SCALING = "A pool does not scale"
    PROVIDER_ID = "A Node names a server that is gone"
    CILIUM = "Cilium's identity differs"
    MESH = "The mesh API is not ready"
    PEERS = "A mesh peer is not connected"
    FLUX = "Flux is not Ready"
    VARIABLES = "Variables differ"
    DRIFT = "Something was changed outside Pulumi"
    CERTIFICATES = "Certificates expire"
    CREDENTIALS = "Changing credentials"
    LEFTOVERS = "Resources that outlive destroy"
    SNAPSHOTS = "Snapshots are old or missing"
    SMOKE = "The smoke test failed"

    @property
    def link(self) -> str:
        return f"{RUNBOOK}#{re.sub('[^a-z -]', '', self.value.lower()).replace(' ', '-')}"


class Verdict(NamedTuple):
    status: Status
    message: str
    section: Section | None = None
    """Given when another section helps more than the check's own."""


@dataclass(frozen=True)
class CheckResult:
    region: str
    check: str
    status: Status
    message: str
    section: Section


def failed(findings: Sequence[CheckResult]) -> bool:
    return any(finding.status == "failure" for finding in findings)


def as_json(findings: Sequence[CheckResult]) -> str:
    listed = [
        {
            "region": f.region,
            "check": f.check,
            "status": f.status,
            "message": f.message,
            "runbook": f.section.link,
        }
        for f in findings
    ]
    return json.dumps({"findings": listed, "counts": _counts(findings)}, indent=2)


def as_text(findings: Sequence[CheckResult]) -> str:
    total = ", ".join(f"{status}: {count}" for status, count in _counts(findings).items() if count)
    return "\n".join([*_lines(findings), total])


def _counts(findings: Sequence[CheckResult]) -> dict[Status, int]:
    counts = Counter(finding.status for finding in findings)
    return {status: counts[status] for status in STATUSES}


def _lines(findings: Sequence[CheckResult]) -> Iterator[str]:
    width = max((len(finding.check) for finding in findings), default=0)
    indent = " " * (width + 13)
    for region, own in groupby(findings, lambda finding: finding.region):
        yield region
        for section, related in groupby(own, lambda finding: finding.section):
            listed = list(related)
            for finding in listed:
                message = finding.message.replace("\n", f"\n{indent}")
                yield f"  {finding.status:<7}  {finding.check:<{width}}  {message}"
            if any(finding.status != "ok" for finding in listed):
                yield f"{indent}See {section.link}"
        yield ""

"""Formats a report as text, as JSON or as GitHub annotations."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from sovereign.fluxcheck.model import FIRST_PLACES, SEVERITIES, CheckFinding, Group, Report, Severity

_WORDS = ("rule", "severity", "message", "fix")
_PLACE = ("file", "line", "object")
_LEVELS = {"error": "error", "warning": "warning", "unknown": "notice"}
_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "%\r\n"}
_PROPERTY_ESCAPES = _ESCAPES | {ord(":"): "%3A", ord(","): "%2C"}


def summary(report: Report) -> str:
    def counted(number: int, noun: str) -> str:
        return f"{number} {noun}{'' if number == 1 else 's'}"

    causes = Counter(group.first.severity for group in report.groups)

    def found(severity: Severity) -> str:
        number, places = causes[severity], report.count(severity)
        words = f"{number} unknown" if severity == "unknown" else counted(number, severity)
        return words + (f" in {places} places" if places > number else "")

    return (
        f"{counted(report.kustomizations, 'Kustomization')}, {counted(report.objects, 'object')}: "
        + ", ".join(map(found, SEVERITIES))
        + (f", {report.silenced} silenced" if report.silenced else "")
    )


def as_text(report: Report, unknown: bool, each: bool = False) -> str:
    hint = " (--unknown lists them)" if report.count("unknown") and not unknown else ""
    return "\n".join([*map(str, _listed(report, unknown, each)), summary(report) + hint])


def as_json(report: Report) -> str:
    """Programs rely on `findings` and `counts` to cover every place, so the groups have their own key."""
    return json.dumps(
        {
            "findings": [_fields(finding, *_WORDS, *_PLACE, "regions") for finding in report.findings],
            "kustomizations": report.kustomizations,
            "objects": report.objects,
            "silenced": report.silenced,
            "counts": {severity: report.count(severity) for severity in SEVERITIES},
            "groups": [
                _fields(group.first, *_WORDS, "regions")
                | {
                    "count": len(group.findings),
                    "places": [_fields(finding, *_PLACE) for finding in group.findings[:FIRST_PLACES]],
                }
                for group in report.groups
            ],
        },
        indent=2,
    )


def as_annotations(report: Report, unknown: bool, checkout: Path, each: bool = False) -> str:
    """Format GitHub annotations. `checkout` is the repository's path from the workflow's workspace."""
    lines = []
    for group in _listed(report, unknown, each):
        finding = group.first
        place = {"file": checkout / finding.file, "line": finding.line} if finding.file else {}
        properties = ",".join(
            f"{key}={str(value).translate(_PROPERTY_ESCAPES)}"
            for key, value in (place | {"title": finding.rule}).items()
        )
        message = "\n".join([finding.statement, finding.fix, *group.repeats])
        lines.append(f"::{_LEVELS[finding.severity]} {properties}::{message.translate(_ESCAPES)}")
    return "\n".join([*lines, summary(report)])


def _listed(report: Report, unknown: bool, each: bool) -> list[Group]:
    groups = [Group((finding,)) for finding in report.findings] if each else report.groups
    return [group for group in groups if unknown or group.first.severity != "unknown"]


def _fields(finding: CheckFinding, *names: str) -> dict[str, Any]:
    return {name: getattr(finding, name) for name in names}

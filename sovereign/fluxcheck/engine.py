"""Builds the repository, applies the rules, and merges the findings that regions have in common."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from sovereign.errors import InputError
from sovereign.fluxcheck import cache, rules
from sovereign.fluxcheck.contents import Hit
from sovereign.fluxcheck.given import GivenVariables
from sovereign.fluxcheck.locate import Locator, Spot
from sovereign.fluxcheck.manifests import text
from sovereign.fluxcheck.model import (
    IGNORE_ANNOTATION,
    RULES,
    SEVERITIES,
    CheckFinding,
    ClusterInputs,
    Report,
)
from sovereign.fluxcheck.placeholders import shown
from sovereign.fluxcheck.tree import Tree
from sovereign.fluxcheck.walk import Walk

# Each flux process takes about 100 MB.
WORKERS = min(os.cpu_count() or 1, 8)


def check(
    clusters: Sequence[ClusterInputs],
    repo: Path,
    ignore: Iterable[str] = (),
    given: GivenVariables | None = None,
) -> Report:
    ignored = frozenset(ignore)
    if strangers := sorted(ignored - set(RULES)):
        raise InputError(f"Cannot ignore {', '.join(strangers)}: the rules are {', '.join(RULES)}.")
    tree = Tree.of(repo)
    pool = ThreadPoolExecutor(WORKERS)
    try:
        contents = Walk(tree, pool, given or GivenVariables()).contents(clusters)
    finally:
        pool.shutdown(cancel_futures=True)
        cache.trim()

    locator = Locator(tree)
    regions: dict[CheckFinding, dict[str, None]] = {}
    silenced = set()
    for cluster in contents:
        for hit in rules.hits(cluster):
            spot = locator.spot(hit)
            if hit.only_if_quoted and not spot.quoted:
                continue
            if hit.rule in ignored or _opts_out(hit):
                silenced.add(_finding(hit, spot))
            else:
                regions.setdefault(_finding(hit, spot), {})[cluster.inputs.name] = None
    findings = [replace(finding, regions=tuple(filter(None, names))) for finding, names in regions.items()]
    findings.sort(key=lambda each: (SEVERITIES.index(each.severity), each.file or "", each.line or 0))
    return Report(
        tuple(findings),
        kustomizations=len({str(unit.doc) for cluster in contents for unit in cluster.units if unit.built}),
        objects=max((sum(len(unit.docs) for unit in cluster.units) for cluster in contents), default=0),
        silenced=len(silenced),
    )


def _finding(hit: Hit, spot: Spot) -> CheckFinding:
    message, fix = shown(hit.message), shown(hit.fix)
    name = shown(str(hit.doc)) if hit.doc else None
    return CheckFinding(hit.rule, hit.severity, message, fix, spot.file, spot.line, name, cause=hit.cause)


def _opts_out(hit: Hit) -> bool:
    listed = text(hit.doc.annotations, IGNORE_ANNOTATION) if hit.doc else ""
    return hit.rule in listed.replace(",", " ").split()

"""Who has a kubeconfig from `sovereign kubeconfig --for`."""

from collections.abc import Iterator

from sovereign.commands.doctor.evidence import Evidence
from sovereign.commands.doctor.report import Verdict
from sovereign.live.kube.access import Grant
from sovereign.observed import queries


def holders(seen: Evidence) -> Iterator[Verdict]:
    for grant in filter(None, map(Grant.of, seen[queries.ACCOUNTS])):
        if grant.expires > seen.now:
            yield Verdict(
                "ok", f"{grant.name} has the role {grant.role} until {grant.expires:%Y-%m-%d %H:%M} UTC."
            )

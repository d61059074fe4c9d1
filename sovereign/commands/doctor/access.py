"""Who has a kubeconfig from `sovereign kubeconfig --for`."""

from collections.abc import Iterator

from sovereign.commands.doctor.report import Verdict
from sovereign.commands.doctor.seen import ACCOUNTS, Evidence
from sovereign.live.kube.access import Grant


def holders(seen: Evidence) -> Iterator[Verdict]:
    for grant in filter(None, map(Grant.of, seen[ACCOUNTS])):
        if grant.expires > seen.now:
            yield Verdict(
                "ok", f"{grant.name} has the role {grant.role} until {grant.expires:%Y-%m-%d %H:%M} UTC."
            )

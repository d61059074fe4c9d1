from datetime import timedelta

from sovereign.live.kube.access import EXPIRES, NAMESPACE, ROLE
from sovereign.observed import queries
from tests.commands.doctor import healthy
from tests.commands.doctor.healthy import judge


def account(name, hours):
    expires = healthy.NOW + timedelta(hours=hours)
    return healthy.item(f"{NAMESPACE}/{name}", annotations={ROLE: "edit", EXPIRES: expires.isoformat()})


def test_only_those_whose_kubeconfig_still_works_are_listed():
    seen = healthy.evidence(healthy.plan().regions[0])
    seen.cluster.answers[queries.ACCOUNTS] = [
        healthy.item(f"{NAMESPACE}/default"),
        account("gone", -1),
        account("ci", 1),
    ]
    until = f"{healthy.NOW + timedelta(hours=1):%Y-%m-%d %H:%M}"
    assert [(each.status, each.message) for each in judge(seen) if each.check == "access"] == [
        ("ok", f"ci has the role edit until {until} UTC.")
    ]

from sovereign.render.inputs import ClusterHistory
from tests.render.support import HA, render

CHART = "sovereign-kured"


def configuration(*regions, **settings):
    return render(*regions, **settings).values(CHART)["configuration"]


def test_kured_gets_the_window_and_a_deadline_for_its_drain():
    found = configuration(
        HA, reboots={"days": ["tue"], "from": "22:00", "to": "02:00"}, timeouts={"drain": 77}
    )
    assert [found[key] for key in ("rebootDays", "startTime", "endTime", "timeZone", "drainTimeout")] == [
        ["tue"],
        "22:00",
        "02:00",
        "UTC",
        "77s",
    ]
    assert not found.keys() & {"forceReboot", "lockTtl", "concurrency"}, (
        "budgets hold, and one node goes at a time"
    )


def test_only_a_lone_node_reboots_without_a_drain():
    elastic = {"location": "fsn1", "pools": {"burst": {"autoscale": {"max": 1}}}}
    assert ["drainPodSelector" in configuration(*regions) for regions in ([], [HA], [elastic])] == [
        True,
        False,
        False,
    ]


def test_there_is_no_kured_without_upgrades_or_beside_another():
    assert CHART not in render(securityUpgrades=False).all("HelmChart")
    assert CHART not in render(history=ClusterHistory(other_kured=True)).all("HelmChart")

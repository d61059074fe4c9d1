"""The window in which each region's nodes may reboot."""

from itertools import combinations

import pytest

from sovereign import plan
from tests.plan.support import load, places, refusal, regions, settings, write

FILE = """config:
  sovereign:fqdn: t.example.org
  sovereign:regions: [{location: fsn1}]
  sovereign:reboots:
"""


def minutes(window):
    start, end = (60 * int(time[:2]) + int(time[3:]) for time in (window.start, window.end))
    return {minute % 1440 for minute in range(start, end + 1440 * (end < start) + 1)}


def test_the_first_three_regions_never_reboot_at_the_same_time(tmp_path):
    listed = [{"location": name, "slot": slot} for name, slot in (("fsn1", 0), ("nbg1", 3), ("hel1", 6))]
    windows = [minutes(region.reboots) for region in load(tmp_path, regions=listed).regions]
    assert all(windows) and not any(one & other for one, other in combinations(windows, 2))


def test_a_region_takes_its_own_days_or_times_over_the_sovereigns(tmp_path):
    own = regions("fsn1", {"location": "hel1", "reboots": {"days": ["Sunday"]}})
    made = load(tmp_path, regions=own, reboots={"days": ["wed", "tue"], "from": "22:00", "to": "1:30"})
    assert [tuple(region.reboots) for region in made.regions] == [
        (("tue", "wed"), "22:00", "01:30"),
        (("sun",), "22:00", "01:30"),
    ]


@pytest.mark.parametrize("times", [("02:00", "05:00"), ("22:00", "23:30"), ("2:00", "12:00")])
def test_a_time_works_without_quotes(tmp_path, times):
    (tmp_path / "Pulumi.prod.yaml").write_text(f"{FILE}    from: {times[0]}\n    to: {times[1]}\n")
    assert plan.load(tmp_path / "Pulumi.prod.yaml").primary.reboots[1:] == tuple(t.zfill(5) for t in times)


@pytest.mark.parametrize(
    ("given", "place", "words"),
    [
        ({"from": 1320, "to": "23:00"}, "reboots.from", "unquoted 22:00"),
        ({"from": "2am", "to": "05:00"}, "reboots.from", "24-hour clock"),
        ({"from": "02:00", "to": "24:00"}, "reboots.to", "24-hour clock"),
        ({"from": "02:00"}, "reboots", "both from and to"),
        ({"from": "02:00", "to": "2:00"}, "reboots", "no node would ever reboot"),
        ({"days": ["tues"]}, "reboots.days[0]", "tue"),
    ],
)
def test_a_bad_window_is_refused_with_its_cause(tmp_path, given, place, words):
    error = refusal(write(tmp_path, settings(reboots=given)))
    assert places(error.problems) == [place] and words in str(error)


def test_without_security_upgrades_nothing_reboots(tmp_path):
    assert load(tmp_path, securityUpgrades=False).primary.reboots is None
    error = refusal(write(tmp_path, settings(securityUpgrades=False, reboots={"days": ["tue"]})))
    assert places(error.problems) == ["reboots"]

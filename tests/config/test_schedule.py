from itertools import islice

import pytest

from sovereign.config.schedule import runs_before
from tests.commands.doctor.healthy import NOW


# NOW is Wednesday 15 May, 13:00.
@pytest.mark.parametrize(
    ("schedule", "runs"),
    [
        ("0 */6 * * *", ["05-15 12:00", "05-15 06:00", "05-15 00:00", "05-14 18:00"]),
        ("0,45 12-13 ? * *", ["05-15 13:00", "05-15 12:45", "05-15 12:00", "05-14 13:45"]),
        ("5 2/8 * * *", ["05-15 10:05", "05-15 02:05", "05-14 18:05"]),
        ("30 1 * * MON-tue", ["05-14 01:30", "05-13 01:30", "05-07 01:30"]),
        ("0 0 1 jan,Apr *", ["04-01 00:00", "01-01 00:00"]),
        ("0 0 10 * 0", ["05-12 00:00", "05-10 00:00", "05-05 00:00"]),
        ("0 0 */10 * 0", ["05-12 00:00", "05-11 00:00", "05-05 00:00"]),
        ("0 0 * * 5/2", ["05-10 00:00", "05-03 00:00"]),
        ("@daily", ["05-15 00:00", "05-14 00:00"]),
    ],
)
def test_runs_are_listed_newest_first(schedule, runs):
    assert [f"{run:%m-%d %H:%M}" for run in islice(runs_before(schedule, NOW), len(runs))] == runs

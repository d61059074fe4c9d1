"""When a cron schedule fires in k3s. The servers' clocks are in UTC.

k3s reads schedules with robfig/cron, and cronsim follows Debian's cron. This module translates.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_AMOUNT = r"(\d{1,6}(?:\.\d+)?)(h|ms|m|s)"


def runs_before(schedule: str, now: datetime) -> Iterator[datetime]:
    """Yield the runs up to `now`, newest first. A time zone in front of the schedule is ignored.

    Raises ValueError for a schedule that k3s cannot read, and for some that never fire.
    """
    # Most stack files have no schedule, and need not wait for this import.
    from cronsim import CronSim, CronSimError

    schedule = re.sub(r"^(CRON_)?TZ=\S+ +", "", schedule)
    if re.fullmatch(rf"@every ({_AMOUNT})+", schedule):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_AMOUNT, schedule))
        return (now - timedelta(seconds=max(seconds, 1) * back) for back in count())
    fields = [
        re.sub(r"^,+|,+$|,(?=,)", "", f) for f in _NAMED.get(schedule, schedule).replace("?", "*").split()
    ]
    if len(fields) != 5:
        raise ValueError("it needs five fields")
    minute, hour, day, month, weekday = fields
    if re.search("[L#]", (day + weekday).upper()) or re.search(r"(^|[,-])0*7", weekday):
        raise ValueError("k3s knows no L and no #, and its Sunday is 0")
    # A step with no end stops at Saturday, where cronsim would go on to a second Sunday.
    weekday = re.sub(r"(^|,)(\w+)/", r"\1\2-6/", weekday)
    translated = f"{minute} {hour} {_days(day, '1-31')} {month} {_days(weekday, '0-6')}"
    try:
        return CronSim(translated, now.replace(microsecond=1), reverse=True)
    except CronSimError as error:
        raise ValueError(f"its {str(error).removeprefix('Bad ')} is not valid") from None


def _days(field: str, whole: str) -> str:
    """When both kinds of day are restricted, either is enough. For k3s, `*/2` restricts them too."""
    return "*" if {"*", "*/1"} & set(field.split(",")) else field.replace("*", whole)

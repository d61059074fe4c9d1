"""The window in which nodes may reboot."""

import re
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from sovereign.config.types import Model, folded

DayName = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[DayName, ...] = get_args(DayName)
_FULL_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _day(value: object) -> object:
    return dict(zip(_FULL_NAMES, DAYS, strict=True)).get(str(folded(value)), folded(value))


def _time(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        cause = f"is the number {value}, and not a time. Some YAML tools turn an unquoted 22:00 into 1320."
        raise ValueError(f'{cause}\nWrite it in quotes, as "22:00"')
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", value.strip())):
        fix = 'Write it in UTC on the 24-hour clock, from "00:00" to "23:59"'
        raise ValueError(f"{value[:40]!r} is not a time of day.\n{fix}")
    return f"{found[1]:0>2}:{found[2]}"


Time = Annotated[str, BeforeValidator(_time)]


class RebootsConfig(Model):
    days: Annotated[tuple[Annotated[DayName, BeforeValidator(_day)], ...], Field(min_length=1)] | None = None
    """The days, in UTC, as `mon` to `sun`. Default: every day."""
    start: Time | None = Field(default=None, alias="from")
    """The first time of day at which a reboot may begin, in UTC. Default: a different one for each region."""
    end: Time | None = Field(default=None, alias="to")
    """The last such time. It may be after midnight."""

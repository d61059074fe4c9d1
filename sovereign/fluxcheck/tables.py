"""Reads the tables of kinds, keys and patterns in tables.yaml."""

import re
from functools import cache
from typing import Any

from sovereign import data


@cache
def names(table: str) -> tuple[str, ...]:
    return tuple(data.table("fluxcheck/tables")["names"][table])


@cache
def pattern(table: str) -> re.Pattern[str]:
    return re.compile("|".join(data.table("fluxcheck/tables")["patterns"][table]))


@cache
def mapping(table: str) -> dict[str, Any]:
    return dict(data.table("fluxcheck/tables")["maps"][table])

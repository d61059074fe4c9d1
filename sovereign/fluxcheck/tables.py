"""Reads the tables of kinds, keys and patterns in tables.yaml."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml


@cache
def names(table: str) -> tuple[str, ...]:
    return tuple(_content()["names"][table])


@cache
def pattern(table: str) -> re.Pattern[str]:
    return re.compile("|".join(_content()["patterns"][table]))


@cache
def mapping(table: str) -> dict[str, Any]:
    return dict(_content()["maps"][table])


@cache
def _content() -> Any:
    return yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)

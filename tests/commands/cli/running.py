"""Runs the `sovereign` command inside the test's process."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

import pytest

from sovereign.commands.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def sovereign(*arguments):
    with (
        mock.patch.object(sys, "argv", ["sovereign", *map(str, arguments)]),
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Ran(ended.value.code, out.getvalue(), err.getvalue())

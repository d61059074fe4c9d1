"""Fails when a release of Pulumi's SDK changes the private API that `components.sdk` uses."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pulumi
import pulumi_random
import pytest

from sovereign.components import sdk
from tests.components.mocks import run


@pytest.mark.parametrize(("known", "value"), [(True, "random-word."), (False, None)])
def test_an_output_resolves_to_its_value_or_to_none(known, value):
    async def program():
        made = pulumi_random.RandomPassword("word", length=8)
        values = [await sdk.resolved(each) for each in (made.result, pulumi.Output.secret("hidden"))]
        return {"found": (sdk.name_of(made), *values)}

    assert list(run(program, known=known).outputs["found"]) == ["word", value, "hidden"]


def test_every_setting_is_listed_and_the_secret_ones_are_told_apart(monkeypatch):
    monkeypatch.setenv("PULUMI_CONFIG", json.dumps({"a:inherited": "1"}))
    found = {}

    def program():
        found.update({key: (value, sdk.is_secret_config(key)) for key, value in sdk.all_config().items()})

    run(program, config={"a:plain": "2", "a:hidden": "3"}, secret_keys=["a:hidden"])
    assert found == {"a:inherited": ("1", False), "a:plain": ("2", False), "a:hidden": ("3", True)}


def test_an_abort_shows_its_message_and_exits_with_the_code_for_that():
    program = "from sovereign.components import sdk; sdk.abort('the cause')"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr.strip()) == (sdk.REPORTED, "error: the cause")


def test_the_root_resource_is_still_public():
    assert "get_root_resource" in pulumi.runtime.__all__


def test_no_other_module_uses_the_private_api():
    home = Path(inspect.getfile(sdk))
    private = re.compile(r"\.(future|is_known)\(|(?<!self)\._name\b|runtime\.config|from pulumi\.runtime")
    others = (file for file in home.parent.rglob("*.py") if file != home)
    assert [file.name for file in others if private.search(file.read_text())] == []

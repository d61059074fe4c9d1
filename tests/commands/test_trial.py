"""How the trial ends. A script stands in for Pulumi, and Hetzner's answers are made up."""

import json
import os
import re
import signal
import subprocess
import tempfile

import pytest

from sovereign import tools
from sovereign.commands import trial
from sovereign.live import pulumi_cli
from sovereign.live.hetzner.client import HetznerClient
from tests.commands.cli.running import sovereign
from tests.live.hetzner.bodies import server

TOKEN = "the-token-of-the-test"
# `up` fails unless a test says otherwise. `-m` stands for `python -m sovereign`.
SCRIPT = """#!/bin/bash
echo "$1" >> {log}
case $1 in
  stack) echo '{{}}' > Pulumi.trial.yaml; {init};;
  up) {up}; exit 1;;
  destroy) {destroy};;
  -m) cat ../doctor.json; exit 1;;
esac
"""


@pytest.fixture
def left():
    """The servers that Hetzner lists."""
    return []


@pytest.fixture
def run(tmp_path, monkeypatch, left, ctrl_c):
    async def list_of(self, path, **query):
        return left if path == "/servers" else []

    def run(init=":", up=":", destroy=":"):
        log.touch()
        script.write_text(SCRIPT.format(log=log, init=init, up=up, destroy=destroy))
        script.chmod(0o700)
        return sovereign("trial", "--yes"), log.read_text().split()

    script, log = tmp_path / "pulumi", tmp_path / "log"
    monkeypatch.setenv("HCLOUD_TOKEN", TOKEN)
    monkeypatch.setattr(HetznerClient, "list_of", list_of)
    monkeypatch.setattr(tools, "preferred", lambda _: script)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(pulumi_cli, "POLL_SECONDS", 0.02)
    return run


def results(ran):
    found = dict(re.findall(r"^([A-Z][a-z ]+?)  +([a-z]+)", ran.out, re.MULTILINE))
    return found["Build"], found["Destroy"]


def test_nothing_runs_without_a_yes(run, monkeypatch):
    monkeypatch.setattr("typer.confirm", lambda _: False)
    monkeypatch.setattr(trial.Trial, "run", lambda _: 0)
    assert sovereign("trial").code == 1


def test_a_failure_is_followed_by_the_destroy_and_leaves_no_folder(run, tmp_path):
    ran, commands = run()
    assert (ran.code, results(ran), commands) == (1, ("failed", "ok"), ["stack", "up", "destroy"])
    assert not list(tmp_path.glob("sovereign-trial-*"))


def test_pulumi_gets_one_sigint_however_many_signals_come(run, tmp_path):
    signals = "for each in INT TERM HUP; do kill -$each $PPID; sleep 0.2; done"
    ran, commands = run(up=f"trap 'echo SIGINT >> {tmp_path}/log' INT; {signals}")
    assert (ran.code, results(ran)) == (130, ("interrupted", "ok"))
    assert commands == ["stack", "up", "SIGINT", "destroy"]


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_no_signal_stops_the_destroy(run, name):
    assert results(run(destroy=f"kill -{name} $PPID; sleep 0.2")[0]) == ("failed", "ok")


def test_a_ctrl_c_between_two_steps_still_destroys(run, monkeypatch):
    line = trial.Line
    monkeypatch.setattr(trial, "Line", lambda *fields: signal.raise_signal(signal.SIGINT) or line(*fields))
    assert run()[1][-1] == "destroy"


def test_a_command_that_will_not_stop_is_killed_and_its_lock_removed(run, monkeypatch):
    monkeypatch.setattr(pulumi_cli, "STOP_SECONDS", 0.1)
    up = "mkdir -p state/.pulumi/locks; trap '' INT; kill -INT $PPID; sleep 10; touch outlived"
    ran, _ = run(up=up, destroy="test ! -e state/.pulumi/locks -a ! -e outlived")
    assert results(ran) == ("interrupted", "ok")


def test_a_command_has_a_deadline(run, monkeypatch):
    monkeypatch.setattr(trial, "STEP_SECONDS", 1)
    ran, commands = run(up="sleep 10")
    assert "Waited 1 s for `pulumi up`" in ran.out and commands[-1] == "destroy"


def test_a_stack_that_was_never_made_is_not_said_to_be_billed(run):
    ran, commands = run(init="exit 1", destroy="exit 1")
    assert (results(ran), commands) == (("failed", "ok"), ["stack"])


def test_what_is_left_is_named_with_a_command_that_works(run, left, monkeypatch, tmp_path):
    left.append(server(1, "trial-cp1"))
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "of another stack")
    monkeypatch.setenv("PULUMI_BACKEND_URL", (tmp_path / "another").as_uri())
    own = '[[ -z $PULUMI_CONFIG_PASSPHRASE && $PULUMI_BACKEND_URL = "file://$PWD/state" ]]'
    ran, _ = run(destroy=f'{own} && test -s "$PULUMI_CONFIG_PASSPHRASE_FILE"')
    assert (ran.code, results(ran)[1]) == (1, "failed") and "still has trial-cp1" in ran.out
    again = ran.out.rpartition("To destroy them: ")[2].splitlines()[0]
    subprocess.run(["bash", "-c", again], check=True, timeout=10)


@pytest.mark.parametrize("in_a_file", [False, True])
def test_the_report_hides_the_token(run, tmp_path, monkeypatch, in_a_file):
    if in_a_file:
        (tmp_path / "token").write_text(f"{TOKEN}\n")
        monkeypatch.delenv("HCLOUD_TOKEN")
        monkeypatch.setenv("HCLOUD_TOKEN_FILE", os.path.relpath(tmp_path / "token"))
    assert "refused [secret]" in run(up='echo "refused $HCLOUD_TOKEN" >&2')[0].out


def test_a_folder_that_cannot_be_written_is_an_error_with_a_fix(run, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    ran, commands = run()
    assert (ran.code, "TMPDIR" in ran.err, commands) == (1, True, [])


def test_a_failure_that_doctor_finds_fails_the_trial(run, monkeypatch, tmp_path):
    finding = {"region": "fsn1", "check": "smoke-mesh", "status": "failure", "message": "No answer."}
    (tmp_path / "doctor.json").write_text(json.dumps({"findings": [finding], "counts": {"failure": 1}}))
    monkeypatch.setattr("sys.executable", str(tmp_path / "pulumi"))
    ran, commands = run(up="exit 0")
    assert (ran.code, "No answer." in ran.out, commands) == (1, True, ["stack", "up", "-m", "destroy"])

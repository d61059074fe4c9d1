"""One Ctrl-C reaches Pulumi exactly once, and the command waits until Pulumi has stopped."""

import os
import signal
import subprocess
import sys

import pytest

from sovereign.sandbox.client import wait_for
from tests.commands.cli.fake_pulumi import FakePulumi, P, deployment

pytestmark = pytest.mark.usefixtures("ctrl_c")

STATE = deployment({"w1": 1, "w2": 2}, "public")
COMMAND = ("-m", "sovereign")
# These enter below the command, which would first need a sandbox, a tfvars file or a killed update.
INSIDE = """
import pathlib, sys, types
from sovereign.commands import cli
from sovereign.commands.cli.app import app

@app.command()
def inside():
    {}

sys.argv[1:] = ["inside"]
cli.main()
"""
RECOVER = "from sovereign.live import pulumi_cli; pulumi_cli.overwrite('prod', {}, ['urn'])"
IMPORT = (
    "from sovereign.commands.importer import stack; "
    "stack._pulumi(types.SimpleNamespace(stack='prod', project='.'), 'config', 'set')"
)
DEMO = (
    "import os; from sovereign.sandbox import Sandbox, demo; os.makedirs('box/sessions'); "
    "box = Sandbox('box'); box.env = lambda: os.environ; demo._up(box, pathlib.Path(), demo.Console())"
)


@pytest.mark.parametrize(
    ("words", "slow", "resume"),
    [
        ((*COMMAND, "replace", "w1", "w2"), "up", f"sovereign replace {P}-w2\n"),
        ((*COMMAND, "recover"), "import", ""),
        ((*COMMAND, "doctor"), "export", ""),
        (("-c", INSIDE.format(RECOVER)), "refresh", "--skip-preview --target=urn --stack prod\n"),
        (("-c", INSIDE.format(IMPORT)), "config", ""),
        (("-c", INSIDE.format(DEMO)), "up", ""),
    ],
    ids=["replace", "recover", "doctor", "refresh", "import", "demo"],
)
def test_pulumi_gets_one_signal_and_the_time_to_stop(tmp_path, monkeypatch, words, slow, resume):
    pulumi = FakePulumi(tmp_path, monkeypatch)
    # The update ends well, and still no other may follow.
    pulumi.play(STATE, (0, deployment({"w1": 3, "w2": 2}, "public")), slow=slow)
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *words], start_new_session=True, **options) as process:
        wait_for("Pulumi to start", lambda: (pulumi.home / "started").exists() or process.poll() is not None)
        os.killpg(process.pid, signal.SIGINT)
        _, err = process.communicate(timeout=60)
    assert (process.returncode, (pulumi.home / "signals").read_text()) == (130, "1"), err
    assert err.endswith(resume) and "Traceback" not in err
    assert len(pulumi.calls("up")) <= 1

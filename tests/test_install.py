"""The package works when it is installed outside the checkout."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sovereign.sandbox.client import wait_for
from tests.support import ROOT

pytestmark = pytest.mark.full

PIP = ("-m", "pip", "--disable-pip-version-check", "--quiet")


def install(folder, requirement):
    """Into a new environment that borrows this one's dependencies, so that nothing is downloaded."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    (site,) = folder.glob("venv/lib/python*/site-packages")
    # A path in a .pth file is added without its own .pth files, so the checkout stays out of reach.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "venv/bin/python"
    flags = ("--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed")
    subprocess.run([python, *PIP, "install", *flags, requirement], check=True, cwd=folder)
    where = subprocess.check_output([python, "-c", "import sovereign; print(sovereign.__file__)"], cwd=folder)
    assert where.decode().startswith(str(site))
    return folder / "venv/bin/sovereign"


def start_demo(command, folder):
    (folder / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(folder / "tmp")}
    return subprocess.Popen([command, "demo"], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def processes_in(folder):
    """Those that inherited the demo's TMPDIR."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"TMPDIR={folder}/tmp".encode() in environment.read_bytes():
                found.append(environment.parent.name)
        except OSError:
            continue
    return found


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(tmp_path, source):
    if source == "wheel":
        build = ("wheel", "--no-deps", "--no-build-isolation", "--no-index", "--wheel-dir", tmp_path, ROOT)
        subprocess.run([sys.executable, *PIP, *build], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a Git checkout")
    with start_demo(install(tmp_path, requirement), tmp_path) as demo:
        output, _ = demo.communicate(timeout=600)
    assert demo.returncode == 0, output
    rows = [re.findall(r"[\w-]+", line) for line in output.splitlines() if line.startswith(("│", "|"))]
    assert rows[-3:] == [
        ["fsn1", "5", "omantel-fsn", "1", "local-path"],
        ["hel1", "2", "omantel-hel", "2", "local-path"],
        ["nbg1", "1", "omantel-nbg", "3", "local-path"],
    ]
    assert "Simulated:" in output
    assert processes_in(tmp_path) == [] and list(tmp_path.glob("tmp/sovereign-demo-*")) == []


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_leaves_no_process_behind(tmp_path):
    with start_demo(Path(sys.executable).with_name("sovereign"), tmp_path) as demo:
        wait_for("a cluster", lambda: list(tmp_path.glob("tmp/sovereign-demo-*/sandbox/clusters/*")))
        assert len(processes_in(tmp_path)) > 3
        demo.send_signal(signal.SIGINT)
        demo.communicate(timeout=120)
    assert demo.returncode == 130
    assert processes_in(tmp_path) == []

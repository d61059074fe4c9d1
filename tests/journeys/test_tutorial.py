"""The tutorial's commands, typed into a shell one after the other."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sovereign.sandbox import Sandbox
from tests.support import ROOT, blocks

pytestmark = pytest.mark.full


def test_the_tutorial_works_in_the_sandbox(tmp_path):
    # The first block installs this package, which needs a package index.
    typed = [each for each in blocks(ROOT / "docs/tutorial.md", "sh")[1:] if "# On Hetzner only." not in each]
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "SHELLOPTS": "errexit:xtrace",
        "PULUMI_SKIP_CONFIRMATIONS": "true",
    }
    env |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    sandbox = Sandbox(tmp_path / "shop/.sandbox", owned=False)
    try:
        # As in a terminal, the sandbox's shell reads the lines that follow it, up to `exit`.
        shell = subprocess.run(
            ["bash"],
            input="".join(typed),
            cwd=tmp_path,
            env=env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=900,
            check=False,
        )
    finally:
        sandbox.stop()
    assert shell.returncode == 0, shell.stdout[-6000:]

    def printed(start):
        return [each for each in shell.stdout.split("\n+ ") if each.startswith(start)]

    assert "shop-cp1" in printed("kubectl get nodes")[0]
    assert "website" in printed("kubectl get kustomizations")[0]
    assert "\nWelcome" in printed("kubectl get kustomization website")[0]
    assert "shop-nbg1-cp1" in shell.stdout.rpartition("get nodes")[2]
    assert "*.nbg1.shop.example.org" in printed("pulumi stack output")[1]
    left = re.findall(r"^(\w+) +(\S+)", printed("sovereign sandbox list")[0], re.MULTILINE)[2:]
    assert left == [
        ("Zone", "example.org"),
        *(("ZoneRrset", f"example.org/@/{kind}") for kind in ("SOA", "NS")),
    ]

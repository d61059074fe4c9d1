import configparser
import os
import shutil
import subprocess

import pytest

from sovereign import tools
from sovereign.render.inputs import ClusterHistory
from sovereign.render.text import to_yaml
from tests.boot.machine import PRIVATE
from tests.render.support import HA, SNAPSHOTS, load, render


@pytest.mark.parametrize("server", ["cp1", "w1", "gateway"])
def test_the_rendered_scripts_pass_shellcheck(boot, gateway, server):
    folder = (gateway if server == "gateway" else boot(server, PRIVATE)).root / "etc/sovereign"
    command = [tools.pinned("shellcheck"), "--external-sources", *sorted(folder.glob("*.sh"))]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.skipif(not shutil.which("cloud-init"), reason="needs cloud-init")
@pytest.mark.parametrize(("server", "restoring"), [("cp1", False), ("cp1", True), ("w1", False)])
def test_the_cloud_config_passes_cloud_inits_schema(tmp_path, server, restoring):
    rendered = render(
        HA | {"restore": {"snapshot": "one"}},
        history=ClusterHistory(founded=restoring, restoring=restoring, first_storage="local-path"),
        storage="longhorn",
        nodeFiles=[{"path": "/opt/note", "content": "é {{ x }}\n"}],
        **SNAPSHOTS,
    )
    (tmp_path / "user-data").write_text(rendered.text(server))
    check_schema(tmp_path / "user-data")


@pytest.mark.skipif(not shutil.which("cloud-init"), reason="needs cloud-init")
def test_a_gateway_and_a_private_worker_pass_cloud_inits_schema(boot, gateway, tmp_path):
    for server in (gateway, boot("w1", PRIVATE)):
        (tmp_path / "user-data").write_text(f"#cloud-config\n{to_yaml(server.config)}")
        check_schema(tmp_path / "user-data")


def check_schema(path):
    command = [shutil.which("cloud-init"), "schema", "-c", path]
    result = subprocess.run(command, env={"PATH": os.defpath}, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("server", "scripts"),
    [("cp1", ["node", "packages", "cluster"]), ("cp2", ["node", "packages"]), ("w1", ["node", "packages"])],
)
def test_each_script_is_started_by_a_unit_that_retries_it(server, scripts):
    rendered = render(HA)
    files = rendered.files(server)
    assert [call[-1] for call in load(rendered.text(server))["runcmd"][1:]] == [
        f"sovereign-{s}" for s in ("metadata", *scripts)
    ]
    for script in scripts:
        unit = configparser.ConfigParser()
        unit.read_string(files[f"/etc/systemd/system/sovereign-{script}.service"])
        assert unit["Service"]["ExecStart"].split()[-1] in files
        assert (unit["Service"]["Restart"], unit["Unit"]["StartLimitIntervalSec"]) == ("on-failure", "0")

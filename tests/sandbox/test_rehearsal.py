"""The commands with which an operator looks into a sandbox and breaks things."""

import json
import shutil

import pytest

from sovereign.errors import InputError, SovereignError
from sovereign.sandbox import Sandbox
from sovereign.sandbox.client import find_plugins
from sovereign.sandbox.state import Faults
from tests.sandbox.support import command


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox"), boot=False) as sandbox:
        yield sandbox


def test_a_server_is_listed_switched_and_deleted(sandbox):
    def servers():
        listed = json.loads(command(sandbox.dir, "list", "--json"))
        return {each["name"]: each["status"] for each in listed if each["kind"] == "Server"}

    sandbox.add_foreign("Server", name="a", serverType="cx23", image="ubuntu-24.04")
    command(sandbox.dir, "server", "off", "a")
    assert servers() == {"a": "off"}
    command(sandbox.dir, "server", "on", "a")
    assert ["Server", "a", "running"] in [line.split() for line in command(sandbox.dir, "list").splitlines()]
    command(sandbox.dir, "server", "delete", "a")
    assert servers() == {}
    assert "has no Server named a" in command(sandbox.dir, "server", "off", "a", status=1)


def test_a_zone_is_made_once_and_listed_with_its_record_sets(sandbox):
    for _ in range(2):
        command(sandbox.dir, "zone", "example.org")
    listed = json.loads(command(sandbox.dir, "list", "--json"))
    names = [each["name"] for each in listed if each["kind"].startswith("Zone")]
    assert names == ["example.org", "example.org/@/SOA", "example.org/@/NS"]
    assert "such as example.org" in command(sandbox.dir, "zone", "shop.example.org", status=1)
    sandbox.delete("example.org", "Zone")


def test_faults_are_set_and_cleared(sandbox):
    for words in ("sold-out cx23@fsn1 cax*", "revoked-tokens", "fail-upgrades", "clock-hours -24"):
        command(sandbox.dir, "fault", *words.split())
    command(sandbox.dir, "fault", "throttled-requests", "3")
    assert sandbox.faults().throttled_requests == 3
    command(sandbox.dir, "fault", "clear", "fail-upgrades", "throttled-requests")
    wanted = Faults(sold_out=["cx23@fsn1", "cax*"], revoked_tokens=["*"], clock_hours=-24, boot=False)
    assert sandbox.faults() == wanted
    assert command(sandbox.dir, "fault", "clear").strip() == "No fault is set."
    assert sandbox.faults() == Faults(boot=False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sould-out", "Use one of: sold-out"),
        ("create-seconds soon", "one number"),
        ("maintenance-requests 1.5", "one whole number"),
        ("fail-upgrades no", "no value"),
        ("action-seconds -5", "cannot be negative"),
        ("sold-out cx23 --dri elsewhere", "no option --dri"),
    ],
)
def test_a_bad_fault_is_refused(sandbox, words, message):
    assert message in command(sandbox.dir, "fault", *words.split(), status=2)


def test_a_mistyped_folder_does_not_become_a_sandbox(tmp_path):
    assert "is not a sandbox" in command(tmp_path / "typo", "list", status=2)
    assert list(tmp_path.iterdir()) == []


def test_the_newest_plugin_is_taken_and_never_a_sandboxs_own(tmp_path, sandbox):
    for version in ("1.9.0", "1.10.0"):
        (tmp_path / f"resource-hcloud-v{version}").mkdir()
        (tmp_path / f"resource-hcloud-v{version}/pulumi-resource-hcloud").touch(0o755)
    assert find_plugins(tmp_path) == {"hcloud": tmp_path / "resource-hcloud-v1.10.0/pulumi-resource-hcloud"}
    with pytest.raises(InputError, match="holds no plugin"):
        find_plugins(sandbox.dir)


def test_a_copy_of_a_sandboxs_plugin_folder_holds_no_plugin(tmp_path, sandbox):
    shutil.copytree(sandbox.dir / "pulumi/plugins", tmp_path / "copy")
    with pytest.raises(InputError, match="holds no plugin"):
        find_plugins(tmp_path)


def test_a_switch_does_not_wait_for_a_slow_action_and_reports_a_failed_one(sandbox):
    sandbox.add_foreign("Server", name="b", serverType="cx23", image="ubuntu-24.04")
    with sandbox.inject(action_seconds=600):
        sandbox.power_off("b")
    with sandbox.inject(fail_actions=["*"]):
        for change in (sandbox.power_on, sandbox.delete):
            with pytest.raises(SovereignError, match="clear fail-actions"):
                change("b")
    assert [each["outputs"]["status"] for each in sandbox.resources("Server")] == ["off"]
    sandbox.delete("b")


def test_a_command_inside_a_sandbox_finds_its_folder(sandbox, tmp_path):
    assert "sold-out" in sandbox.run("sovereign", "sandbox", "fault", cwd=tmp_path, check=True).stdout

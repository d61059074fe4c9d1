import json
import os
import subprocess
import sys

import pytest
import yaml

from sovereign import plan, tools
from sovereign.commands.importer import stack
from sovereign.errors import InputError, SovereignError
from sovereign.live import pulumi_cli
from tests.commands.importer.samples import BASE, EVERYTHING, convert, opened

PROJECT = "name: test\nruntime: python\nstackConfigDir: stacks\n"
# Notes its arguments, and behaves as Pulumi does until it meets the secret that $FAIL_ON names.
PULUMI = """#!/bin/sh
echo "$*" >>calls
case "$1 $2" in
"stack select") test -e made ;;
"stack init") touch made; echo "encryptionsalt: salt" >stacks/Pulumi.prod.yaml ;;
*)
  cat >/dev/null
  [ "$6" != "$FAIL_ON" ] || { echo "error: no luck" >&2; exit 1; }
  grep -q ^config: "$5" || echo config: >>"$5"
  echo "  $6: {secure: sealed}" >>"$5" ;;
esac
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    (tmp_path / "stacks").mkdir()
    return tmp_path


@pytest.fixture
def fake_pulumi(project, monkeypatch):
    (project / "pulumi").write_text(PULUMI)
    (project / "pulumi").chmod(0o700)
    monkeypatch.setenv("PATH", f"{project}{os.pathsep}{os.environ['PATH']}")


def test_pulumi_reads_back_what_was_imported_and_no_secret_is_in_clear(project):
    values = BASE | {
        "gitops_branch": "1e3",
        "deployment_id": "0089",
        "org_name": "no",
        "hcloud_token": "hush ${x} é\r\n",
    }
    (project / "t.json").write_text(json.dumps(values))
    (project / "state").mkdir()
    pulumi = tools.pinned("pulumi")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")} | {
        "PATH": f"{pulumi.parent}{os.pathsep}{os.defpath}",
        "PULUMI_HOME": str(project / "home"),
        "PULUMI_BACKEND_URL": f"file://{project / 'state'}",
        "PULUMI_CONFIG_PASSPHRASE": "test",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }

    def run(*command):
        return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, timeout=120)

    command = (sys.executable, "-m", "sovereign", "import", "tfvars", "t.json", "--stack", "prod")
    done = run(*command)
    assert done.returncode == 0, done.stderr
    assert "Created the stack prod" in done.stdout
    assert "hush" not in done.stdout + done.stderr
    assert [f.name for f in project.rglob("*") if f.is_file() and b"hush" in f.read_bytes()] == ["t.json"]

    shown = json.loads(run(pulumi, "config", "--json", "--show-secrets", "--stack", "prod").stdout)
    read = {name: item.get("objectValue", item["value"]) for name, item in shown.items()}
    expected = {f"sovereign:{name}": value for name, value in opened(convert(values).settings).items()}
    assert read == expected | {"hcloud:token": values["hcloud_token"]}
    file = project / "stacks/Pulumi.prod.yaml"
    assert plan.load(file).config.gitops.branch == "1e3"

    before = file.read_bytes()
    assert (run(*command).returncode, file.read_bytes()) == (2, before)


def test_no_secret_is_on_a_command_line(project, fake_pulumi):
    assert stack.write(stack.locate("prod", project), convert(EVERYTHING))
    calls = (project / "calls").read_text()
    assert calls.count("config set --secret") == 10
    assert "hush" not in calls


def test_a_failure_halfway_leaves_nothing_in_the_way_of_a_retry(project, fake_pulumi, monkeypatch):
    monkeypatch.setenv("FAIL_ON", "import:secret2")
    with pytest.raises(SovereignError, match="no luck"):
        stack.write(stack.locate("prod", project), convert(BASE))
    assert list((project / "stacks").iterdir()) == []
    monkeypatch.delenv("FAIL_ON")
    assert not stack.write(stack.locate("prod", project), convert(BASE))
    assert plan.load(project / "stacks/Pulumi.prod.yaml").config.fqdn == "test.example.com"


def test_a_command_that_hangs_ends_the_import(project, fake_pulumi, monkeypatch):
    (project / "pulumi").write_text("#!/bin/sh\nexec sleep 10\n")
    monkeypatch.setattr(pulumi_cli, "COMMAND_SECONDS", 0.1)
    with pytest.raises(SovereignError, match=r"for `pulumi stack select`\. No stack file was written"):
        stack.write(stack.locate("prod", project), convert(BASE))


def test_a_new_stack_keeps_the_secrets_provider_that_it_was_given(project, fake_pulumi):
    (project / "made").touch()
    (file := project / "stacks/Pulumi.prod.yaml").write_text("secretsprovider: awskms://k\nencryptedkey: e\n")
    stack.write(stack.locate("acme/prod", project / "stacks"), convert(BASE))
    content = yaml.safe_load(file.read_text())
    assert (content["secretsprovider"], content["encryptedkey"]) == ("awskms://k", "e")
    assert content["config"]["hcloud:token"] == {"secure": "sealed"}


@pytest.mark.parametrize("content", ["encryptionsalt: s\nconfig: {a:b: c}\n", "# mine\n", "{"])
def test_a_stack_file_is_never_overwritten(project, content):
    (project / "stacks/Pulumi.prod.yaml").write_text(content)
    with pytest.raises(InputError, match="never overwritten"):
        stack.locate("prod", project)


def test_a_stack_file_that_appears_meanwhile_is_not_overwritten(project, fake_pulumi):
    (project / "made").touch()
    target = stack.locate("prod", project)
    target.file.write_text("config:\n  a:b: c\n")
    with pytest.raises(InputError, match="never overwritten"):
        stack.write(target, convert(BASE))
    assert target.file.read_text() == "config:\n  a:b: c\n"


@pytest.mark.parametrize("name", ["", "../prod", "--help", "a b"])
def test_a_stack_name_is_checked(project, name):
    with pytest.raises(InputError, match="is not a stack name"):
        stack.locate(name, project)


def test_a_stack_file_gets_the_ending_of_its_project_file(project):
    (project / "Pulumi.yaml").rename(project / "Pulumi.yml")
    assert stack.locate("prod", project).file == project / "stacks/Pulumi.prod.yml"


def test_it_needs_a_project(tmp_path):
    with pytest.raises(InputError, match="sovereign init"):
        stack.locate("prod", tmp_path)

"""The engine hands over nested secrets decrypted and unmarked, and numbers already altered."""

import json
from types import SimpleNamespace

import pytest

from sovereign.components import program, sdk, settings
from sovereign.components.run import reviews
from sovereign.config import Secret
from sovereign.config.tree import leaves
from sovereign.errors import SovereignError
from sovereign.live import pulumi_cli
from tests.components.mocks import TOKEN, is_secret, run

FILE = """\
config:
  sovereign:fqdn: t.example.org
  sovereign:regions: [{{location: fsn1}}]
  sovereign:gitops:
    url: https://git.example.org/fleet
    substitute: {{TEAM: core, CODE: {code}}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.yaml").write_text("name: fleet\nruntime: python\nstackConfigDir: stacks\n")
    (tmp_path / "stacks").mkdir()
    return tmp_path / "stacks/Pulumi.prod.yaml"


def engine(code, *, secret):
    gitops = {"url": "https://git.example.org/fleet", "substitute": {"TEAM": "core", "CODE": code}}
    given = {"fqdn": "t.example.org", "regions": '[{"location": "fsn1"}]', "gitops": json.dumps(gitops)}
    config = {f"sovereign:{key}": value for key, value in given.items()} | {"hcloud:token": TOKEN}
    return {"config": config, "secret_keys": ["sovereign:gitops"] * secret}


def secrets(**options):
    found = []
    run(lambda: found.append(settings.read()), **options)
    return {path[-1]: leaf.open() for path, leaf in leaves(found[0].data) if isinstance(leaf, Secret)}


def test_the_file_says_which_nested_value_is_secret(project):
    project.write_text(FILE.format(code="{secure: 'v1:abc'}"))
    assert secrets(**engine("hunter2", secret=True)) == {"CODE": "hunter2"}


@pytest.mark.parametrize("text", [None, "config: {}", FILE.format(code="other")])
def test_when_no_file_says_so_every_variable_under_a_secret_key_is_secret(project, text):
    if text:
        project.write_text(text)
    assert secrets(**engine("hunter2", secret=True)) == {"TEAM": "core", "CODE": "hunter2"}
    assert secrets(**engine("hunter2", secret=False)) == {}


def test_a_secret_variable_travels_in_a_secret_alone(project):
    project.write_text(FILE.format(code="{secure: 'v1:abc'}"))
    preview = run(program.main, **engine("hunter2", secret=True))
    variables = preview.one("Kustomization")["spec"]["postBuild"]["substitute"]
    assert variables["TEAM"] == "core" and "CODE" not in variables
    (secret,) = (each for name, each in preview.all("Secret").items() if "/flux-system/" in name)
    assert is_secret(secret.wire["data"]) and list(secret["data"]) == ["CODE"]
    assert "hunter2" not in "".join(preview.one("Server").files.values())


@pytest.mark.parametrize(("written", "arrives"), [("0123", 83), ("1.10", 1.1)])
def test_a_value_that_yaml_altered_is_refused_under_the_engine_too(project, written, arrives):
    project.write_text(FILE.format(code=written))
    preview = run(program.main, **engine(arrives, secret=False))
    assert preview.error.startswith("stacks/Pulumi.prod.yaml: sovereign:gitops.substitute.CODE: ")
    assert "quote it" in preview.error
    assert preview.resources == []


@pytest.mark.parametrize(
    ("key", "value", "refused"),
    [
        ("flux", {"values": {"password": "hunter2"}}, True),
        ("gitops", {"url": "https://git.example.org/hunter2"}, True),
        ("gitops", {"url": "https://git.example.org/fleet", "token": "hunter2"}, False),
    ],
)
def test_a_secret_from_elsewhere_is_refused_where_no_setting_could_hide_it(key, value, refused):
    config = engine("", secret=False)["config"] | {f"sovereign:{key}": json.dumps(value)}
    preview = run(program.main, config=config, secret_keys=[f"sovereign:{key}"])
    assert bool(preview.resources) != refused
    assert not refused or preview.error.startswith(f"sovereign:{key}: holds a secret")


def test_the_stock_program_has_no_provider_for_a_users_resources(project):
    project.write_text(FILE.format(code="one"))
    preview = run(program.main, **engine("one", secret=False))
    assert list(preview.all("kubernetes")) == ["catalyst-t-example-org"]


def test_a_state_that_cannot_be_read_draws_a_warning_that_names_the_skipped_checks(project, monkeypatch):
    def refuse(_):
        raise SovereignError("the backend is down")

    project.write_text(FILE.format(code="one"))
    monkeypatch.setattr(pulumi_cli, "export", refuse)
    monkeypatch.setattr(reviews, "sdk", SimpleNamespace(**vars(sdk) | {"installed_mocks": lambda: None}))
    preview = run(program.main, **engine("one", secret=False))
    [warning] = [text for text in preview.warnings if "the backend is down" in text]
    assert preview.error is None and "wrong project" in warning and "killed update" in warning

import importlib.metadata
import json
import runpy
import zipfile

import jsonschema
import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from wheel.wheelfile import WheelFile

from sovereign import pins, plan
from tests.commands.cli.running import sovereign
from tests.support import ROOT


def test_the_starter_is_sound_and_names_todays_pins(tmp_path):
    assert sovereign("init", tmp_path, "--repo", "https://git.example.org/fleet").code == 0
    file = tmp_path / "stacks/Pulumi.prod.yaml"
    assert plan.load(file).warnings == ()
    config = yaml.safe_load(file.read_text())["config"]
    assert config["sovereign:k3sVersion"] == pins.K3S
    assert [config[f"sovereign:{chart}"]["version"] for chart in ("cilium", "flux")] == [
        pins.CILIUM,
        pins.FLUX_CHART,
    ]
    schema = (file.parent / file.read_text().splitlines()[0].partition("$schema=")[2]).read_text()
    jsonschema.validate({"config": config}, json.loads(schema))
    assert schema == sovereign("schema").out


def test_without_a_repository_there_is_no_flux(tmp_path):
    assert sovereign("init", tmp_path).code == 0
    made = plan.load(tmp_path / "stacks/Pulumi.prod.yaml")
    assert (made.config.gitops, made.warnings) == (None, ())


def test_a_website_needs_a_repository(tmp_path):
    result = sovereign("init", tmp_path, "--website")
    assert result.code and "--repo" in result.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("folder", "name"), [("new/My fleet", "My-fleet"), ("1.10", "1.10"), ("ż", "sovereign")]
)
def test_the_project_names_nothing_of_this_machine(tmp_path, folder, name):
    sovereign("init", tmp_path / folder)
    assert yaml.safe_load((tmp_path / folder / "Pulumi.yaml").read_text()) == {
        "name": name,
        "runtime": {"name": "python"},
        "stackConfigDir": "stacks",
    }
    wheel, _ = (tmp_path / folder / "requirements.txt").read_text().splitlines()
    with zipfile.ZipFile(tmp_path / folder / wheel) as packed:
        stacks = [name for name in packed.namelist() if "/_data/stacks/" in name]
        assert "sovereign/_data/templates/node.sh" in packed.namelist() and len(stacks) == 1


def test_the_vendored_wheel_holds_what_a_built_wheel_holds(tmp_path):
    sovereign("init", tmp_path)
    (vendored,) = tmp_path.glob("vendor/*.whl")
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    # Reading a file checks it against the wheel's RECORD.
    with WheelFile(vendored) as ours, WheelFile(built) as theirs:
        packed, wanted = (
            {name: wheel.read(name) for name in wheel.namelist() if name.startswith("sovereign/")}
            for wheel in (ours, theirs)
        )
    assert packed.keys() == wanted.keys() and packed == wanted
    assert "sovereign/fluxcheck/kubernetes_schemas.json.gz" in packed


def test_a_copy_from_a_git_host_is_required_by_its_commit(tmp_path, monkeypatch):
    origin = {"url": "https://git.example.org/sovereign", "vcs_info": {"commit_id": "c0ffee"}}
    monkeypatch.setattr(importlib.metadata.PathDistribution, "read_text", lambda *_: json.dumps(origin))
    sovereign("init", tmp_path)
    assert (tmp_path / "requirements.txt").read_text().startswith(f"sovereign @ git+{origin['url']}@c0ffee\n")
    assert not (tmp_path / "vendor").exists()


def test_the_options_reach_the_stack_file_as_text(tmp_path):
    repo = "https://git.example.org/a'b\"#{c}"
    options = ("--domain", "Shop.Example.org", "--location", "ASH", "--repo", repo, "--zone", "example.org")
    assert sovereign("init", tmp_path, *options, "--website").code == 0
    made = plan.load(tmp_path / "stacks/Pulumi.prod.yaml")
    assert (made.config.fqdn, made.config.gitops.url, made.config.dns.zone) == (
        "shop.example.org",
        repo,
        "example.org",
    )
    assert (made.primary.location, made.warnings) == ("ash", ())
    assert (tmp_path / made.config.gitops.path / "kustomization.yaml").exists()


@pytest.mark.parametrize("option", ["--domain", "--location", "--repo", "--zone"])
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, option):
    ran = sovereign("init", tmp_path, option, "no good")
    assert (ran.code, option in ran.err, list(tmp_path.iterdir())) == (2, True, [])


def test_the_example_test_passes_and_fails_when_it_should(tmp_path):
    sovereign("init", tmp_path)
    example = runpy.run_path(str(tmp_path / "test_stack.py"))["test_ssh_is_not_open_to_everyone"]
    example()
    with (tmp_path / "stacks/Pulumi.prod.yaml").open("a") as file:
        file.write("  sovereign:sshAllowedCidrs: [0.0.0.0/0]\n")
    with pytest.raises(AssertionError):
        example()


def test_nothing_is_written_when_a_file_is_in_the_way(tmp_path):
    (mine := tmp_path / "__main__.py").write_text("mine")
    assert [sovereign("init", path).code for path in (tmp_path, mine)] == [2, 2]
    assert list(tmp_path.iterdir()) == [mine]
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("before", [None, "mine"])
def test_git_is_told_to_leave_out_kubeconfigs(tmp_path, before):
    file = tmp_path / ".gitignore"
    if before:
        file.write_text(before)
    assert sovereign("init", tmp_path).code == 0
    assert file.read_text().splitlines()[: 1 + bool(before)] == [*filter(None, [before]), "*.kubeconfig"]


def test_the_version_is_the_packages():
    assert sovereign("--version") == (0, f"sovereign {importlib.metadata.version('sovereign')}\n", "")


@pytest.mark.parametrize(
    ("folder", "prefix"),
    [
        ("_My  Shop.v2", "my-shop-v2"),
        ("no", "no"),
        ("010", "010"),
        ("ż", "sovereign"),
        ("a" * 19 + "-b" * 40, "a" * 19),
    ],
)
def test_the_name_prefix_is_the_folders_name_made_short_and_valid(tmp_path, folder, prefix):
    sovereign("init", tmp_path / folder)
    assert plan.load(tmp_path / folder / "stacks/Pulumi.prod.yaml").prefix == prefix


def test_a_python_project_keeps_its_own_requirements_and_is_told_what_to_add(tmp_path):
    own = [tmp_path / "requirements.txt", tmp_path / "test_stack.py"]
    for file in own:
        file.write_text("mine")
    ran = sovereign("init", tmp_path)
    assert (ran.code, [file.read_text() for file in own]) == (0, ["mine", "mine"])
    assert (tmp_path / ran.out.partition("this line: ")[2].splitlines()[0]).is_file()


def test_a_copy_from_a_local_git_folder_goes_along_as_a_wheel(tmp_path, monkeypatch):
    origin = {"url": tmp_path.as_uri(), "vcs_info": {"commit_id": "c0ffee"}}
    monkeypatch.setattr(importlib.metadata.PathDistribution, "read_text", lambda *_: json.dumps(origin))
    sovereign("init", tmp_path)
    assert (tmp_path / "requirements.txt").read_text().startswith("./vendor/")

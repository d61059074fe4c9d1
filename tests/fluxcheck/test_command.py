import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from sovereign.commands.cli.app import app
from sovereign.errors import InputError
from tests.fluxcheck.repos import check, config_map, ingress, kinds, namespace, stack_file, write


def run(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def test_json_has_every_part_of_a_finding_and_an_error_exits_1(tmp_path):
    file = stack_file(tmp_path)
    done = run(
        file,
        "--repo",
        write(tmp_path / "repo", [ingress(), namespace()]),
        "--json",
        "--ignore",
        "unused-variable",
    )
    report = json.loads(done.stdout)
    assert (done.exit_code, report["counts"]) == (1, {"error": 1, "warning": 0, "unknown": 0})
    assert report["findings"] == [
        {
            "rule": "broken-backend",
            "severity": "error",
            "message": "there is no Service/app/web",
            "fix": "Correct the name, or add the Service.",
            "file": "kit/all.yaml",
            "line": 14,
            "object": "Ingress/app/web",
            "regions": ["fsn1"],
        }
    ]


def test_annotations_are_one_line_each_with_paths_from_the_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    repo = write(tmp_path / "fleet", {"kit/a,b.yaml": [ingress(), namespace()]})
    annotation, _summary = run("--repo", repo, "--path", "kit", "--github").stdout.splitlines()
    assert annotation.split("::")[1] == "error file=fleet/kit/a%2Cb.yaml,line=14,title=broken-backend"


def test_repeats_are_one_finding_with_a_count_and_the_first_places(tmp_path):
    files = {f"kit/{n}.yaml": config_map(f"map-{n}", a="${B}" if n < 7 else "${C}") for n in range(8)}
    arguments = (
        "--repo",
        write(tmp_path, files),
        "--path",
        "kit",
        "--set",
        "A=a",
        "--ignore",
        "unused-variable",
        "--ignore",
        "first-install",
    )
    report = json.loads(run(*arguments, "--json").stdout)
    assert (len(report["findings"]), report["counts"]["error"]) == (8, 8)
    assert [(group["count"], len(group["places"])) for group in report["groups"]] == [(7, 5), (1, 1)]
    lines = run(*arguments).stdout.splitlines()
    assert lines[2:4] == [
        "  The same cause shows in 7 places. The others are:",
        "    kit/1.yaml:7: ConfigMap/app/map-1",
    ]
    assert lines[7] == "    and 2 more"
    assert lines[-1] == "1 Kustomization, 8 objects: 2 errors in 8 places, 0 warnings, 0 unknown, 2 silenced"
    first, _second, _summary = run(*arguments, "--github").stdout.splitlines()
    assert "7 places" in first
    assert len(run(*arguments, "--github", "--each").stdout.splitlines()) == 9


def test_a_warning_is_listed_and_exits_0(tmp_path):
    done = run(
        "--repo", write(tmp_path, [config_map(namespace="default")]), "--path", "kit", "--set", "A=b=c"
    )
    first, _fix, summary = done.stdout.splitlines()
    assert (done.exit_code, first) == (0, "warning [unused-variable]: nothing consumes ${A}")
    assert summary == "1 Kustomization, 1 object: 0 errors, 1 warning, 0 unknown"


@pytest.mark.parametrize("project", ["Pulumi.yaml", "Pulumi.yml"])
def test_the_stack_file_gives_the_checkout_and_the_silenced_rules(tmp_path, project):
    write(tmp_path, {project: "", "stacks/README": "", "fleet/kit/a.yaml": [ingress(), namespace()]})
    gitops = {"checkout": "fleet", "checkIgnore": ["broken-backend", "unused-variable"]}
    done = run(stack_file(tmp_path / "stacks", gitops), "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["findings"], report["silenced"]) == (0, [], 1)


def test_an_annotation_silences_one_rule_for_one_object(tmp_path):
    quiet = config_map(
        "quiet", annotations={"sovereign/check-ignore": "unset-variable, build"}, a="${B}", n="${A}"
    )
    report = check(tmp_path, [quiet, config_map(a="${B}")], A="1")
    assert sorted(kinds(report)) == [("null-or-retyped", "error"), ("unset-variable", "error")]
    assert report.silenced == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "both --repo DIR and --path"),
        (["--path", "nowhere"], "no such folder"),
        (["--path", "../kit"], "no such folder"),
        (["--path", "kit", "--set", "A-B=c"], "NAME=VALUE"),
        (["--path", "kit", "--substitute-from", "settings"], "ConfigMap/NAME"),
        (["--path", "kit", "--ignore", "typo"], "the rules are"),
        (["--path", "kit", "--repo", "no-such-checkout"], "No such file"),
        (["--path", "kit", "Pulumi.test.yaml"], "leave out --path"),
    ],
)
def test_bad_input_says_what_to_do(tmp_path, arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        run("--repo", write(tmp_path, [config_map()]), *arguments)


def test_a_plain_check_imports_no_slow_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "sovereign", "check", "--path=kit"]
    done = subprocess.run(
        [*command, f"--repo={write(tmp_path, [namespace()])}"], capture_output=True, check=True
    )
    imported = set(done.stderr.decode().split())
    assert "yaml" in imported and imported.isdisjoint({"pydantic", "pathspec", "lightkube"})


def test_checking_a_plan_does_not_import_pulumi(tmp_path):
    code = (
        "import sys, pathlib; from sovereign import fluxcheck, plan;"
        "fluxcheck.check_plan(plan.load(sys.argv[1]), pathlib.Path(sys.argv[2]));"
        "print('pulumi' in sys.modules)"
    )
    command = [sys.executable, "-c", code, stack_file(tmp_path), write(tmp_path / "repo", [config_map()])]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "False\n"

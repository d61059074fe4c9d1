"""Placeholders, secret variables and variables from outside the repository."""

import subprocess
from pathlib import Path

import pytest

from sovereign import fluxcheck, plan
from sovereign.config import Secret, stackfile
from sovereign.plan import loading
from tests.fluxcheck.repos import check, check_stack, config_map, kinds, kustomization, obj, stack_file, write

OURS = ("build", "placeholder-form", "unset-variable", "null-or-retyped")
WARNING = ("placeholder-form", "warning")


def found(report):
    return [kind for kind in kinds(report) if kind[0] in OURS]


@pytest.mark.parametrize(
    ("bad", "good", "expected"),
    [
        ("x${A:+on}", "x$${A:+on}", WARNING),
        ("x${UNSET:+on}", "x${UNSET:-on}", WARNING),
        ("${UNSET:?needed}", "${A:?needed}", ("placeholder-form", "error")),
        ("x${EMPTY=y}", "x${EMPTY:=y}", WARNING),
        ("${A:(-2)}", "${A:1:2}", WARNING),
        ("${A/b*/x}", "${A/b/x}", WARNING),
        ("https://$A/", "echo $A", WARNING),
        ("${LINES}", "${LINE}", WARNING),
        ("${A:=$${UNSET}}", "${UNSET:=$${A}}", ("unset-variable", "error")),
        ("${A-x}", "${A:-x}", ("build", "error")),
        ("${A:1:-1}", "${A%c}", ("build", "error")),
    ],
)
def test_a_form_that_misleads_is_found_and_its_twin_is_clean(tmp_path, bad, good, expected):
    variables = {"A": "abc", "EMPTY": "", "LINES": "a\nb", "LINE": "a\N{GRINNING FACE}\n"}
    report = check(tmp_path, [config_map("bad", a=bad), config_map("good", a=good)], **variables)
    ours = [each for each in report.findings if each.rule in OURS]
    assert [(f.rule, f.severity, f.object) for f in ours] == [(*expected, "ConfigMap/app/bad")]
    assert ".go:" not in ours[0].message


@pytest.mark.parametrize(
    ("data", "expected"),
    [({"a": "${size:=1Gi}"}, ("unset-variable", "warning")), ({"run.sh": "echo $${x}"}, WARNING)],
)
def test_with_no_variables_flux_fills_no_default_and_removes_no_escape(tmp_path, data, expected):
    assert found(check(tmp_path, [config_map(**data)])) == [expected]
    assert found(check(tmp_path, [config_map(**data)], A="a")) == []


def preview(root, files, value):
    """Checks with a plan that holds a secret's real value, as in a Pulumi run."""
    settings = stackfile.read(stack_file(root, {"substitute": {"QUOTE": "'"}}))
    settings.data["gitops"]["substitute"]["WORD"] = Secret(value)
    return fluxcheck.check_plan(loading.of_settings(settings), write(root / "repo", files))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("*hunter2", ("build", "error")),
        ("hunter2: x: y", ("build", "error")),
        ("8675309", ("null-or-retyped", "error")),
        ("hunter2 #x", ("null-or-retyped", "warning")),
    ],
)
def test_a_secrets_real_value_is_tried_and_never_shown(tmp_path, builds, monkeypatch, value, expected):
    seen = []

    def watching(command, run=subprocess.run, **options):
        seen.extend(file.read_text() for file in Path(options["cwd"]).rglob("*") if file.is_file())
        seen.append(str((command, options["env"])))
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", watching)
    files = [config_map("bare", a="${WORD}"), config_map("quoted", a="${QUOTE}${WORD}${QUOTE}")]
    report = preview(tmp_path, files, value)
    ours = [each for each in report.findings if each.rule in OURS]
    assert [(f.rule, f.severity, f.object) for f in ours] == [(*expected, "ConfigMap/app/bare")]
    everything = "".join([repr(report), *seen, *(file.read_text() for file in builds.iterdir())])
    assert "hunter2" not in everything
    assert "8675309" not in everything


def test_a_secret_value_is_followed_into_a_child_kustomization(tmp_path):
    files = {
        "kit/a.yaml": kustomization("web", postBuild={"substitute": {"W": "${QUOTE}${WORD}${QUOTE}"}}),
        "web/a.yaml": config_map(a="${W}"),
    }
    assert found(preview(tmp_path, files, "*hunter2")) == [("build", "error")]
    assert found(preview(tmp_path, files, "hunter2")) == []


def test_a_secret_value_that_is_cut_or_left_out_on_purpose_is_clean(tmp_path):
    files = [config_map(a="${SOVEREIGN_FQDN:=${WORD}}", b="${WORD:0:3}")]
    assert found(preview(tmp_path, files, "hunter2")) == []


def test_an_encrypted_value_is_unknown_unless_it_is_quoted(tmp_path):
    gitops = {"substitute": {"WORD": {"secure": "v1:abc"}, "QUOTE": "'"}}
    files = [config_map(a="${WORD}", b="${QUOTE}${WORD}${QUOTE}")]
    assert found(check_stack(tmp_path, files, gitops=gitops)) == [("build", "unknown")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"stringData": {"W": "*a"}}, [("build", "error")]),
        ({"data": {"W": "KmE="}}, [("build", "error")]),
        ({"stringData": {"W": "a"}}, []),
        ({"stringData": {"W": "ENC[AES256_GCM,data:x]"}, "sops": {"mac": "ENC[x]"}}, [("build", "unknown")]),
        ({"data": {"W": "ENC[AES256_GCM,data:x]"}, "sops": {"mac": "ENC[x]"}}, [("build", "unknown")]),
    ],
)
def test_a_secret_in_the_repository_is_tried_unless_it_is_encrypted(tmp_path, content, expected):
    child = kustomization("web", postBuild={"substituteFrom": [{"kind": "Secret", "name": "s"}]})
    files = {
        "kit/a.yaml": [child, obj("v1", "Secret", "s", "flux-system", **content)],
        "web/a.yaml": config_map(a="${W}"),
    }
    assert found(check(tmp_path, files)) == expected


def test_variables_from_a_webhook_are_one_finding_until_the_check_is_told(tmp_path):
    files = {f"{name}/a.yaml": config_map(f"{name}-${{{name.upper()}}}") for name in "abc"}
    files["kit/a.yaml"] = [*map(kustomization, "abc"), config_map("all", "flux-system", A="a", B="b", C="c")]
    [group] = [each for each in check_stack(tmp_path, files).groups if each.first.rule in OURS]
    assert (len(group.findings), "--substitute-from" in group.first.fix) == (3, True)
    told = plan.load(stack_file(tmp_path))
    assert found(fluxcheck.check_plan(told, tmp_path / "repo", substitute_from=["ConfigMap/all"])) == []
    gitops = {"checkSubstituteFrom": ["ConfigMap/all"]}
    assert found(check_stack(tmp_path, files, gitops=gitops)) == []
    files["c/a.yaml"] = config_map(a="${D}")
    assert found(check_stack(tmp_path, files, gitops=gitops)) == [("unset-variable", "error")]


def test_only_the_users_own_variables_are_reported_as_unused(tmp_path):
    report = check_stack(tmp_path, [config_map()], gitops={"substitute": {"TEAM": "a"}})
    assert [f.message for f in report.findings if f.rule == "unused-variable"] == ["nothing consumes ${TEAM}"]

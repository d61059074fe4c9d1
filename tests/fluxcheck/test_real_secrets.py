"""The real value of a secret variable reaches no finding, no cache entry and no file of flux's."""

import subprocess
from pathlib import Path

import pytest

from sovereign import plan
from sovereign.fluxcheck import engine, stack
from sovereign.fluxcheck.given import GivenVariables
from sovereign.plan import secrets
from tests.fluxcheck.repos import config_map, kustomization, obj, stack_file, write

SERVICE = {"type": "${TOKEN}", "${TOKEN}": 1, "ports": [{"port": "${TOKEN}", "name": "${TOKEN:0:7}"}]}
FILES = {
    "kit/a.yaml": [
        config_map(a="${TOKEN}"),
        obj("v1", "Service", "web", spec=SERVICE),
        kustomization("web", interval="${TOKEN}", postBuild={"substitute": {"PASSED": "x${TOKEN}"}}),
    ],
    "web/a.yaml": config_map("other", a="${PASSED}"),
}


@pytest.mark.parametrize("value", ["hunter2", "hunter2: [", "!!int hunter2", "*hunter2", "hunter2 #x"])
def test_a_real_value_is_tried_and_left_nowhere(tmp_path, builds, monkeypatch, value):
    made = plan.load(stack_file(tmp_path, gitops={"substitute": {"TOKEN": {"secure": "v1:a:b"}}}))
    real = {
        (region.name, secret.namespace, secret.name, key): value
        for region in made.built
        for secret in secrets.of_region(region)
        for key in secret.data
    }
    monkeypatch.setattr(stack, "check", lambda *args: engine.check(*args[:3], GivenVariables((), real)))
    piped, written = [], []

    def run(command, run=subprocess.run, **options):
        done = run(command, **options)
        if "kustomization" in command:
            piped.append(options["input"])
            written.extend(command)
            written.extend(file.read_text() for file in Path(options["cwd"]).rglob("*") if file.is_file())
        return done

    monkeypatch.setattr(subprocess, "run", run)
    report = stack.check_plan(made, write(tmp_path / "repo", FILES))
    cached = [file.read_text() for file in builds.iterdir()]
    assert any(b"hunter2" in each for each in piped)
    assert any("the secret value of ${TOKEN}" in finding.message for finding in report.findings)
    assert cached
    assert "hunter" not in f"{report} {cached} {written}"

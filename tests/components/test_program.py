"""The check of the Flux repository that a preview runs."""

import pulumi
import pytest

from sovereign.components import program
from sovereign.errors import SovereignError
from sovereign.observed.stack import SERVER_TYPE
from tests.review.world import plan_of, stack

RUNNING = {"resources": [{"type": SERVER_TYPE}]}


@pytest.fixture
def preview(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pulumi.runtime, "is_dry_run", lambda: True)
    monkeypatch.setattr(pulumi.log, "warn", warnings.append)

    def run(namespace, value, stored):
        (tmp_path / "kit").mkdir()
        (tmp_path / "kit/a.yaml").write_text(
            f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a, namespace: {namespace}}}\n"
            f"data:\n  a: {value}\n"
        )
        gitops = {"url": "https://git.example.org/fleet", "path": "./kit", "checkout": "."}
        program._check_repository(plan_of(stack(gitops=gitops)), stored)
        return "".join(warnings)

    return run


def test_a_missing_namespace_stops_a_first_update(preview):
    with pytest.raises(SovereignError, match="first-install"):
        preview("by-hand", "x", {})


@pytest.mark.parametrize("stored", [RUNNING, None])
def test_a_running_cluster_may_have_the_namespace_already(preview, stored):
    assert "first-install" in preview("by-hand", "x", stored)


def test_what_fails_on_every_cluster_stops_a_running_stack_too(preview):
    with pytest.raises(SovereignError, match="unset-variable"):
        preview("default", "x${UNSET}", RUNNING)

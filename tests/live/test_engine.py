"""A program learns from its parent process whether Pulumi has just refreshed its state."""

import subprocess
import sys

import pytest

ASK = f"{sys.executable} -c 'from sovereign.live import engine; print(engine.refreshes())'; exit"


@pytest.mark.parametrize(
    ("words", "options", "variable", "expected"),
    [
        ("up --yes", "", "", False),
        ("up --refresh", "", "", True),
        ("up -yr", "", "", True),
        ("preview --refresh=false", "always", "", False),
        ("preview", "always", "", True),
        ("up", "", "true", True),
        ("up --stack refresh", "", "", False),
    ],
)
def test_it_reads_the_flag_the_variable_and_the_projects_option(tmp_path, words, options, variable, expected):
    (tmp_path / "Pulumi.yaml").write_text(f"name: a\nruntime: python\noptions: {{refresh: '{options}'}}\n")
    (tmp_path / words.split()[0]).write_text(ASK)
    # A shell under Pulumi's name, which takes the verb for its script.
    done = subprocess.run(
        ["pulumi", *words.split()],
        executable="sh",
        cwd=tmp_path,
        env={"PULUMI_OPTION_REFRESH": variable},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stdout == f"{expected}\n", done.stderr

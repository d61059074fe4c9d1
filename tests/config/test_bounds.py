import contextlib
import json
import os
import random
import subprocess
import sys

import pytest

from sovereign import plan
from sovereign.commands.importer import mapping, tfvars
from sovereign.errors import InputError
from tests.commands.importer.samples import EVERYTHING, HCL, JSON
from tests.plan.support import fullest, write

PIECES = [
    *"[]{}\"':,#\n\t\\-=\x7fż0",
    "&a ",
    "*a",
    "<<: ",
    "/*",
    "${",
    "<<E\n",
    "\\ud800",
    "null",
    "9" * 5000,
]


def imported(file):
    return mapping.convert(tfvars.read(file), file)


@pytest.mark.parametrize(
    ("read", "text", "said"),
    [
        (plan.load, f"a: &a {'x' * 200_000}\nb: [{'*a,' * 1000}]", "4,194,304 characters"),
        (plan.load, f"a: &a {'[' * 30}{']' * 30}\nb: {'[' * 30}*a {']' * 30}", "40 deep"),
        (plan.load, f"config: {{sovereign:regions: '[{'1,' * 50_000}1]'}}", "50,000 values"),
        (imported, "/* " * 30_000, "not valid HCL"),
        (imported, "a = " + "[" * 41 + "]" * 41, "40 deep"),
        (imported, " " * (tfvars.MAX_BYTES + 1), "131,072 bytes"),
    ],
    ids=range(6),
)
def test_input_past_a_limit_is_refused(tmp_path, read, text, said):
    (file := tmp_path / "input").write_text(text)
    with pytest.raises(InputError, match=said):
        read(file)


@pytest.mark.parametrize("kind", ["stack", "json", "hcl"])
def test_a_damaged_file_gives_a_result_or_a_clear_error(tmp_path, kind):
    file, chance = write(tmp_path, fullest()), random.Random(15)
    sound = {"stack": file.read_text(), "json": JSON, "hcl": HCL}[kind]
    for _ in range(150):
        text = sound
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 1, 8]) :]
        file.write_text(text, encoding="utf-8")
        with contextlib.suppress(InputError):
            (plan.load if kind == "stack" else imported)(file)


def test_a_dry_run_escapes_what_the_terminal_cannot_show(tmp_path):
    (file := tmp_path / "t.json").write_text(json.dumps(EVERYTHING | {"org_name": "Żubr", "żółw": 1}))
    command = [
        sys.executable,
        "-c",
        "from sovereign.commands.cli import main; main()",
        "import",
        "tfvars",
        file,
    ]
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = subprocess.check_output([*command, "--stack", "t", "--dry-run"], env=env, timeout=60)
    assert b'orgName: "\\u017Bubr"' in shown

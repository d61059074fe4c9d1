"""Every command in the docs exists, with its flags and its settings. A journey also runs the tutorial."""

import contextlib
import functools
import json
import re
import shlex
import subprocess
import sys

import pytest
import typer.main
import yaml

from sovereign import tools
from sovereign.commands.cli.app import app
from sovereign.sandbox.state import Faults
from tests.support import PAGES, ROOT, blocks

PROGRAMS = ("sovereign", "pulumi", "kubectl", "make")
SCHEMA = json.loads((ROOT / "docs/stack.schema.json").read_text())


def commands(page):
    """The words of each command, from shell blocks, workflows and the running text."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    lines = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose)]
    # These are a line of a node's log, and a flag that Pulumi hides from its help.
    lines = [line for line in lines if not line.startswith(("sovereign node:", "pulumi up --plan"))]
    lines += "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    lines += re.findall(r"- run: (.*)", "".join(blocks(page, "yaml")))
    lines += [inner for line in lines for inner in re.findall(r"\$\(([^()]*)\)", line)]
    for line in lines:
        if re.search(rf"\b({'|'.join(PROGRAMS)}) ", line):
            for part in re.split(r" && | \|\|? |; ", re.sub(r"\$\([^()]*\)", "X", line)):
                with contextlib.suppress(ValueError):
                    words = shlex.split(part, comments=True)
                    while words and re.match(r"\w+=", words[0]):
                        words.pop(0)
                    if words and words[0] in PROGRAMS:
                        yield words


@functools.cache
def help_of(program, *words):
    command = [tools.pinned(program), *words]
    env = {"PULUMI_SKIP_UPDATE_CHECK": "true", "HOME": "/nonexistent"}
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=60, check=False).stdout


def is_setting(path):
    nodes = [SCHEMA["$defs"]["SovereignConfig"], SCHEMA["$defs"]["RegionStackConfig"]]
    for step in re.findall(r"\[\d+\]|\[\"[^\"]*\"\]|[^.\[]+", path):
        nodes = [child for node in nodes for child in children(node, step)]
    return bool(nodes)


def children(node, step):
    if "$ref" in node:
        yield from children(SCHEMA["$defs"][node["$ref"].rpartition("/")[2]], step)
    for choice in node.get("anyOf", []) + node.get("oneOf", []):
        yield from children(choice, step)
    if re.fullmatch(r"\[\d+\]", step):
        yield from [node["items"]] if "items" in node else []
    elif step in node.get("properties", {}):
        yield node["properties"][step]
    elif not node or ("properties" not in node and node.get("type") == "object"):
        others = [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]
        yield from [each for each in others if isinstance(each, dict)] or [{"type": "object"}]


def mistakes(words):
    program, *rest = words
    own, inner = (rest[: rest.index("--")], rest[rest.index("--") + 1 :]) if "--" in rest else (rest, [])
    flags = [word.partition("=")[0] for word in own if re.match(r"--?[a-z]", word)]
    if program == "make":
        targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        return [word for word in own if "=" not in word and word not in targets]
    if program == "sovereign":
        command, names = typer.main.get_command(app), [word for word in own if not word.startswith("-")]
        while hasattr(command, "commands") and names:
            if names[0] not in command.commands:
                return names[:1]
            command = command.commands[names.pop(0)]
        known = {"--help", *(option for each in command.params for option in each.opts + each.secondary_opts)}
        faults = {"clear", "NAME", *(name.replace("_", "-") for name in vars(Faults()))}
        wrong = [name for name in names[:1] if command.name == "fault" and name not in faults]
        wrong += mistakes(inner) if inner and inner[0] in PROGRAMS else []
        return wrong + [flag for flag in flags if flag not in known]
    path, text = [], help_of(program, "--help")
    for word in own:
        listed = text.partition("Commands")[2].partition("Flags:")[0] if path else text
        if re.search(rf"^  {re.escape(word)}  ", listed, re.MULTILINE):
            path.append(word)
            text = help_of(program, *path, "--help")
    text += help_of(program, "options") if program == "kubectl" else ""
    wrong = own[:1] if not path else [flag for flag in flags if not re.search(rf" {flag}[ ,=\[]", text)]
    settings = [word for word in own if word.startswith("sovereign:") and path[:1] == ["config"]]
    return wrong + [setting for setting in settings if not is_setting(setting)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_exists_with_its_flags(page):
    assert {shlex.join(words): wrong for words in commands(page) if (wrong := mistakes(words))} == {}


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("sovereign kubeconfg", "kubeconfg"),
        ("sovereign sandbox run -- sovereign doctor --smok", "--smok"),
        ("sovereign sandbox fault soldout cx23", "soldout"),
        ("pulumi upp", "upp"),
        ("pulumi stack output --show-secret", "--show-secret"),
        ("pulumi config set --path sovereign:regions[1].locatoin x", "sovereign:regions[1].locatoin"),
        ("export A=$(kubectl get pods --all-namespace)", "--all-namespace"),
        ("make tests", "tests"),
    ],
)
def test_a_mistake_in_a_command_is_found(tmp_path, line, wrong):
    (page := tmp_path / "page.md").write_text(f"```sh\n{line}\n```\n")
    assert [each for words in commands(page) for each in mistakes(words)] == [wrong]


def test_the_unit_tests_in_the_manual_pass(tmp_path):
    (tmp_path / "test_manual.py").write_text("\n".join(blocks(ROOT / "docs/testing.md", "python")))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tmp_path]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_of_shell_or_yaml_parses(page):
    for block in blocks(page, "yaml"):
        assert list(yaml.safe_load_all(block))
    # A placeholder such as <name> is a redirection to bash.
    script = re.sub(r"<[\w' -]+>", "X", "".join(blocks(page, "sh")))
    result = subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True, check=False)
    assert result.stderr == ""

"""Ignore patterns leave out the files that the real `flux` leaves out."""

import os
import subprocess
import tarfile

import pytest

from sovereign import tools
from sovereign.fluxcheck.flux import OFFLINE
from sovereign.fluxcheck.tree import Tree
from tests.fluxcheck.repos import write

FILES = ["a.yaml", "b.yaml", "d.yaml", "-.yaml", "!.yaml", "#.yaml", "x/b.yaml", "x/y/c.md", "z/x/a.yaml"]


def packed_by_flux(repo, lines):
    archive = repo.with_name("artifact.tgz")
    command = [tools.pinned("flux"), "build", "artifact", f"--path={repo}", f"--output={archive}"]
    subprocess.run(
        [*command, f"--ignore-paths={','.join(lines)}"], env=OFFLINE, check=True, capture_output=True
    )
    with tarfile.open(archive) as artifact:
        return {member.name for member in artifact if member.isfile()}


@pytest.mark.parametrize(
    "patterns",
    [
        "[a-c].yaml",
        "[^a-c].yaml",
        "[!a-c].yaml",
        "*.yaml ![b-d].yaml",
        "[w-y]/",
        "[c-a].yaml d.yaml",
        "[a.yaml",
        r"\#.yaml \!.yaml",
        "/* !/x *.md",
        "x/*",
        "x/**/*.md",
        "**/x",
        "x/**/",
        "/* \t!/x",
        "x !x/y/c.md",
    ],
)
def test_a_sourceignore_keeps_what_flux_keeps(tmp_path, patterns):
    repo = write(tmp_path / "repo", dict.fromkeys(FILES, "") | {".sourceignore": patterns.replace(" ", "\n")})
    assert set(Tree.of(repo).artifact("").files) == packed_by_flux(repo, patterns.split(" "))


def test_a_deeper_file_wins_in_its_folder_and_the_source_wins_over_all(tmp_path):
    lists = {".sourceignore": "*.yaml\n.sourceignore", "x/.sourceignore": "![a-b].yaml"}
    tree = Tree.of(write(tmp_path, dict.fromkeys(FILES, "") | lists))
    assert set(tree.artifact("").files) == {"x/b.yaml", "x/y/c.md"}
    assert set(tree.artifact("b.yaml").files) == {"x/y/c.md"}


def test_the_default_patterns_hold_until_there_is_another(tmp_path):
    kept = {"a.yaml", "my.sops.yaml", "png", ".github"}
    paths = kept | {"x/a.png", "a.zip/b", "x/.github/a.yaml", "x/.travis.yml", ".sops.yaml"}
    tree = Tree(tmp_path, {path: path for path in paths}, {})
    assert set(tree.artifact("# A comment\n").files) == kept
    assert set(tree.artifact("other").files) == paths


def test_a_name_that_is_not_utf_8_is_matched(tmp_path):
    name = os.fsdecode(b"\xff.md")
    assert not Tree(tmp_path, {name: name}, {}).artifact("*.md").files

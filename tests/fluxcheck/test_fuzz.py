"""Each reader gets seeded random input. It may refuse the input, but only with its own error."""

import fnmatch
import random
from contextlib import suppress

import yaml

from sovereign.fluxcheck import manifests
from sovereign.fluxcheck.placeholders import Scope, Slot, _with_aliases, named
from sovereign.fluxcheck.staging import REMOTE, StagedFiles, Unbuildable
from sovereign.fluxcheck.syntax import placeholders
from sovereign.fluxcheck.tree import Tree
from tests.fluxcheck.repos import write


def texts(words, count, longest=12):
    chance = random.Random(15)
    return ["".join(chance.choices(words, k=chance.randint(1, longest))) for _ in range(count)]


def test_manifests_are_read_or_refused_as_yaml():
    words = [
        *"[]{},'\"\n\t\0é=1a",
        ": ",
        "- ",
        "? ",
        "&a ",
        "*a ",
        "<<: ",
        "---\n",
        "0x_",
        "0b",
        "._",
        "|\n ",
    ]
    words += [f"!!{tag} " for tag in ("int", "bool", "float", "timestamp", "binary", "set", "omap")]
    for text in texts(words, 5000, 8):
        with suppress(yaml.YAMLError):
            manifests.strings(manifests.documents(text))
        assert all(isinstance(each, dict) for each in manifests.mappings(text.encode()))


def test_placeholders_are_found_where_they_are_and_renamed_without_other_changes():
    for text in texts([*"$${}}:=-+?#%/^,\\ \né", "${", "${A", "${B}"], 5000):
        assert all(text.startswith(each.name, each.name_at) for each in placeholders(text))
        assert set(named(text)) == {each.name for each in placeholders(text)}
        question = Scope({"A": "a"}).substitution(Slot(("a",), "value", text))
        assert _with_aliases(question, {pair: pair[0] for pair in question.variables}) == text


def test_any_ignore_file_is_read(tmp_path):
    tree = Tree(tmp_path, {path: path for path in ("a", "b/a.yaml", "a" * 200, "a/" * 20 + "b")}, {})
    for text in [*texts([*"ab/*?[]!#\\\n.-(\0", "**", "a-z"], 1500), "*a" * 40 + "b", "**/" * 40 + "c"]:
        assert tree.artifact(text).files.keys() <= tree.files.keys()


def test_a_pattern_for_one_name_matches_as_in_a_shell(tmp_path):
    names = set(texts("ab", 60, 6))
    tree = Tree(tmp_path, {name: name for name in names}, {})
    for pattern in texts(["a", "b", "*", "?", "[ab]"], 400, 7):
        assert set(tree.artifact(pattern).files) == names - set(fnmatch.filter(names, pattern))


def test_staging_stays_inside_the_repository_and_keeps_no_remote_base(tmp_path):
    chance = random.Random(15)
    keys = [
        "resources",
        "Bases",
        "components",
        "patches",
        "path",
        "transformers",
        "configMapGenerator",
        "files",
    ]
    leaves = [
        "a.yaml",
        "b",
        ".",
        "..",
        "../..",
        "/etc",
        "",
        "\0",
        "https://example.com/a",
        "a: b",
        "k=a.yaml",
        1,
        None,
    ]

    def value(depth):
        if depth == 0 or chance.random() < 0.4:
            return chance.choice(leaves)
        return [value(depth - 1) for _ in range(2)] if chance.random() < 0.6 else body(depth - 1)

    def body(depth):
        return {key: value(depth) for key in chance.sample(keys, chance.randint(1, 2))}

    for _ in range(300):
        files = {
            name: body(2) for name in ("kit/kustomization.yaml", "kit/b/kustomization.yaml", "kit/a.yaml")
        }
        stage = StagedFiles(Tree.of(write(tmp_path, files)))
        with suppress(Unbuildable):
            stage.add_root("kit", [])
            stage.check_limits()
            bases = manifests.items(
                manifests.documents(stage.contents["kit/kustomization.yaml"]), 0, "resources"
            )
            assert not any(REMOTE.match(each) for each in bases if isinstance(each, str))
        assert stage.contents.keys() <= files.keys()

"""Input past a limit is refused in plain words, before flux sees it."""

import pytest

from sovereign.errors import InputError
from sovereign.fluxcheck import flux, limits
from tests.fluxcheck.repos import check, config_map, kinds, kustomization, obj

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"


def nested(levels):
    return f"{HEAD}spec: {'[' * levels}{']' * levels}\n"


def aliases(levels, first="x", copies=9):
    rows = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * copies)}]\n" for n in range(levels))
    return f"{HEAD}a0: &a0 {first}\n{''.join(rows)}"


FAULTS = {
    "nested more than 100": lambda: (nested(2000), nested(99)),
    "100 levels deep": lambda: (aliases(120, copies=1), aliases(20, copies=1)),
    "inside its own anchor": lambda: (f"{HEAD}spec: &a [*a]\n", f"{HEAD}spec: [&a [], *a]\n"),
    "aliases expand": lambda: (aliases(12), aliases(2)),
    "or 2 MB": lambda: (aliases(2, "x" * 200_000), aliases(2, "x" * 20)),
    "larger than 10 MB": lambda: (HEAD + "#" * limits.FILE_BYTES, HEAD + "#" * 1000),
    "more than 500,000 values": lambda: (f"{HEAD}spec: [{'1,' * 500_000}]", f"{HEAD}spec: [{'1,' * 500}]"),
}


@pytest.fixture
def no_flux(monkeypatch):
    monkeypatch.setattr(flux, "run", lambda *_: pytest.fail("flux was run"))


@pytest.mark.parametrize("words", FAULTS)
def test_a_file_past_a_limit_is_refused_and_its_smaller_twin_is_built(tmp_path, words):
    bad, good = FAULTS[words]()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flux, "run", lambda *_: pytest.fail("flux was run"))
        [finding] = check(tmp_path, {"kit/a.yaml": bad}).findings
    assert (finding.severity, finding.file, words in finding.message) == ("error", "kit/a.yaml", True)
    assert check(tmp_path, {"kit/a.yaml": good}).objects == 1


@pytest.mark.parametrize(
    "files",
    [
        {"kit/kustomization.yaml": aliases(12)},
        {"kit/kustomization.yaml": {"patches": [{"patch": aliases(12)}]}},
        {"kit/kustomization.yaml": {"patches": [{"path": "p.yaml"}]}, "kit/p.yaml": aliases(12)},
        {"kit/kustomization.yaml": {"transformers": ["p.yaml"]}, "kit/p.yaml": aliases(12)},
        {"kit/a.yaml": "apiVersion: kustomize.toolkit.fluxcd.io/v1\n---\n" * 2001},
        {f"kit/{'b/' * n}kustomization.yaml": "resources: [b]" for n in range(400)},
    ],
)
@pytest.mark.usefixtures("no_flux")
def test_the_limits_hold_for_all_that_a_build_reads(tmp_path, files):
    [finding] = check(tmp_path, files).findings
    assert "past a limit" in finding.message


def test_a_flux_kustomizations_patch_has_the_same_limits(tmp_path):
    files = {"kit/a.yaml": kustomization("web", patches=[{"patch": aliases(12)}]), "web/a.yaml": config_map()}
    assert ["a patch is past a limit" in each.message for each in check(tmp_path, files).findings] == [True]


def test_a_file_that_no_build_reads_may_be_past_a_limit(tmp_path):
    wanting = kustomization("web", postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "a"}]})
    stray = nested(100_000).replace("Thing", "ConfigMap")
    files = {"kit/a.yaml": wanting, "web/a.yaml": config_map(), "stray.yaml": stray}
    assert ("build", "error") not in kinds(check(tmp_path, files))


@pytest.mark.parametrize("value", ["[" * 2000 + "]" * 2000, "x" * 300_000], ids=["deep", "long"])
def test_a_variable_cannot_take_a_text_past_a_limit(tmp_path, value):
    text = "${A}" * (10 if value.startswith("x") else 1)
    [finding] = check(tmp_path, [obj("example.com/v1", "Thing", "a", spec={"a": text})], A=value).findings
    assert (finding.rule, finding.severity) == ("build", "error")


def test_a_kustomization_that_keeps_renaming_itself_is_refused(tmp_path):
    def repository(value):
        return {
            "kit/a.yaml": kustomization("start", "./loop", postBuild={"substitute": {"A": "a"}}),
            "loop/a.yaml": kustomization("n${A}", "./loop", postBuild={"substitute": {"A": value}}),
        }

    with pytest.raises(InputError, match="its own file again and again"):
        check(tmp_path, repository("x${A}"))
    assert check(tmp_path, repository("x")).kustomizations == 4


@pytest.mark.parametrize(
    ("limit", "words"), [("KUSTOMIZATION_LEVELS", "nested"), ("KUSTOMIZATIONS", "there are")]
)
def test_kustomizations_are_counted_across_builds(tmp_path, monkeypatch, limit, words):
    files = {"kit/a.yaml": kustomization("a"), "a/a.yaml": kustomization("b"), "b/a.yaml": config_map()}
    assert ("build", "error") not in kinds(check(tmp_path, files))
    monkeypatch.setattr(limits, limit, 1 if words == "nested" else 2)
    with pytest.raises(InputError, match=words):
        check(tmp_path, files)

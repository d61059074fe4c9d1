"""A build is run once for the same inputs, and no secret reaches the cache."""

import os

import pytest

from sovereign import pins
from sovereign.fluxcheck import cache, flux
from tests.fluxcheck.repos import check, config_map, ingress, kustomization, obj

FILES = {
    "kit/a.yaml": [kustomization("one"), kustomization("two")],
    "one/a.yaml": config_map(a="1"),
    "two/a.yaml": ingress(),
}
SECRET = obj("v1", "Secret", "login", stringData={"password": "hunter2"})
PATCH = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: hunter2}\n"


@pytest.fixture
def built(monkeypatch):
    """The folders that flux is run for."""
    folders = []
    monkeypatch.setattr(flux, "run", lambda *args, run=flux.run: folders.append(args[1]) or run(*args))
    return folders


def test_a_second_check_builds_only_what_changed(tmp_path, built):
    first = check(tmp_path, FILES)
    built.clear()
    assert (check(tmp_path, {}), built) == (first, [])
    check(tmp_path, {"one/a.yaml": config_map(a="2")})
    assert built == ["one"]


def test_the_key_covers_the_path_the_settings_the_files_and_the_version_of_flux(monkeypatch):
    keys = {
        cache.build_entry("a", {}, {"f": b"1"}),
        cache.build_entry("b", {}, {"f": b"1"}),
        cache.build_entry("a", {"namePrefix": "x"}, {"f": b"1"}),
        cache.build_entry("a", {}, {"g": b"1"}),
        cache.build_entry("a", {}, {"f": b"2"}),
    }
    monkeypatch.setitem(pins.PROGRAMS, "flux", ("flux==9",))
    assert len(keys | {cache.build_entry("a", {}, {"f": b"1"})}) == 6


@pytest.mark.parametrize("damage", [lambda old: old[:-9], lambda old: old.replace(b"web", b"www")])
def test_a_damaged_entry_is_a_miss(tmp_path, builds, damage):
    first = check(tmp_path, [ingress()])
    [entry] = builds.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert (check(tmp_path, {}), entry.read_bytes()) == (first, whole)


def test_a_cache_that_cannot_be_written_is_a_miss(tmp_path, builds):
    builds.write_text("a file, not a folder")
    assert check(tmp_path, [ingress()]).count("error") == 1


@pytest.mark.parametrize(
    "files",
    [
        [SECRET],
        [obj("example.com/v1", "Bundle", "b", spec={"resources": [SECRET]})],
        [kustomization("web", patches=[{"patch": PATCH}])],
        {"kit/kustomization.yaml": {"secretGenerator": [{"name": "s", "literals": ["password=hunter2"]}]}},
        {"kit/a.yaml": "apiVersion: v1\nkind: &k Secret\nmetadata: {name: a}\nstringData: {p: hunter2}\n"},
        {
            "kit/a.yaml": [
                obj("v1", "Secret", "login", "app", {"config.kubernetes.io/local-config": "true"})
                | {"stringData": {"password": "hunter2"}},
                config_map(a="x"),
            ],
            "kit/kustomization.yaml": {
                "resources": ["a.yaml"],
                "replacements": [
                    {
                        "source": {"name": "login", "fieldPath": "stringData.password"},
                        "targets": [{"select": {"kind": "ConfigMap"}, "fieldPaths": ["data.a"]}],
                    }
                ],
            },
        },
    ],
)
def test_a_build_with_a_secret_is_not_kept(tmp_path, builds, files):
    assert check(tmp_path, files).objects
    assert list(builds.glob("*")) == []


def test_a_build_that_only_names_a_secret_is_kept(tmp_path, builds):
    check(tmp_path, [kustomization("web", postBuild={"substituteFrom": [{"kind": "Secret", "name": "s"}]})])
    assert len(list(builds.iterdir())) == 1


def test_the_entries_used_longest_ago_go_first_and_other_files_stay(builds, monkeypatch):
    entries = [cache.build_entry(str(number), {}, {}) for number in range(3)]
    for age, entry in enumerate(entries):
        cache.write_build(entry, [{"text": "x" * 5000}])
        os.utime(entry, (age, age))
    (builds / "notes").write_text("x" * 20_000)
    cache.read(entries[0])
    monkeypatch.setattr(cache, "MOST_BYTES", 11_000)
    cache.trim()
    assert {file.name for file in builds.iterdir()} == {entries[0].name, entries[2].name, "notes"}

import json
import os

import pytest

from tests.commands.cli.running import sovereign
from tests.plan.support import MESH, regions, settings, write
from tests.support import ROOT


@pytest.fixture
def first(tmp_path):
    return write(tmp_path, settings(**MESH, regions=regions("fsn1", {"location": "hel1", "stack": "north"})))


def test_each_region_is_listed_once_with_the_free_ids(tmp_path, first):
    write(tmp_path, {"partOf": "prod", "region": "hel1"}, "north")
    (tmp_path / "Pulumi.fresh.yaml").write_text("encryptionsalt: v1\n")
    (tmp_path / "Pulumi.other.yaml").write_text("config: {aws:region: eu-west-1, image: nginx}\n")
    for folder in ("team", ".hidden"):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder, settings(fqdn="b.org", clusterMeshName="b", clusterMeshId=4))
    report = json.loads(sovereign("mesh", "registry", tmp_path, "--json").out)
    assert [tuple(row.values())[:5] for row in report["allocations"]] == [
        ("omantel.omani.works", "fsn1", "omantel-fsn", 1, "10.42.0.0/16"),
        ("omantel.omani.works", "hel1", "omantel-hel", 2, "10.43.0.0/16"),
        ("b.org", "fsn1", "b", 4, "10.42.0.0/16"),
    ]
    assert report["nextFreeId"] == 3
    assert report["freeIds"] == [{"first": 3, "last": 3}, {"first": 5, "last": 255}]


def test_the_table_is_markdown(tmp_path, first):
    *rows, _, free = sovereign("mesh", "registry", tmp_path).out.splitlines()
    cells = [[cell.strip() for cell in row.strip("|").split("|")] for row in rows]
    assert set("".join(cells[1])) == {"-"}
    assert cells[3] == ["omantel.omani.works", "hel1", "omantel-hel", "2", "10.43.0.0/16", str(first)]
    assert free == "Next free ids: 3-255"


@pytest.mark.parametrize(
    ("name", "number", "what"), [("b", 2, "id 2"), ("omantel-hel", 9, "name omantel-hel")]
)
def test_check_fails_on_a_double_claim_and_names_both_files(tmp_path, first, name, number, what):
    other = write(tmp_path, settings(fqdn="b.org", clusterMeshName=name, clusterMeshId=number), "second")
    ran = sovereign("mesh", "registry", tmp_path, "--check")
    assert (ran.code, ran.err) == (1, f"The mesh {what} is claimed by {first} (hel1) and {other} (fsn1).\n")
    assert sovereign("mesh", "registry", tmp_path).code == 0


def test_the_examples_claim_nothing_twice_though_several_are_unmeshed(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert sovereign("mesh", "registry", "--check").code == 0


def test_every_faulty_file_is_named_and_no_id_is_called_free(tmp_path, first):
    faulty = [write(tmp_path, settings(clusterMeshId=256), stack) for stack in "ab"]
    ran = sovereign("mesh", "registry", tmp_path)
    assert (ran.code, ran.out) == (2, "")
    assert [line.partition(": ")[0] for line in ran.err.splitlines()[::2]] == list(map(str, faulty))


def test_a_folder_with_no_sovereign_is_bad_input(tmp_path):
    assert [sovereign("mesh", "registry", path).code for path in (tmp_path, tmp_path / "absent")] == [2, 2]


def test_linked_folders_are_searched_and_each_file_counts_once(tmp_path):
    fleet, elsewhere = tmp_path / "fleet", tmp_path / "elsewhere"
    for folder in (fleet, elsewhere):
        folder.mkdir()
        write(folder, settings(fqdn=f"{folder.name}.org", clusterMeshName=folder.name, clusterMeshId=1))
    (fleet / "team").symlink_to(elsewhere)
    (fleet / "loop").symlink_to(fleet)
    ran = sovereign("mesh", "registry", fleet, "--check", "--json")
    assert ran.code == 1
    assert [row["meshName"] for row in json.loads(ran.out)["allocations"]] == ["fleet", "elsewhere"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads every folder")
def test_a_folder_that_cannot_be_read_is_named(tmp_path, first):
    (tmp_path / "closed").mkdir(0)
    ran = sovereign("mesh", "registry", tmp_path)
    (tmp_path / "closed").rmdir()
    assert (ran.code, ran.err.partition(": ")[0]) == (2, str(tmp_path / "closed"))

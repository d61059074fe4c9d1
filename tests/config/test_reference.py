import re

import jsonschema
import pytest
import yaml

from scripts import reference
from sovereign import plan
from sovereign.config import RegionStackConfig, SovereignConfig, fields, schema, stackfile
from sovereign.config.regions import MAX_MESH_ID, MAX_REGIONS, MAX_SERVERS_PER_ZONE
from sovereign.plan import firewall, mesh, servers, variables
from sovereign.render import size
from tests.plan.support import STACKS, fullest, put, settings, write
from tests.support import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()


@pytest.fixture(scope="module")
def accepts():
    jsonschema.Draft202012Validator.check_schema(generated := schema.schema())
    validator = jsonschema.Draft202012Validator(generated)
    return lambda file: validator.is_valid(yaml.safe_load(file.read_text()))


def test_the_committed_page_and_schema_are_current():
    stale = [file.name for file, text in reference.current(ROOT / "docs").items() if file.read_text() != text]
    assert not stale, "Run: make reference"


def test_every_setting_has_a_meaning():
    every = (*fields.settings(SovereignConfig), *fields.settings(RegionStackConfig))
    assert [setting.place for setting in every if not setting.field.description] == []


def test_the_page_names_each_built_in_variable():
    assert tuple(re.findall(r"^\| `([A-Z_]+)` \|", PAGE, re.MULTILINE)) == variables.BUILT_IN


def test_the_page_gives_the_real_limits():
    table = PAGE.partition("## Limits")[2].partition(reference.MARK)[0]
    assert [int(n.replace(",", "")) for n in re.findall(r" \| (\d[\d,]*)", table)] == [
        *(MAX_REGIONS, 5, MAX_SERVERS_PER_ZONE, firewall.MAX_PUBLIC_NODES, servers.MAX_PLACEMENT_GROUPS),
        *(MAX_MESH_ID, mesh.MAX_NAME, servers.MAX_HOST_NAME, size.MAX_BYTES, stackfile.MAX_BYTES >> 20),
    ]


@pytest.mark.parametrize("file", STACKS, ids=lambda file: file.name)
def test_the_schema_accepts_each_example(accepts, file):
    assert accepts(file)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("clusterMeshId",), "1"),
        (("marketplaceEnabled",), "true"),
        (("regions", 0, "location"), "HEL1"),
        (("regions", 1, "controlPlane", "count"), "3"),
        (("regions", 1, "pools"), None),
        (("storage",), "Longhorn"),
        (("ingress",), "nodeports"),
        (("gitops", "substitute", "TEAM"), 7),
        (("gitops", "substitute", "TEAM"), True),
        (("objectStorage", "buckets", "etcd"), None),
        (("k3s", "all", "v"), 1.5),
    ],
)
def test_the_schema_accepts_what_the_models_accept(accepts, tmp_path, path, value):
    data = fullest()
    put(data, path, value)
    plan.load(file := write(tmp_path, data))
    file.write_text(f"encryptionsalt: v1\n{file.read_text()}  hcloud:token: {{secure: v1}}\n")
    assert accepts(file)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("clusterMeshID",), 1),
        (("regions", 0, "worker"), {}),
        (("regions", 0, "location"), "fsn"),
        (("clusterMeshId",), 256),
        (("clusterMeshId",), "one"),
        (("gitops",), {}),
        (("partOf",), "prod"),
    ],
)
def test_the_schema_flags_a_slip(accepts, tmp_path, path, value):
    data = settings()
    put(data, path, value)
    assert not accepts(write(tmp_path, data))

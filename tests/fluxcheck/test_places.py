"""A finding points at the file and line that have to change."""

import pytest

from tests.fluxcheck.repos import check, config_map, service

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n"
ROUTE = """\
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: app}
spec:
  defaultBackend:
    service:
      name: web
      port:
        number: %s
"""
OPERATION = "- op: replace\n  path: /spec/defaultBackend/service/port/number\n  value: 81\n"


def lines(root, report):
    return [(f.file, (root / f.file).read_text().splitlines()[f.line - 1].strip()) for f in report.findings]


@pytest.mark.parametrize(
    ("written", "line", "cause"),
    [
        ("data:\n  on: x\n  '1': x\n  5432: hunter2", "5432: hunter2", 'write "5432"'),
        ("data:\n  true: hunter2", "true: hunter2", 'write "true"'),
        ("data:\n  2026-01-31: hunter2", "2026-01-31: hunter2", "is not text"),
        ("data:\n  a: b\n  a: hunter2", "a: hunter2", "a is there twice"),
        ("data:\n  a: b\n   c: hunter2", "c: hunter2", "not valid YAML"),
        ("data: [hunter2", "data: [hunter2", "not valid YAML"),
    ],
)
def test_a_slip_in_yaml_is_named_at_its_line_without_its_value(tmp_path, written, line, cause):
    files = {
        "kit/kustomization.yaml": {
            "configMapGenerator": [{"name": "template", "files": ["template.yaml"]}],
            "resources": ["a.yaml", "b.yaml"],
        },
        "kit/template.yaml": "{{ not: [yaml",
        "kit/a.yaml": HEAD % "a",
        "kit/b.yaml": f"{HEAD % 'b'}---\n{HEAD % 'c'}{written}\n",
    }
    report = check(tmp_path, files)
    assert lines(tmp_path, report) == [("kit/b.yaml", line)]
    assert cause in report.findings[0].message and "hunter2" not in str(report.findings[0])


def test_a_slip_in_a_kustomization_file_is_at_its_line(tmp_path):
    report = check(tmp_path, {"kit/kustomization.yaml": "kind: Kustomization\nresources: []\nbad: a: b\n"})
    assert lines(tmp_path, report) == [("kit/kustomization.yaml", "bad: a: b")]


def test_each_generated_config_map_is_placed_in_its_own_source(tmp_path):
    generators = [
        {"name": "a", "literals": ["ONE=${X}"]},
        {"name": "b", "literals": ["TWO=${X}"]},
        {"name": "c", "envs": ["c.env"]},
        {"name": "d", "files": ["d.sh"]},
        {"name": "e", "files": ["e.sh"]},
    ]
    files = {
        "kit/kustomization.yaml": {"configMapGenerator": generators},
        "kit/c.env": "A=a\nTHREE=${X}\n",
        "kit/d.sh": "set -e\necho ${X}\n",
        "kit/e.sh": "echo ${X}\n",
    }
    report = check(tmp_path, files, SOVEREIGN_FQDN="a.example.com")
    places = zip(report.findings, lines(tmp_path, report), strict=True)
    assert {finding.object.split("/")[1][0]: place for finding, place in places} == {
        "a": ("kit/kustomization.yaml", "- ONE=${X}"),
        "b": ("kit/kustomization.yaml", "- TWO=${X}"),
        "c": ("kit/c.env", "THREE=${X}"),
        "d": ("kit/d.sh", "echo ${X}"),
        "e": ("kit/e.sh", "echo ${X}"),
    }


@pytest.mark.parametrize(
    ("patch", "place"),
    [
        ({"path": "port.yaml"}, ("kit/port.yaml", "number: 81")),
        ({"target": {"kind": "Ingress"}, "path": "operation.yaml"}, ("kit/operation.yaml", "value: 81")),
    ],
)
def test_a_value_that_a_patch_set_is_placed_in_the_patch(tmp_path, patch, place):
    files = {
        "kit/kustomization.yaml": {"resources": ["a.yaml", "b.yaml"], "patches": [patch]},
        "kit/a.yaml": ROUTE % 80,
        "kit/b.yaml": service(),
        "kit/port.yaml": ROUTE % 81,
        "kit/operation.yaml": OPERATION,
    }
    assert lines(tmp_path, check(tmp_path, files)) == [place]


def test_an_object_in_a_list_is_placed_at_its_own_line(tmp_path):
    items = [config_map("a", a="${X}"), config_map("b", b="${X}")]
    files = {"kit/a.yaml": {"apiVersion": "v1", "kind": "List", "items": items}}
    report = check(tmp_path, files, SOVEREIGN_FQDN="a.example.com")
    assert lines(tmp_path, report) == [("kit/a.yaml", "a: ${X}"), ("kit/a.yaml", "b: ${X}")]

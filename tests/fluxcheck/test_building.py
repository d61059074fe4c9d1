"""The repository is built as Flux would build it."""

import pytest

from sovereign.fluxcheck import flux
from sovereign.fluxcheck.tree import Tree
from tests.fluxcheck.repos import (
    check,
    check_stack,
    claim,
    config_map,
    ingress,
    kinds,
    kustomization,
    obj,
    service,
    write,
)

SCRIPT = """\
# ${ONE} in a comment is dropped before substitution.
apiVersion: v1
kind: ConfigMap
metadata: {name: first}
data: {a: "$${ESCAPED} $BARE ${SET} ${FALLBACK:=x}"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: second
data:
  script: |
    echo ${ONE}
    echo ${TWO} ${ONE}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: exempt
  annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}
data: {a: "${THREE}"}
"""


def places(report):
    return [(f.file, f.line, f.object) for f in report.findings]


def from_(kind, name, **rest):
    return {"postBuild": {"substituteFrom": [{"kind": kind, "name": name, **rest}]}}


def test_every_unset_variable_is_found_in_one_run_with_its_line(tmp_path):
    report = check(tmp_path, {"kit/a.yaml": SCRIPT}, SET="x")
    assert places(report) == [("kit/a.yaml", 13, "ConfigMap/second"), ("kit/a.yaml", 14, "ConfigMap/second")]
    assert [f.message.split()[0] for f in report.findings] == ["${ONE}", "${TWO}"]


def test_a_placeholder_from_a_component_or_a_generator_is_placed_in_its_own_file(tmp_path):
    files = {
        "kit/a.yaml": kustomization("web", components=["../extra"], postBuild={"substitute": {"A": "a"}}),
        "web/kustomization.yaml": {"configMapGenerator": [{"name": "run", "files": ["start=run.sh"]}]},
        "web/run.sh": "set -e\necho ${HOME}\n",
        "extra/kustomization.yaml": {"kind": "Component", "resources": ["map.yaml"]},
        "extra/map.yaml": config_map(a="${B}"),
    }
    assert [place[:2] for place in places(check(tmp_path, files))] == [
        ("extra/map.yaml", 7),
        ("web/run.sh", 2),
    ]


def test_a_childs_patches_and_target_namespace_apply(tmp_path):
    patch = {"target": {"kind": "Service"}, "patch": "- {op: replace, path: /spec/ports/0/port, value: 81}"}
    files = {
        "kit/a.yaml": kustomization("web", patches=[patch], targetNamespace="shop"),
        "web/a.yaml": [service(), ingress()],
    }
    [finding] = check(tmp_path, files).findings
    assert finding.message == "Service/shop/web has no port 80"


def test_variables_come_from_a_source_that_a_later_kustomization_applies(tmp_path):
    files = {
        "kit/a.yaml": [kustomization("web", **from_("ConfigMap", "settings")), kustomization("outer")],
        "outer/a.yaml": kustomization("inner"),
        "inner/a.yaml": config_map(namespace="flux-system", PORT="81"),
        "elsewhere/a.yaml": config_map(namespace="flux-system", PORT="80"),
        "web/a.yaml": [service(), ingress(port="${PORT}")],
    }
    assert [f.message for f in check(tmp_path, files).findings] == ["Service/app/web has no port 81"]


def test_two_kustomizations_give_one_variable_different_values(tmp_path):
    files = {
        "kit/a.yaml": [
            kustomization(name, "./web", targetNamespace=name, postBuild={"substitute": values})
            for name, values in {"set": {"PORT": "81"}, "default": {"OTHER": "x"}}.items()
        ],
        "web/a.yaml": [service(), ingress(port="${PORT:=${NESTED:=82}}", host="")],
    }
    messages = {finding.message for finding in check(tmp_path, files).findings}
    assert messages == {"Service/set/web has no port 81", "Service/default/web has no port 82"}


def test_only_a_quoted_placeholder_in_helm_values_is_expected_to_stay_text(tmp_path):
    values = 'values:\n    bare: ${N}\n    quoted: "${N}"'
    written = f"apiVersion: x.io/v1\nkind: HelmRelease\nmetadata: {{name: a}}\nspec:\n  {values}\n"
    report = check(tmp_path, {"kit/a.yaml": written}, N="1")
    assert [(f.rule, f.severity, f.line) for f in report.findings] == [("null-or-retyped", "warning", 7)]


def test_a_variable_that_may_be_in_an_unread_source_is_unknown(tmp_path):
    files = {
        "kit/a.yaml": kustomization("web", **from_("Secret", "by-hand", optional=True)),
        "web/a.yaml": [service(), ingress(port="${PORT}")],
    }
    assert kinds(check(tmp_path, files)) == [("unset-variable", "unknown")]


def test_a_secrets_variables_are_set_but_never_shown(tmp_path):
    secret = obj("v1", "Secret", "vars", "flux-system", stringData={"HOST": "hunter2", "KEY": "aGk="})
    files = {
        "kit/a.yaml": [kustomization("web", **from_("Secret", "vars")), secret],
        "web/a.yaml": [
            *(service(), ingress(host="${HOST}"), ingress("old", host="${HOST}")),
            obj("v1", "Secret", "key", data={"key": "${KEY}"}),
        ],
    }
    [finding] = check(tmp_path, files).findings
    assert "also claims ${HOST}/" in finding.message


def test_a_failed_build_does_not_quote_a_secret(tmp_path):
    patch = {"patch": "kind: Secret\nstringData: {password: hunter2}\n"}
    files = {
        "kit/kustomization.yaml": {"resources": ["a.yaml"], "patches": [patch]},
        "kit/a.yaml": config_map(),
    }
    [finding] = check(tmp_path, files).findings
    assert finding.rule == "build"
    assert "hunter2" not in str(finding)


def test_one_failed_build_leaves_the_rest_checked(tmp_path):
    files = {
        "kit/a.yaml": [kustomization("bad"), kustomization("good")],
        "bad/kustomization.yaml": "resources:\n  - gone.yaml\n",
        "good/a.yaml": [ingress(), claim("fast")],
    }
    report = check(tmp_path, files)
    assert kinds(report) == [("dependency", "error"), ("broken-backend", "error"), ("storage-class", "error")]
    assert places(report)[0] == ("bad/kustomization.yaml", 2, "Kustomization/flux-system/bad")


def test_the_bootstrap_kustomization_is_the_entry_and_is_not_built_twice(tmp_path):
    own = kustomization("flux-system", "./kit", postBuild={"substitute": {"A": "a"}})
    report = check(tmp_path, [own, config_map(a="${A} ${B}")])
    assert (report.kustomizations, kinds(report)) == (1, [("unset-variable", "error")])


def test_set_does_not_switch_on_a_substitution_that_the_bootstrap_kustomization_lacks(tmp_path):
    files = [kustomization("flux-system", "./kit"), config_map(script="echo ${x}"), service("${NAME}")]
    report = check(tmp_path, files, SOVEREIGN_FQDN="a.example.com", NAME="web")
    assert kinds(report) == [("unset-variable", "error"), ("unused-variable", "warning")]
    assert report.findings[0].fix.startswith("Give Kustomization/flux-system/flux-system a postBuild")
    assert report.findings[1].message == "nothing consumes ${NAME}"


def test_another_repositorys_kustomization_is_unknown(tmp_path):
    spec = {"url": "https://example.com/theirs", "interval": "1h"}
    theirs = obj("source.toolkit.fluxcd.io/v1", "GitRepository", "theirs", "flux-system", spec=spec)
    child = kustomization("web", "./kit", sourceRef={"kind": "GitRepository", "name": "theirs"})
    assert kinds(check_stack(tmp_path, [theirs, child])) == [("build", "unknown")]


def test_a_generated_artifact_is_followed(tmp_path):
    spec = {
        "sources": [{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}],
        "artifacts": [{"name": "apps", "copy": [{"from": "@repo/apps/**", "to": "@artifact/all/"}]}],
    }
    generator = obj("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "g", "flux-system", spec=spec)
    child = kustomization("web", "./all/web", sourceRef={"kind": "ExternalArtifact", "name": "apps"})
    report = check(tmp_path, {"kit/a.yaml": [generator, child], "apps/web/a.yaml": ingress()})
    assert [(f.rule, f.file) for f in report.findings] == [("broken-backend", "apps/web/a.yaml")]


def test_a_path_that_the_source_ignores_does_not_exist(tmp_path):
    report = check_stack(tmp_path, [config_map()], gitops={"ignore": "/*\n!/other\n"})
    assert kinds(report) == [("dependency", "error")]


@pytest.mark.parametrize(
    ("ignore", "kept"),
    [
        ("", {"a.yaml", "x/a.yaml", "x/y/b.md"}),
        ("/*\n!/x\n*.md", {"x/a.yaml", "x/.sops.yaml"}),
        ("/a.yaml\ny/", {"x/a.yaml", "x/.sops.yaml"}),
        ("x/**/*.yaml", {"a.yaml", "x/y/b.md"}),
    ],
)
def test_ignore_patterns_read_as_in_git(tmp_path, ignore, kept):
    write(tmp_path, dict.fromkeys(["a.yaml", "x/a.yaml", "x/.sops.yaml", "x/y/b.md"], ""))
    assert set(Tree.of(tmp_path).artifact(ignore).files) == kept


def test_substitution_gives_what_flux_gives_for_the_whole_object(tmp_path):
    texts = [
        "${N}",
        "${E}",
        "${L}",
        "x: ${N}",
        "${N}\n",
        '${U:=""}',
        "$$a",
        "é ${B}",
        "word " * 30 + "${U:=a b}",
    ]
    variables = {"N": "1.10", "E": "", "L": "[{a: b}]", "B": "no"}
    write(
        tmp_path / "repo", {"a.yaml": obj("x/v1", "X", "x", spec=dict(zip("abcdefghi", texts, strict=True)))}
    )
    [whole] = flux.run(tmp_path, "", {"postBuild": {"substitute": variables}})
    assert flux.substitute(texts, variables) == list(whole["spec"].values())


def test_regions_with_equal_inputs_share_their_builds_and_findings(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(flux, "run", lambda *args, run=flux.run: runs.append(args) or run(*args))
    regions = [{"location": "fsn1"}, {"location": "hel1"}, {"location": "nbg1", "substitute": {"PORT": "80"}}]
    files = [service(), ingress(port="${PORT}")]
    report = check_stack(tmp_path, files, regions=regions, gitops={"substitute": {"PORT": "81"}})
    assert [f.regions for f in report.findings if f.severity == "error"] == [("fsn1", "hel1")]
    # One build and one substitution.
    assert len(runs) == 2


def test_objects_of_the_wrong_shape_crash_nothing(tmp_path):
    odd = [
        obj(api, kind, f"odd-{index}", spec=spec)
        for api, kind in [
            ("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
            ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
            ("networking.k8s.io/v1", "Ingress"),
            ("gateway.networking.k8s.io/v1", "HTTPRoute"),
            ("argoproj.io/v1alpha1", "Application"),
            ("batch/v1", "Job"),
        ]
        for index, spec in enumerate(
            [
                {},
                dict.fromkeys(
                    ["dependsOn", "rules", "sources", "valuesFrom", "chart", "postBuild"], (None, 1)
                ),
            ]
        )
    ]
    assert {f.rule for f in check(tmp_path, odd).findings} <= {
        "build",
        "dependency",
        "oversized-apply",
        "invalid-object",
    }


@pytest.mark.parametrize("whole", ["@repo/", "@repo/**"])
def test_a_generator_can_copy_the_whole_repository(tmp_path, whole):
    write(tmp_path, dict.fromkeys(["a.yaml", "x/b.yaml"], ""))
    copied = Tree.of(tmp_path).generated([{"from": whole, "to": "@artifact/all/"}])
    assert set(copied.files) == {"all/a.yaml", "all/x/b.yaml"}

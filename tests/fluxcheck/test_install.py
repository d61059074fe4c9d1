"""The first install of an empty cluster: each fault, its corrected twin, and what stays unknown."""

import pytest

from sovereign import fluxcheck, pins
from sovereign.fluxcheck import cache
from tests.fluxcheck.repos import (
    check_whole,
    config_map,
    fault_and_twin,
    helm_repository,
    kinds,
    kustomization,
    namespace,
    obj,
    release,
    service,
    write,
)

INSTALL, INVALID, OWNERS, BALANCER = "first-install", "invalid-object", "two-owners", "no-load-balancer"
SETTINGS = config_map(namespace="flux-system", TEAM="core")
FROM_SETTINGS = {"postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]}}
VALUES = config_map("values", "flux-system", **{"values.yaml": "a: b"})
FROM_VALUES = [{"kind": "ConfigMap", "name": "values"}]
WIDGET = obj("example.com/v1", "Widget", "one", "default")
ENCRYPTED = "ENC[AES256_GCM,data:AA,iv:AA,tag:AA,type:str]"
LOGIN = obj("v1", "Secret", "login", "default", stringData={"word": ENCRYPTED}, sops={"mac": ENCRYPTED})
AGE = {"gitops": {"sopsAgeKey": {"secure": "AAAA"}}}
MAIL = {"loadBalancer": {"services": [{"port": 25, "nodePort": 30025}]}}
CASES = {}


def case(rule, what, repository, bad, good, severity="error", **settings):
    CASES[f"{rule}: {what}"] = (rule, severity, repository, bad, good, settings)


def definition(scope="Namespaced"):
    names = {"kind": "Widget", "plural": "widgets"}
    versions = [{"name": "v1", "served": True, "storage": True}]
    spec = {"group": "example.com", "names": names, "scope": scope, "versions": versions}
    return obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", None, spec=spec)


def two(first, second, one=None, other=None):
    """Two sibling Kustomizations, `a` and `b`, with their objects and their settings."""
    both = [kustomization("a", **(one or {})), kustomization("b", **(other or {}))]
    return {"kit/all.yaml": both, "a/all.yaml": first, "b/all.yaml": second}


def decrypting(key):
    spec = {"decryption": {"provider": "sops", "secretRef": {"name": key}}} if key else {}
    return two([LOGIN], [], spec)


def chart(**spec):
    return [helm_repository(), release("web", **spec)]


def deployment(container=None, **spec):
    pod = {"spec": {"containers": [{"name": "web", **(container or {})}]}}
    return [obj("apps/v1", "Deployment", "web", "default", spec={"selector": {}, "template": pod} | spec)]


def nested(path):
    child = kustomization("web", path, postBuild={"substitute": {"TEAM": "core"}})
    return {"kit/web.yaml": child, f"{path}/a.yaml": config_map("about-${TEAM}", "default")}


def stackless(root, files):
    return kinds(fluxcheck.check([fluxcheck.ClusterInputs(entry="kit")], write(root, files)))


case(INSTALL, "no namespace", lambda v: [config_map(), *v], [], [namespace()])
case(INSTALL, "a namespace left out", lambda v: [config_map(namespace=v)], None, "default")
case(
    INSTALL,
    "a namespace from a dependant",
    lambda v: two([config_map()], [namespace()], other={"after": v}),
    ["a"],
    [],
)
case(
    INSTALL,
    "a namespace from a child",
    lambda v: {"kit/a.yaml": [kustomization("a"), config_map(namespace=v)], "a/a.yaml": namespace()},
    "app",
    "default",
)
case(
    INSTALL,
    "two that need each other",
    lambda v: two([namespace("x"), config_map(namespace="y")], [namespace("y"), config_map(namespace=v)]),
    "x",
    "default",
)
case(
    INSTALL,
    "a release's target",
    lambda v: chart(targetNamespace="app", install={"createNamespace": v}),
    False,
    True,
    "warning",
)
case(INSTALL, "no CRD", lambda v: [WIDGET, *v], [], [definition()])
case(
    INSTALL,
    "only a namespaced kind needs its namespace",
    lambda v: [definition(v), obj("example.com/v1", "Widget", "one")],
    "Namespaced",
    "Cluster",
)
case(
    INSTALL,
    "variables from itself",
    lambda v: two(*v, FROM_SETTINGS),
    ([SETTINGS], []),
    ([], [SETTINGS]),
)
case(
    INSTALL,
    "variables that nothing applies",
    lambda v: two([], [], FROM_SETTINGS) | {f"{v}/settings.yaml": SETTINGS},
    "spare",
    "b",
)
case(
    INSTALL,
    "values that are not optional",
    lambda v: chart(valuesFrom=[FROM_VALUES[0] | {"optional": v}]),
    False,
    True,
)
case(
    INSTALL,
    "values after the release is ready",
    lambda v: two(chart(valuesFrom=FROM_VALUES), [VALUES], {"wait": v}, {"after": ["a"]}),
    True,
    False,
)
case(
    INSTALL,
    "values under another key",
    lambda v: [VALUES, *chart(valuesFrom=[FROM_VALUES[0] | {"valuesKey": v}])],
    "value.yaml",
    "values.yaml",
)
case(INSTALL, "a child inherits no decryption", decrypting, "", "sovereign-sops", **AGE)
case(INSTALL, "no key", decrypting, "age", "sovereign-sops", **AGE)
case(INVALID, "Flux's field", lambda v: chart(**v), {"forceUpgrade": True}, {"upgrade": {"force": True}})
case(INVALID, "a pattern", lambda v: chart(interval=v), "1d", "24h")
case(INVALID, "a choice", lambda v: chart(install={"crds": v}), "Replace", "CreateReplace")
case(INVALID, "a length", lambda v: chart(releaseName="x" * v), 54, 53)
case(INVALID, "a required field", lambda v: chart(interval=v), None, "1h")
case(INVALID, "after substitution", lambda v: chart(interval=v), "${EVERY:=often}", "${EVERY:=1h}")
case(
    INVALID,
    "Flux's version",
    lambda v: [helm_repository() | {"apiVersion": f"source.toolkit.fluxcd.io/{v}"}],
    "v1beta1",
    "v1",
)
case(
    INVALID,
    "Kubernetes' version",
    lambda v: [obj(v, "PodDisruptionBudget", "web", "default")],
    "policy/v1beta1",
    "policy/v1",
)
case(INVALID, "a type", lambda v: deployment({"env": [{"name": "A", "value": v}]}), 1, "1")
case(INVALID, "no selector", lambda v: deployment(selector=v), None, {})
case(INVALID, "a field that Flux drops", lambda v: deployment(**{v: 1}), "replica", "replicas", "warning")
case(
    INVALID, "base64", lambda v: [obj("v1", "ConfigMap", "a", "default", binaryData={"a": v})], "a b", "aGk="
)
case(OWNERS, "a child's folder inside its parent's", nested, "./kit/web", "./web")
case(
    OWNERS,
    "copies that differ",
    lambda v: two([config_map(namespace="default", a="x")], [config_map(namespace="default", a=v)]),
    "y",
    "x",
)
case(
    BALANCER, "no address", lambda v: [service("a", "default", type=v)], "LoadBalancer", "NodePort", "warning"
)
case(
    BALANCER,
    "an idle node port",
    lambda v: [service("mail", "default", [{"port": 25, "nodePort": v}], type="NodePort")],
    30026,
    30025,
    "warning",
    **MAIL,
)


@pytest.mark.parametrize("name", CASES)
def test_a_fault_is_found_and_its_corrected_twin_is_clean(tmp_path, name):
    for found, expected in fault_and_twin(tmp_path, check_whole, CASES[name]):
        assert found == expected


@pytest.mark.parametrize(
    ("files", "severity"), [([*chart(), WIDGET], "error"), (two([WIDGET], chart()), "unknown")]
)
def test_a_chart_may_bring_a_crd_only_if_it_can_come_first(tmp_path, files, severity):
    assert kinds(check_whole(tmp_path, files)) == [(INSTALL, severity)]


def test_a_boot_manifest_may_bring_a_crd(tmp_path):
    report = check_whole(tmp_path, [WIDGET], bootManifests=[{"url": "https://example.com/crds.yaml"}])
    assert kinds(report) == [(INSTALL, "unknown")]


def test_what_only_queues_behind_a_fault_is_not_reported(tmp_path):
    files = two([config_map()], [SETTINGS, namespace()], other=FROM_SETTINGS)
    [finding] = [each for each in check_whole(tmp_path, files).findings if each.rule == INSTALL]
    assert finding.object == "Kustomization/flux-system/b"


def test_the_advice_names_a_twin_in_another_namespace(tmp_path):
    files = two([], [config_map(namespace="default")], FROM_SETTINGS)
    assert "ConfigMap/default/settings" in check_whole(tmp_path, files).findings[0].fix


@pytest.mark.parametrize("spec", [{"suspend": True}, {"kubeConfig": {"secretRef": {"name": "far"}}}])
def test_what_is_not_applied_here_needs_nothing_here(tmp_path, spec):
    assert kinds(check_whole(tmp_path, two([config_map(), WIDGET], [], spec))) == []


def test_without_a_stack_file_things_may_be_made_by_hand(tmp_path):
    files = two([SETTINGS], [config_map()], FROM_SETTINGS)
    assert stackless(tmp_path, files) == [(INSTALL, "warning"), (INSTALL, "unknown")]


def test_another_release_of_flux_may_explain_a_field(tmp_path):
    files = chart(forceUpgrade=True)
    assert stackless(tmp_path, files) == [(INVALID, "warning")]
    report = check_whole(tmp_path, files, flux={"version": pins.OPENOVA_FLUX_CHART})
    assert kinds(report) == [(INVALID, "warning")]


def test_the_flux_operator_adds_kinds_to_alerts(tmp_path):
    spec = {"providerRef": {"name": "chat"}, "eventSources": [{"kind": "FluxInstance", "name": "*"}]}
    alert = obj("notification.toolkit.fluxcd.io/v1beta3", "Alert", "all", "flux-system", spec=spec)
    assert kinds(check_whole(tmp_path, [alert])) == [(INVALID, "error")]
    assert kinds(check_whole(tmp_path, [alert, helm_repository(), release("flux-operator")])) == []


def test_a_secret_variable_is_not_judged(tmp_path):
    gitops = {"substitute": {"EVERY": {"secure": "AAAA"}}}
    secret = obj("v1", "Secret", "vars", "flux-system", stringData={"EVERY": "often"})
    source = {"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}}
    assert kinds(check_whole(tmp_path, two(chart(interval="${EVERY}"), [secret], source))) == []
    (root := tmp_path / "stack").mkdir()
    assert kinds(check_whole(root, chart(interval="${EVERY}"), gitops=gitops)) == [("build", "unknown")]


def test_the_cloud_controller_serves_a_load_balancer(tmp_path):
    files = [service("a", "default", type="LoadBalancer")]
    assert kinds(check_whole(tmp_path, files, cloudController=True)) == []


@pytest.mark.parametrize(
    ("remote", "paths", "unbuilt"),
    [("", ["deploy"], 0), ("", ["deploy", "crd"], 2), ("fleet", ["deploy"], 1), ("theirs", ["deploy"], 0)],
)
def test_a_folder_of_the_same_name_does_not_make_a_source_ours(tmp_path, remote, paths, unbuilt):
    spec = {"url": "https://example.com/vendor/theirs", "interval": "1h"}
    source = obj("source.toolkit.fluxcd.io/v1", "GitRepository", "theirs", "flux-system", spec=spec)
    users = [kustomization(path, sourceRef={"kind": "GitRepository", "name": "theirs"}) for path in paths]
    files = {"kit/a.yaml": [source, *users], "deploy/a.yaml": config_map(namespace="default")}
    files[".git/config"] = f"url = git@example.com:me/{remote}.git\n" if remote else ""
    assert stackless(tmp_path, files) == [("build", "unknown")] * unbuilt


@pytest.mark.parametrize("damage", ["{", "[]", ""])
def test_a_damaged_cache_of_schemas_is_written_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    write(tmp_path, {"sovereign/schemas/x": damage})
    assert cache.remembered("x", lambda: [{"a": 1}]) == [{"a": 1}]
    assert cache.remembered("x", lambda: pytest.fail("it was not kept")) == [{"a": 1}]

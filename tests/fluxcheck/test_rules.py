"""For each thing that a rule finds: a repository that has it, and a corrected twin."""

import pytest

from sovereign import pins, plan
from sovereign.fluxcheck import RULES, check_plan
from tests.fluxcheck.repos import (
    application,
    check,
    check_stack,
    claim,
    config_map,
    fault_and_twin,
    helm_repository,
    ingress,
    job,
    kinds,
    kustomization,
    obj,
    release,
    route,
    service,
    storage_class,
)
from tests.support import ROOT

MESH = {"clusterMeshName": "one", "clusterMeshId": 1, "cilium": {"helmRelease": {"name": "cilium"}}}
IDENTITY = {"cluster": {"name": "${CLUSTER_MESH_NAME}", "id": "${CLUSTER_MESH_ID}"}}
TAINTED = {"regions": [{"location": "fsn1", "pools": {"db": {"count": 1, "taints": ["use=db:NoSchedule"]}}}]}
TLS = [{"name": "https", "port": 8200}]
HOOK = {"helm.sh/hook": "post-install"}
BIG = config_map(text="x" * 262_144)
CASES = {}


def case(rule, what, repository, bad, good, severity="error", **settings):
    CASES[f"{rule}: {what}"] = (rule, severity, repository, bad, good, settings)


def cilium(values=IDENTITY, version=pins.CILIUM, **spec):
    return [helm_repository(), release("cilium", version, values=values, **spec)]


def renamed(name):
    repository, own = cilium()
    own["metadata"]["name"] = name
    return [repository, own]


def longhorn(tolerations, setting):
    values = {
        "persistence": {"defaultClass": False},
        "global": {"tolerations": tolerations},
        "defaultSettings": {"taintToleration": setting},
    }
    return [helm_repository(), release("longhorn", values=values)]


def variables(**values):
    return {"gitops": {"substitute": values}}


def ordered(first):
    second = "disks" if first == "db" else "db"
    return {
        "kit/all.yaml": [kustomization(first, wait=True), kustomization(second, after=[first], wait=True)],
        "db/claim.yaml": claim("fast"),
        "disks/class.yaml": storage_class("fast"),
    }


def grant(granted):
    spec = {"from": [{"kind": "HTTPRoute", "namespace": granted}], "to": [{"kind": "Service"}]}
    allowed = obj("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "routes", "shop", spec=spec)
    return [service(namespace="shop"), route(namespace="shop"), allowed]


def upgrade_plan(version):
    spec = {"version": version, "upgrade": {"image": "rancher/k3s-upgrade"}}
    return [obj("upgrade.cattle.io/v1", "Plan", "servers", spec=spec)]


def umbrella(version):
    chart = {
        "name": "our-cilium",
        "version": "1.0.0",
        "dependencies": [{"name": "cilium", "version": version}],
    }
    return {"kit/all.yaml": [helm_repository(), release("our-cilium")], "charts/cilium/Chart.yaml": chart}


def hook_in_chart(deadline):
    local = release("./charts/db")
    local["metadata"]["name"] = "db"
    local["spec"]["chart"]["spec"]["sourceRef"] = {"kind": "GitRepository", "name": "flux-system"}
    template = (
        f"kind: Job\nmetadata:\n  annotations:\n    helm.sh/hook: {{{{ .hook }}}}\nspec:\n  {deadline}\n"
    )
    return {"kit/all.yaml": local, "charts/db/templates/job.yaml": template}


case("build", "bad YAML", lambda v: {"kit/a.yaml": v}, "a: [", config_map())
case("build", "bad placeholder", lambda v: [config_map(run=v)], "echo ${a[@]}", "echo $${a[@]}")
case("unset-variable", "no value", lambda v: [config_map(a=v)], "${TEAM}", "${TEAM:=core}")
case("unset-variable", "in a default", lambda v: [config_map(a=v)], "${A:=${B}}", "${A:=${SOVEREIGN_FQDN}}")
case(
    "unset-variable",
    "a child inherits nothing",
    lambda v: {
        "kit/all.yaml": kustomization("web", **v),
        "web/all.yaml": [service(), ingress(host="${SOVEREIGN_FQDN}")],
    },
    {},
    {"postBuild": {"substitute": {"SOVEREIGN_FQDN": "${SOVEREIGN_FQDN}"}}},
)
case(
    "unused-variable",
    "ours",
    lambda v: [config_map(a=v)],
    "$${TEAM}",
    "${TEAM}",
    "warning",
    **variables(TEAM="x"),
)
case("unused-variable", "mesh id", cilium, {"cluster": {"name": "${CLUSTER_MESH_NAME}"}}, IDENTITY, **MESH)
case(
    "null-or-retyped",
    "empty cluster.name",
    lambda v: cilium({"cluster": {"name": v}}),
    "${CLUSTER_MESH_NAME:=}",
    "${CLUSTER_MESH_NAME:=default}",
)
case(
    "null-or-retyped",
    "number as text",
    lambda v: [config_map(a=v)],
    "${CLUSTER_MESH_ID}",
    "id-${CLUSTER_MESH_ID}",
)
case(
    "null-or-retyped",
    "1.10",
    lambda v: cilium({"tag": v}),
    "${TAG}",
    "v${TAG}",
    "warning",
    **variables(TAG="1.10"),
)
case(
    "dead-overlay",
    "unread",
    lambda v: {
        "kit/kustomization.yaml": {"resources": v},
        "clusters/one.example.com/a.yaml": config_map(),
        "clusters/two.example.com/a.yaml": config_map(),
    },
    [],
    ["../clusters/one.example.com/a.yaml"],
)
case("storage-class", "unprovided", lambda v: [*cilium({}), claim(v)], "longhorn", "local-path")
case(
    "storage-class",
    "claim template",
    lambda v: [
        obj(
            "apps/v1",
            "StatefulSet",
            "db",
            spec={"volumeClaimTemplates": [claim(v)], "selector": {}, "template": {}},
        )
    ],
    "fast",
    "local-path",
)
case("storage-class", "second default", lambda v: [storage_class("fast", v)], True, False)
case("storage-class", "same name", lambda v: [storage_class(v)], "local-path", "fast")
case(
    "storage-class",
    "twin",
    lambda v: [storage_class("a"), storage_class("b", reclaimPolicy=v)],
    "Delete",
    "Retain",
    "warning",
)
case("storage-class", "too late", ordered, "db", "disks")
case("broken-backend", "name", lambda v: [service(), ingress(backend=v)], "wbe", "web")
case("broken-backend", "port", lambda v: [service(), route(port=v)], 8080, 80)
case("broken-backend", "namespace", lambda v: [service(namespace=v), route()], "shop", "app")
case("broken-backend", "no grant", grant, "other", "app")
case(
    "broken-backend",
    "two Ingresses",
    lambda v: [service(), ingress(), ingress("old", host=v)],
    "a.example.com",
    "b.example.com",
)
case("broken-backend", "two routes", lambda v: [service(), route(), route("old", v)], "https", "http")
case(
    "stale-service-address",
    "port",
    lambda v: [service(), job(container={"args": [f"curl web.app.svc.cluster.local:{v}/up"]})],
    8080,
    80,
)
case(
    "stale-service-address",
    "plain HTTP",
    lambda v: [service(ports=TLS), config_map(vault=f"{v}://web.app.svc:8200")],
    "http",
    "https",
)
case("unbounded-job", "hook", lambda v: [job(HOOK, **v)], {}, {"activeDeadlineSeconds": 60})
case("unbounded-job", "in a chart", hook_in_chart, "", "activeDeadlineSeconds: 60", "warning")
case(
    "oversized-apply",
    "client-side",
    lambda v: {"kit/all.yaml": [application(v), BIG], "big/map.yaml": BIG},
    "Prune=true",
    "ServerSideApply=true",
)
case(
    "oversized-apply",
    "forced",
    lambda v: [application("ServerSideApply=true", v)],
    "Force=true",
    "Prune=true",
)
case(
    "longhorn-node",
    "no name",
    lambda v: [obj("longhorn.io/v1beta2", "Node", "w1", spec=v)],
    {},
    {"name": "w1"},
)
case(
    "longhorn-node",
    "taint",
    lambda v: longhorn([{"operator": "Exists"}], v),
    "",
    "use=db:NoSchedule",
    **TAINTED,
)
case("pin-mismatch", "Cilium", lambda v: cilium({}, v), "1.16.5", pins.CILIUM)
case("pin-mismatch", "range", lambda v: cilium({}, v), "1.x", pins.CILIUM, "warning")
case("pin-mismatch", "umbrella", umbrella, "1.16.5", pins.CILIUM)
case(
    "pin-mismatch",
    "Flux chart",
    lambda v: [helm_repository(), release("flux2", v)],
    "2.14.1",
    pins.FLUX_CHART,
)
case(
    "pin-mismatch",
    "Flux itself",
    lambda v: [
        obj("fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec={"distribution": {"version": v}})
    ],
    "2.4.0",
    pins.FLUX_OF_CHART[pins.FLUX_CHART],
)
case("pin-mismatch", "k3s", upgrade_plan, "v1.31.4+k3s1", pins.K3S)
case(
    "dependency",
    "names nothing",
    lambda v: [helm_repository(), release("a"), release("b", dependsOn=[{"name": v}])],
    "c",
    "a",
)
case(
    "dependency",
    "cycle",
    lambda v: [helm_repository(), release("a", dependsOn=v), release("b", dependsOn=[{"name": "a"}])],
    [{"name": "b"}],
    [],
)
case(
    "dependency",
    "a parent that waits",
    lambda v: {"kit/all.yaml": kustomization("web", after=v), "web/a.yaml": config_map()},
    ["bootstrap-kit"],
    [],
)
case(
    "dependency",
    "path",
    lambda v: {"kit/a.yaml": kustomization("web", v), "web/a.yaml": ""},
    "./wbe",
    "./web",
)
case("dependency", "source", lambda v: [release("a"), *v], [], [helm_repository()])
case(
    "dependency",
    "Secret",
    lambda v: [helm_repository(secretRef={"name": "pull"}), release("a"), obj("v1", "Secret", "pull", v)],
    "app",
    "flux-system",
)
case(
    "dependency",
    "Cilium out of the patch's reach",
    lambda v: {
        "kit/all.yaml": [kustomization("cni"), config_map(a="${CLUSTER_MESH_NAME}-${CLUSTER_MESH_ID}")],
        "cni/empty.yaml": "",
        f"{v}/cilium.yaml": cilium({}),
    },
    "cni",
    "kit",
    **MESH,
)
case(
    "dependency",
    "Cilium's name is set after the patch",
    renamed,
    "${NAME:=cilium}",
    "cilium",
    **MESH,
)

CONTROLLER, AUTOSCALER = "hcloud-cloud-controller-manager", "cluster-autoscaler"
BURST = {"autoscale": {"max": 2}}
ELASTIC = {"regions": [{"location": "fsn1", "pools": {"burst": BURST}}]}


def chart(name):
    return [helm_repository(), release(name)]


def workload(image, kind="Deployment", **spec):
    pod = {"spec": {"containers": [{"name": "main", "image": image}]}}
    return [obj("apps/v1", kind, "own", spec={"template": pod, "selector": {}, **spec})]


def umbrella(dependency):
    cloud = release("cloud")
    source = {"kind": "GitRepository", "name": "flux-system"}
    cloud["spec"]["chart"]["spec"] = {"chart": "./charts/cloud", "sourceRef": source}
    return {"kit/a.yaml": cloud, "charts/cloud/Chart.yaml": {"dependencies": [dependency]}}


RULE = "second-controller"
case(RULE, "the controller's chart", chart, CONTROLLER, AUTOSCALER, cloudController=True)
case(RULE, "the autoscaler's chart", chart, AUTOSCALER, "vertical-pod-autoscaler", **ELASTIC)
case(
    RULE,
    "the controller that a pool turns on",
    lambda image: workload(image, "DaemonSet"),
    f"docker.io/hetznercloud/{CONTROLLER}:v1.35.0",
    "hetznercloud/hcloud-csi-driver:v2",
    **ELASTIC,
)
case(
    RULE,
    "the autoscaler's image",
    workload,
    f"registry.k8s.io/autoscaling/{AUTOSCALER}:v1.36.1",
    f"example.com:5000/{AUTOSCALER}/exporter:v1",
    **ELASTIC,
)
case(RULE, "a workload that has pods", lambda count: workload(AUTOSCALER, replicas=count), 1, 0, **ELASTIC)
case(
    RULE,
    "an umbrella chart",
    umbrella,
    {"name": CONTROLLER},
    {"name": CONTROLLER, "condition": "ccm.enabled"},
    cloudController=True,
)


OPENOVA = {
    "profile": "openova",
    "openova": {"orgName": "One", "orgEmail": "ops@example.com", "bucket": "one"},
    "objectStorage": {"region": "fsn1", "accessKey": "access", "secretKey": "secret"},
}


@pytest.mark.parametrize("settings", [{}, OPENOVA])
def test_a_kit_may_bring_its_own_controllers_while_ours_are_off(tmp_path, settings):
    report = check_stack(tmp_path, [*chart(CONTROLLER), release(AUTOSCALER)], **settings)
    assert RULE not in {finding.rule for finding in report.findings}


def test_longhorn_must_tolerate_the_taints_of_an_autoscaled_pool(tmp_path):
    regions = [{"location": "fsn1", "pools": {"burst": BURST | {"taints": ["use=db:NoSchedule"]}}}]
    report = check_stack(tmp_path, chart("longhorn"), regions=regions)
    assert ("longhorn-node", "error") in kinds(report)


@pytest.mark.parametrize("name", CASES)
def test_a_fault_is_found_and_its_corrected_twin_is_clean(tmp_path, name):
    for found, expected in fault_and_twin(tmp_path, check_stack, CASES[name]):
        assert found == expected


def test_a_missing_path_is_not_taken_to_hide_the_rest(tmp_path):
    files = {"kit/all.yaml": cilium({}), "clusters/one.example.com/a.yaml": config_map()}
    gitops = {"kustomizations": [{"name": "tls", "path": "./tls"}]}
    report = check_stack(tmp_path, files, gitops=gitops, **MESH)
    expected = ["dead-overlay", "dependency", "unused-variable", "unused-variable"]
    assert sorted(kinds(report)) == [(rule, "error") for rule in expected]


def test_the_example_kit_has_no_errors():
    root = ROOT
    assert kinds(check_plan(plan.load(root / "stacks/Pulumi.three-regions.yaml"), root)) == []


def test_every_rule_has_a_case():
    elsewhere = {"first-install", "invalid-object", "two-owners", "no-load-balancer", "placeholder-form"}
    assert {rule for rule, *_ in CASES.values()} | elsewhere == set(RULES)


def test_what_a_chart_or_an_operator_may_create_is_unknown(tmp_path):
    postgres = obj("postgresql.cnpg.io/v1", "Cluster", "db", "data")
    report = check_stack(
        tmp_path,
        [
            helm_repository(),
            release("shop", targetNamespace="app"),
            postgres,
            ingress(),
            claim("fast"),
            config_map(db="db-rw.data.svc:5432"),
        ],
    )
    expected = {"broken-backend", "storage-class", "stale-service-address"}
    assert set(kinds(report)) == {(rule, "unknown") for rule in expected}


def test_what_only_looks_wrong_is_left_alone(tmp_path):
    wanted = obj(
        "external-secrets.io/v1", "ExternalSecret", "x", "flux-system", spec={"target": {"name": "pull"}}
    )
    canary = ingress("canary")
    canary["metadata"]["annotations"] = {"nginx.ingress.kubernetes.io/canary": "true"}
    report = check_stack(
        tmp_path,
        [
            *(service(), ingress(), canary, job()),
            *(service("db", clusterIP="None"), config_map(db="db-0.db.app.svc:5432", old="# web.app.svc:1")),
            *(
                claim("manual"),
                obj("v1", "PersistentVolume", "nfs", None, spec={"storageClassName": "manual"}),
            ),
            *(helm_repository(secretRef={"name": "pull"}), wanted),
            release("shop", values={"enabled": "${MARKETPLACE_ENABLED}", "zones": "${PARENT_DOMAINS_YAML}"}),
        ],
    )
    assert kinds(report) == []


@pytest.mark.parametrize(("value", "found"), [(3, [("build", "error")]), ("3", [])])
def test_a_childs_variable_has_to_be_text(tmp_path, value, found):
    child = kustomization("web", postBuild={"substitute": {"REPLICAS": value}})
    assert kinds(check(tmp_path, {"kit/a.yaml": child, "web/a.yaml": service()})) == found


def test_the_fix_for_a_retyped_built_in_variable_works(tmp_path):
    report = check_stack(tmp_path, [config_map(id="${CLUSTER_MESH_ID}")])
    assert kinds(report) == [("null-or-retyped", "error")]
    written = report.findings[0].fix.rpartition("write ")[2].rstrip(".")
    assert kinds(check_stack(tmp_path, [config_map(id=written)], gitops={"substitute": {"QUOTE": '"'}})) == []


@pytest.mark.parametrize(
    ("storage", "found"), [("local-path", [("storage-class", "error")]), ("longhorn", [])]
)
def test_longhorn_brings_its_static_class(tmp_path, storage, found):
    assert kinds(check_stack(tmp_path, [claim("longhorn-static")], storage=storage)) == found


def test_a_monitor_makes_no_service(tmp_path):
    monitor = obj("monitoring.coreos.com/v1", "ServiceMonitor", "web")
    assert kinds(check_stack(tmp_path, [monitor, ingress()])) == [("broken-backend", "error")]


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({"charts/shop/templates/a.yaml": service()}, "error"),
        ({"charts/shop/templates/a.yaml": release("db")}, "unknown"),
        ({}, "unknown"),
    ],
)
def test_a_chart_in_git_excuses_a_missing_dependency_only_if_it_may_make_one(tmp_path, files, severity):
    shop = release("shop", dependsOn=[{"name": "db"}])
    source = {"kind": "GitRepository", "name": "flux-system"}
    shop["spec"]["chart"]["spec"] = {"chart": "./charts/shop", "sourceRef": source}
    assert kinds(check(tmp_path, {"kit/a.yaml": shop, **files})) == [("dependency", severity)]

"""kured, which drains and reboots one node at a time after a security update."""

from collections.abc import Iterator
from importlib.resources import files

from sovereign import pins
from sovereign.plan import RegionPlan, labels
from sovereign.plan.secrets import SYSTEM
from sovereign.render.addons.model import Addon, Phase, Stage
from sovereign.render.addons.shapes import RBAC, AddonChart, cluster_role_binding
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import Object, StagedManifest, make
from sovereign.sentinel import NAME

# How long kured keeps the lock after a node is back, so that its pods and its etcd member can settle.
SETTLE_SECONDS = 120
_SENTINEL, _MOUNT = f"{NAME}-sentinel", "/sovereign"
# kured runs its commands among the host's mounts, from where its own are under /proc.
_COMMAND = f"/usr/bin/python3 -I /proc/$PPID/root{_MOUNT}/sentinel.py"
# Earlier releases of Kubernetes have no admission policies.
_FIRST_WITH_POLICIES = 30
_HELM = AddonChart(NAME, "https://kubereboot.github.io/charts", "kured")


def manifests(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    script = {"sentinel.py": files("sovereign").joinpath("sentinel.py").read_text()}
    # The chart's own role lets kured read one Node and one DaemonSet, and the sentinel lists them.
    rules = [
        {"apiGroups": [group], "resources": [plural], "verbs": ["list"]}
        for group, plural in (("", "nodes"), ("apps", "daemonsets"), ("policy", "poddisruptionbudgets"))
    ]
    binding = cluster_role_binding(_SENTINEL, role=_SENTINEL, account=NAME, namespace=SYSTEM)
    chart = _HELM.body(region, inputs, pins.KURED_CHART, values(region))
    role = make(f"{RBAC}/v1", "ClusterRole", None, _SENTINEL, rules=rules)
    policy = _policy() if region.release.minor >= _FIRST_WITH_POLICIES else ()
    for body in (make("v1", "ConfigMap", SYSTEM, _SENTINEL, data=script), role, binding, *policy, chart):
        yield StagedManifest("reboots", body)


def _policy() -> Iterator[Object]:
    """kured may write its DaemonSet, for the lock. Its token is on every worker, so it may change no more.

    Otherwise root on a worker could run any program on the control plane.
    """
    api, account = "admissionregistration.k8s.io/v1", f"system:serviceaccount:{SYSTEM}:{NAME}"
    rule = {
        "apiGroups": ["apps"],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["daemonsets"],
    }
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"resourceNames": [NAME]}]},
        "matchConditions": [{"name": "kured", "expression": f"request.userInfo.username == '{account}'"}],
        "validations": [
            {"expression": "object.spec == oldObject.spec", "message": "kured may change only its lock"}
        ],
    }
    yield make(api, "ValidatingAdmissionPolicy", None, NAME, spec=spec)
    binding = {"policyName": NAME, "validationActions": ["Deny"]}
    yield make(api, "ValidatingAdmissionPolicyBinding", None, NAME, spec=binding)


def values(region: RegionPlan) -> Object:
    assert region.reboots
    configuration: Object = {
        "rebootDays": list(region.reboots.days),
        "startTime": region.reboots.start,
        "endTime": region.reboots.end,
        "timeZone": "UTC",
        "period": "2m",
        # With no limit, a drain that a disruption budget blocks would hold the lock for ever.
        "drainTimeout": f"{region.sovereign.timeouts.drain}s",
        "lockReleaseDelay": f"{SETTLE_SECONDS}s",
        # With the chart's default, it would ignore the command.
        "useRebootSentinelHostPath": False,
        "rebootSentinelCommand": f"sh -c 'exec {_COMMAND}'",
        # A drain takes minutes. If this fails, kured starts again, and puts the node back in service.
        "rebootCommand": f"sh -c '{_COMMAND} drained && exec /bin/systemctl reboot'",
    }
    if region.capacity == 1:
        # No pod has this label, so none is evicted. They have no other node to go to.
        configuration["drainPodSelector"] = f"{labels.OURS}drain-from-lone-node"
    # The usual place of the token is behind a link that would lead to the host's files.
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"configMap": {"name": _SENTINEL}},
    ]
    return {
        "fullnameOverride": NAME,
        "configuration": configuration,
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "volumes": [{"name": "sovereign", "projected": {"sources": sources}}],
        "volumeMounts": [{"name": "sovereign", "mountPath": _MOUNT, "readOnly": True}],
    }


ADDON = Addon(
    name="kured",
    wanted=lambda region, history: region.reboots is not None and not history.other_kured,
    stages=(Stage("reboots", Phase.AFTER_BOOT),),
    manifests=manifests,
    ready=(_HELM.released,),
)

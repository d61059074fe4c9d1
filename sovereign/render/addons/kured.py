"""kured, which drains and reboots one node at a time after a security update."""

from collections.abc import Iterator
from importlib.resources import files

from sovereign import pins
from sovereign.plan import RegionPlan, labels
from sovereign.plan.secrets import SYSTEM
from sovereign.render.addons.model import Addon, Phase, Released, Stage
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import Object, StagedManifest, helm_chart, make
from sovereign.sentinel import NAME

# How long kured keeps the lock after a node is back, so that its pods and its etcd member can settle.
SETTLE_SECONDS = 120
_SENTINEL, _MOUNT = f"{NAME}-sentinel", "/sovereign"
_RBAC = "rbac.authorization.k8s.io"


def manifests(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    script = {"sentinel.py": files("sovereign").joinpath("sentinel.py").read_text()}
    # The chart's own role lets kured read one Node and one DaemonSet, and the sentinel lists them.
    rules = [
        {"apiGroups": [group], "resources": [plural], "verbs": ["list"]}
        for group, plural in (("", "nodes"), ("apps", "daemonsets"))
    ]
    binding = make(
        f"{_RBAC}/v1",
        "ClusterRoleBinding",
        None,
        _SENTINEL,
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": _SENTINEL},
        subjects=[{"kind": "ServiceAccount", "name": NAME, "namespace": SYSTEM}],
    )
    chart = helm_chart(
        region,
        inputs,
        name=NAME,
        repo="https://kubereboot.github.io/charts",
        chart="kured",
        version=pins.KURED_CHART,
        namespace=SYSTEM,
        values=values(region),
    )
    role = make(f"{_RBAC}/v1", "ClusterRole", None, _SENTINEL, rules=rules)
    for body in (make("v1", "ConfigMap", SYSTEM, _SENTINEL, data=script), role, binding, chart):
        yield StagedManifest("reboots", body)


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
        # kured runs it among the host's mounts, from where its own are under /proc.
        "rebootSentinelCommand": f"sh -c 'exec /usr/bin/python3 -I /proc/$PPID/root{_MOUNT}/sentinel.py'",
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
    ready=(Released(NAME, SYSTEM),),
)

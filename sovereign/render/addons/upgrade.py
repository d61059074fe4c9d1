"""system-upgrade-controller and its Plans, installed the first time that a node is behind the pin."""

from collections.abc import Iterator

from sovereign import pins
from sovereign.plan import RegionPlan, labels
from sovereign.render.addons.model import Addon, ObjectRef, Phase, Running, Stage
from sovereign.render.addons.shapes import cluster_role_binding, workload
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import CONTROL_PLANE, Object, StagedManifest, make

NAMESPACE = "system-upgrade"
CONTROLLER = "system-upgrade-controller"
PLANS = {"control-plane": "sovereign-servers", "worker": "sovereign-agents"}
# The Plans take only nodes with this label, so they never touch one that is at the pin or beyond it.
WANTED = f"{labels.OURS}upgrade-to"
_ACCOUNT = "system-upgrade"
_IMAGE = "rancher/k3s-upgrade"
_DEPLOYMENT = ObjectRef("apps/v1", "Deployment", NAMESPACE, CONTROLLER)
_ANYWHERE = [{"operator": "Exists"}]


def manifests(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    yield StagedManifest("upgrader", make("v1", "ServiceAccount", NAMESPACE, _ACCOUNT))
    # Its jobs are root on every node, so a narrower role would protect nothing.
    binding = cluster_role_binding(
        "sovereign-upgrade", role="cluster-admin", account=_ACCOUNT, namespace=NAMESPACE
    )
    yield StagedManifest("upgrader", binding)
    yield StagedManifest("upgrader", _controller())
    yield StagedManifest("upgrade", _plan(region, "control-plane"))
    yield StagedManifest("upgrade", _plan(region, "worker"))


def _controller() -> Object:
    selector = {"upgrade.cattle.io/controller": CONTROLLER}
    settings = {
        "CONTROLLER_NAME": CONTROLLER,
        "CONTROLLER_NAMESPACE": NAMESPACE,
        "CONTROLLER_LEADER_ELECT": "true",
        "JOB_KUBECTL_IMAGE": pins.KUBECTL_IMAGE,
    }
    node = {
        "name": "SYSTEM_UPGRADE_CONTROLLER_NODE_NAME",
        "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}},
    }
    container = {
        "name": "controller",
        "image": f"rancher/{CONTROLLER}:{pins.UPGRADE_CONTROLLER}",
        "env": [*({"name": f"SYSTEM_UPGRADE_{k}", "value": v} for k, v in settings.items()), node],
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "allowPrivilegeEscalation": False},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    pod = {
        "serviceAccountName": _ACCOUNT,
        "nodeSelector": {CONTROL_PLANE: "true"},
        "tolerations": [{"key": CONTROL_PLANE, "operator": "Exists"}],
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    return workload(_DEPLOYMENT, selector, pod)


def _plan(region: RegionPlan, role: str) -> Object:
    servers = role == "control-plane"
    terms = [
        {"key": CONTROL_PLANE, "operator": "Exists" if servers else "DoesNotExist"},
        {"key": WANTED, "operator": "In", "values": [labels.encode(region.k3s_version)]},
    ]
    spec = {
        "version": region.k3s_version,
        "concurrency": 1,
        "cordon": True,
        "jobActiveDeadlineSecs": region.sovereign.timeouts.upgrade,
        "serviceAccountName": _ACCOUNT,
        "nodeSelector": {"matchExpressions": terms},
        "tolerations": _ANYWHERE,
        "upgrade": {"image": _IMAGE},
        **({} if servers else {"prepare": {"image": _IMAGE, "args": ["prepare", PLANS["control-plane"]]}}),
    }
    return make("upgrade.cattle.io/v1", "Plan", NAMESPACE, PLANS[role], spec=spec)


ADDON = Addon(
    name=CONTROLLER,
    wanted=lambda region, history: history.upgrading or CONTROLLER in history.addons,
    stages=(
        Stage("upgrader", Phase.BEFORE_UPGRADE),
        Stage("upgrade", Phase.BEFORE_UPGRADE, wait_for_kinds=True),
    ),
    manifests=manifests,
    installed=_DEPLOYMENT,
    ready=(Running(_DEPLOYMENT, runbook="An upgrade failed or stalled"),),
)

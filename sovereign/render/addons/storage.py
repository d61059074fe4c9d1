"""The storage drivers. Each add-on has the name of its StorageClass.

A driver stays installed when another class becomes the default, because volumes may still use it.
"""

from collections.abc import Iterator

from sovereign import pins
from sovereign.plan import RegionPlan, labels, secrets, storage
from sovereign.plan.build import CONTROL_PLANE_TAINT
from sovereign.plan.secrets import SYSTEM
from sovereign.render.addons.model import Addon, ObjectRef, Phase, Running, Stage
from sovereign.render.addons.shapes import AddonChart, workload
from sovereign.render.inputs import ClusterHistory, ResolvedInputs, has_local_path
from sovereign.render.k3s import MANIFESTS, SKIP_FILE
from sovereign.render.kube import CONTROL_PLANE, Object, StagedManifest, make, restart_on, taint

LONGHORN_NAMESPACE = "longhorn-system"
_LONGHORN_HELM = AddonChart("longhorn", "https://charts.longhorn.io", "longhorn", LONGHORN_NAMESPACE)
_CSI_HELM = AddonChart("hcloud-csi", "https://charts.hetzner.cloud", "hcloud-csi")
CHARTS = {"longhorn": _LONGHORN_HELM.release, "hcloud-volumes": _CSI_HELM.release}
LOCAL_STORAGE_SKIP = ObjectRef("apps/v1", "DaemonSet", SYSTEM, "sovereign-local-storage")
_STAGE = Stage("storage", Phase.BOOT)


def _drivers(region: RegionPlan, history: ClusterHistory) -> frozenset[str]:
    """The drivers, other than k3s's own, that are chosen or already installed."""
    return (history.addons | {region.storage}).intersection(CHARTS)


def _longhorn(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    chart = _LONGHORN_HELM.body(region, inputs, region.choices.longhorn, longhorn_values(region))
    yield StagedManifest("storage", chart, boot=region.storage == "longhorn", keep=True)
    yield StagedManifest("storage", _longhorn_policy())


def _longhorn_policy() -> Object:
    """Longhorn's manager has no login, so only Longhorn's own pods and the nodes may reach its namespace."""
    own = {"matchLabels": {"k8s:io.kubernetes.pod.namespace": LONGHORN_NAMESPACE}}
    # The nodes log in to iSCSI and mount NFS, and the API server calls Longhorn's webhooks.
    admitted = [{"fromEndpoints": [own]}, {"fromEntities": ["host", "remote-node", "kube-apiserver"]}]
    spec = {"endpointSelector": own, "ingress": admitted}
    return make("cilium.io/v2", "CiliumClusterwideNetworkPolicy", None, "sovereign-longhorn", spec=spec)


def _hcloud_volumes(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    chart = _CSI_HELM.body(region, inputs, pins.HCLOUD_CSI, csi_values(region, inputs))
    yield StagedManifest("storage", chart, boot=region.storage == "hcloud-volumes", keep=True)
    token = make("v1", "Secret", SYSTEM, secrets.HCLOUD, stringData={"token": inputs.hcloud_token})
    yield StagedManifest("secrets", token)


def _local_path(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    yield StagedManifest("storage", _local_storage_skip(skip=region.storage != "local-path"))


def longhorn_values(region: RegionPlan) -> Object:
    # Tolerated whether it is set or not, since Longhorn changes this setting only with all volumes detached.
    texts = dict.fromkeys([CONTROL_PLANE_TAINT, *(text for pool in region.pools for text in pool.taints)])
    taints = [taint(text) for text in texts]
    replicas = storage.replicas(region)
    settings: Object = {"taintToleration": ";".join(text.replace("=:", ":") for text in texts)}
    if region.autoscaled:
        settings |= {"createDefaultDiskLabeledNodes": True, "kubernetesClusterAutoscalerEnabled": True}
    return {
        "persistence": {
            "defaultClass": region.storage == "longhorn",
            "defaultClassReplicaCount": replicas,
            "volumeBindingMode": "Immediate",
        },
        "global": {"tolerations": [t | {"operator": "Equal" if "value" in t else "Exists"} for t in taints]},
        "defaultSettings": settings,
        "preUpgradeChecker": {"jobEnabled": False},
        # Under Cilium, the chart's policies drop the host's iSCSI login, and no volume attaches.
        "networkPolicies": {"restrictInternalTraffic": False},
    }


def csi_values(region: RegionPlan, inputs: ResolvedInputs) -> Object:
    default = region.storage == "hcloud-volumes"
    return {
        "controller": {
            "hcloudToken": {"existingSecret": {"name": secrets.HCLOUD, "key": "token"}},
            "hcloudVolumeDefaultLocation": region.location,
            # By these, `destroy` can name the volumes that stay.
            "volumeExtraLabels": labels.of_volume(inputs.owner, region.name),
            **restart_on(inputs, {"token": inputs.hcloud_token}),
        },
        "storageClasses": [
            {"name": "hcloud-volumes", "defaultStorageClass": default, "reclaimPolicy": "Delete"}
        ],
    }


def _local_storage_skip(*, skip: bool) -> Object:
    """A DaemonSet that writes or removes a skip file on each control-plane server.

    Without that file, k3s makes local-path the default class again every time it starts.
    """
    selector = {"app.kubernetes.io/name": LOCAL_STORAGE_SKIP.name}
    file = f"/manifests/{SKIP_FILE}"
    script = f'if [ "$SKIP" = true ]; then touch {file}; else rm -f {file}; fi && exec sleep 2147483647'
    container = {
        "name": "skip",
        "image": pins.BUSYBOX_IMAGE,
        "command": ["sh", "-c", script],
        "env": [{"name": "SKIP", "value": str(skip).lower()}],
        "volumeMounts": [{"name": "manifests", "mountPath": "/manifests"}],
    }
    pod = {
        "nodeSelector": {CONTROL_PLANE: "true"},
        "tolerations": [{"operator": "Exists"}],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
        "volumes": [{"name": "manifests", "hostPath": {"path": MANIFESTS}}],
    }
    return workload(LOCAL_STORAGE_SKIP, selector, pod)


LONGHORN = Addon(
    name="longhorn",
    wanted=lambda region, history: "longhorn" in _drivers(region, history),
    stages=(_STAGE,),
    manifests=_longhorn,
    installed=_LONGHORN_HELM.ref,
    ready=(_LONGHORN_HELM.released,),
)
HCLOUD_VOLUMES = Addon(
    name="hcloud-volumes",
    wanted=lambda region, history: "hcloud-volumes" in _drivers(region, history),
    stages=(_STAGE,),
    manifests=_hcloud_volumes,
    installed=_CSI_HELM.ref,
    ready=(_CSI_HELM.released,),
)
# k3s installs this driver itself. We add an object only when another driver runs beside it.
LOCAL_PATH = Addon(
    name="local-path",
    wanted=lambda region, history: has_local_path(region, history) and bool(_drivers(region, history)),
    stages=(_STAGE,),
    manifests=_local_path,
    ready=(Running(LOCAL_STORAGE_SKIP, runbook="StorageClass missing"),),
)

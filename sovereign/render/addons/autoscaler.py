"""The cluster autoscaler, which makes and deletes the servers of autoscaled pools."""

import json
from collections.abc import Iterator

from sovereign import pins
from sovereign.config.regions import MAX_FALLBACKS
from sovereign.plan import RegionPlan, labels, names
from sovereign.plan.model import NodeGroup
from sovereign.plan.secrets import SYSTEM
from sovereign.render import userdata
from sovereign.render.addons.model import Addon, ObjectRef, Phase, Running, Stage
from sovereign.render.addons.shapes import AddonChart
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import (
    CONTROL_PLANE,
    TOLERATE_CONTROL_PLANE,
    Object,
    StagedManifest,
    make,
    restart_on,
    taint,
)

CHART = "cluster-autoscaler"
_HELM = AddonChart(CHART, "https://kubernetes.github.io/autoscaler", CHART)
SECRET = "sovereign-autoscaler"
DEPLOYMENT = ObjectRef("apps/v1", "Deployment", SYSTEM, CHART)
RUNBOOK = "A pool does not scale"
# Each scan can list the project's servers once, and a project has 3,600 requests an hour.
SCAN_SECONDS = 30
_MOUNT, _CONFIG = "/config", "config.json"


def manifests(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    data = {"token": inputs.hcloud_token, _CONFIG: json.dumps(config(region, inputs))}
    # It is applied with the chart, and so only after the servers have been upgraded.
    yield StagedManifest("autoscaler", make("v1", "Secret", SYSTEM, SECRET, stringData=data))
    chart = _HELM.body(
        region, inputs, pins.AUTOSCALER_CHART, values(region, inputs) | restart_on(inputs, data)
    )
    yield StagedManifest("autoscaler", chart)


def config(region: RegionPlan, inputs: ResolvedInputs) -> Object:
    """It holds the agent token, inside each group's user-data."""

    def of_group(group: NodeGroup) -> Object:
        return {
            "cloudInit": userdata.pack(userdata.for_pool(region, inputs, group.pool)),
            **({"imagesForArch": _images(group.pool.image)} if group.pool.image else {}),
            # These two only tell the autoscaler what a new node will be like.
            "labels": {"kubernetes.io/os": "linux", **group.pool.labels},
            "taints": [taint(text) for text in group.pool.taints],
            "serverLabels": labels.of_region(region, inputs.owner, inputs.part_of) | labels.of_group(group),
        }

    return {
        "imagesForArch": _images(region.sovereign.image),
        "defaultSubnetIPRange": str(region.worker_subnet),
        "nodeConfigs": {group.name: of_group(group) for group in region.groups},
    }


def _images(image: str) -> dict[str, str]:
    return dict.fromkeys(("amd64", "arm64"), image)


def _environment(region: RegionPlan, inputs: ResolvedInputs) -> dict[str, str]:
    public = region.autoscaled[0].public_address
    env = {
        "CLUSTER_CONFIG_FILE": f"{_MOUNT}/{_CONFIG}",
        "NETWORK": names.network(region.sovereign, region.zone),
        "FIREWALL": names.firewall(region.sovereign) if public else "",
        # It takes one key. The user-data has them all.
        "SSH_KEY": inputs.ssh_key_name,
        "PUBLIC_IPV4": str(public).lower(),
        "PUBLIC_IPV6": str(public).lower(),
    }
    return {f"HCLOUD_{name}": value for name, value in env.items() if value}


def values(region: RegionPlan, inputs: ResolvedInputs) -> Object:
    priorities: dict[str, list[str]] = {}
    for group in region.groups:
        priorities.setdefault(str(MAX_FALLBACKS + 1 - group.rank), []).append(f"^{group.name}$")
    return {
        "fullnameOverride": CHART,
        "cloudProvider": "hetzner",
        "image": {"tag": pins.AUTOSCALER},
        "autoscalingGroups": [
            {
                "name": group.name,
                "minSize": group.min,
                "maxSize": group.max,
                "instanceType": group.pool.size,
                "region": group.pool.locations[0],
            }
            for group in region.groups
        ],
        "extraArgs": {
            "v": 2,
            "scan-interval": f"{SCAN_SECONDS}s",
            "enforce-node-group-min-size": True,
            # Each size of a pool has the pool's whole room, so only this keeps their sum within it.
            **({"max-nodes-total": region.capacity} if region.caps_nodes else {}),
            "expander": "priority,least-waste",
            "skip-nodes-with-local-storage": False,
            "skip-nodes-with-system-pods": False,
        },
        "expanderPriorities": priorities,
        "extraEnv": _environment(region, inputs),
        "extraEnvSecrets": {"HCLOUD_TOKEN": {"name": SECRET, "key": "token"}},
        "extraVolumeSecrets": {"config": {"name": SECRET, "mountPath": _MOUNT}},
        # On the control plane it is dead before `destroy` deletes what it has made.
        "nodeSelector": {CONTROL_PLANE: "true"},
        "tolerations": [TOLERATE_CONTROL_PLANE],
        # CoreDNS may be what waits for a new node.
        "dnsPolicy": "Default",
        "updateStrategy": {"type": "Recreate"},
    }


ADDON = Addon(
    name=CHART,
    wanted=lambda region, history: bool(region.groups),
    # Longhorn must know where it may keep replicas before the first of these nodes joins.
    stages=(Stage("autoscaler", Phase.AFTER_BOOT, gated=True),),
    manifests=manifests,
    installed=_HELM.ref,
    ready=(_HELM.released, Running(DEPLOYMENT, RUNBOOK, CHART)),
)

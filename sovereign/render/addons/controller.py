"""Hetzner's cloud controller, for Services of the type LoadBalancer and for the Nodes of deleted servers.

k3s's own controller goes on initialising Nodes, so this one is not needed for a boot.
"""

from collections.abc import Iterator

from sovereign import pins
from sovereign.plan import RegionPlan, catalog, names
from sovereign.plan.secrets import SYSTEM
from sovereign.render.addons.model import Addon, ObjectRef, Phase, Running, Stage
from sovereign.render.addons.shapes import AddonChart
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import CONTROL_PLANE, Object, StagedManifest, make, restart_on

CHART = "hcloud-cloud-controller-manager"
_HELM = AddonChart(CHART, "https://charts.hetzner.cloud", CHART)
_DEPLOYMENT = ObjectRef("apps/v1", "Deployment", SYSTEM, CHART)
SECRET = "sovereign-cloud-controller"
RUNBOOK = "A Service has no load balancer"


def manifests(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    data = {"token": inputs.hcloud_token}
    yield StagedManifest("secrets", make("v1", "Secret", SYSTEM, SECRET, stringData=data))
    chart = _HELM.body(region, inputs, pins.CLOUD_CONTROLLER, values(region) | restart_on(inputs, data))
    yield StagedManifest("controller", chart)


def values(region: RegionPlan) -> Object:
    settings = {
        "NETWORK": names.network(region.sovereign, region.zone),
        "NETWORK_ROUTES_ENABLED": "false",
        # The check asks the metadata service, which pods may not reach.
        "NETWORK_DISABLE_ATTACHED_CHECK": "true",
        # It then asks once a minute about each Node that is not Ready, and never lists the project.
        "SERVER_CACHE_MODE": "one",
        "SERVER_CACHE_MAX_AGE": "60s",
        "LOAD_BALANCERS_LOCATION": region.location,
        "LOAD_BALANCERS_TYPE": catalog.smallest_balancer(region.capacity, services=1),
        "LOAD_BALANCERS_USE_PRIVATE_IP": "true",
        # Nodes would claim a private address in a Service's status, and so fail the health checks.
        "LOAD_BALANCERS_DISABLE_PRIVATE_INGRESS": "true",
        # The subnet is the only sign of which cluster a balancer belongs to.
        "LOAD_BALANCERS_PRIVATE_SUBNET_IP_RANGE": str(region.balancer_subnet),
    }
    env: Object = {f"HCLOUD_{name}": {"value": value} for name, value in settings.items()}
    return {
        # Its node controller would rewrite the addresses that k3s sets.
        "args": {"controllers": "service-lb-controller,cloud-node-lifecycle-controller"},
        "env": env | {"HCLOUD_TOKEN": {"valueFrom": {"secretKeyRef": {"name": SECRET, "key": "token"}}}},
        "nodeSelector": {CONTROL_PLANE: "true"},
        # It has no leader election, so two must never run at once.
        "strategy": {"type": "Recreate"},
    }


ADDON = Addon(
    name="cloud-controller",
    wanted=lambda region, history: region.cloud_controller,
    stages=(Stage("controller", Phase.AFTER_BOOT),),
    manifests=manifests,
    installed=_HELM.ref,
    ready=(_HELM.released, Running(_DEPLOYMENT, RUNBOOK, CHART)),
)

"""Cilium: its values at boot, the mesh that Pulumi adds, and the patch for a Flux repository that owns it."""

import base64
import json
from collections.abc import Iterator

from sovereign.config.tree import leaves
from sovereign.merging import merge
from sovereign.plan import RegionPlan, k3s_flags, mesh, metadata
from sovereign.plan.cilium import TUNNEL_NEEDS
from sovereign.plan.defaults import numbers
from sovereign.plan.k3s import FIRST_WITH_VALUES_SECRETS
from sovereign.plan.model import Version
from sovereign.plan.secrets import MESH_CA, SYSTEM
from sovereign.render.addons.model import Addon, Phase, Stage
from sovereign.render.addons.shapes import AddonChart
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import Object, StagedManifest, helm_release, make, nested, release_patch
from sovereign.render.text import to_yaml

METADATA_SERVICE = "169.254.169.254/32"
_HELM = AddonChart("cilium", "https://helm.cilium.io", "cilium")
_MTU = {"private": 1450, "public": 1500}
# Earlier charts make the mesh API's certificates in a hook, which a waiting Helm runs only once it is up.
_FIRST_WITHOUT_HOOK = (1, 19)
# Helm's own certificates last a year, and would renew only at an upgrade.
_RENEWED = {"auto": {"enabled": True, "method": "cronJob", "schedule": "0 0 1 * *"}}
# Kustomize replaces a custom resource's lists unless a comment on the key gives it their schema.
_MERGE_BY_NAME = json.dumps(
    {"type": "array", "x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"}
)


def boot_values(region: RegionPlan) -> Object:
    defaults = {
        "operator": {
            "replicas": min(2, len(region.control_plane)),
            "rollOutPods": True,
            # k3s's Helm job does not tolerate this taint, so it could never mend agents that fail to start.
            "setNodeTaints": False,
        },
        "rollOutCiliumPods": True,
        "envoy": {"rollOutPods": True},
        "ingressController": {"default": True} if region.sovereign.ingress == "cilium" else {},
    }
    return merge(
        defaults, _domain(region), region.sovereign.cilium.values, _wiring(region), _identity(region)
    )


def final_values(region: RegionPlan, inputs: ResolvedInputs) -> Object:
    return merge(boot_values(region), mesh_values(region, inputs), _hubble_values(region, inputs))


def _identity(region: RegionPlan) -> Object:
    return {"cluster": {"name": region.mesh_name or mesh.UNNAMED, "id": region.mesh_id}}


def _domain(region: RegionPlan) -> Object:
    domain = k3s_flags.cluster_domain(region.sovereign)
    return (
        {} if domain == k3s_flags.DEFAULT_DOMAIN else {"hubble": {"peerService": {"clusterDomain": domain}}}
    )


def _wiring(region: RegionPlan) -> Object:
    """The values that Cilium needs on these nodes, whether we install it or Flux does."""
    values: Object = {
        "kubeProxyReplacement": True,
        "k8sServiceHost": "127.0.0.1",
        "k8sServicePort": 6444,
        # The default would ignore the pod range and hand out 10.0.0.0/8.
        "ipam": {"mode": "kubernetes"},
        "routingMode": "tunnel",
        "tunnelProtocol": "vxlan",
        "MTU": _MTU[region.node_address],
    }
    if region.choices.encrypt_pod_traffic and _own_encryption(region) in (None, "wireguard"):
        values["encryption"] = {"enabled": True, "type": "wireguard"}
    if region.sovereign.ingress == "cilium" and region.load_balancer:
        ports = {service.port: service.node_port for service in region.load_balancer.services}
        values["ingressController"] = {
            "enabled": True,
            "loadbalancerMode": "shared",
            "enableProxyProtocol": region.choices.proxy_protocol,
            "service": {"type": "NodePort", "insecureNodePort": ports[80], "secureNodePort": ports[443]},
        }
    return values


def _own_encryption(region: RegionPlan) -> object:
    """The kind of encryption that the operator's Helm values turn on. The chart's default is IPsec."""
    given = dict(leaves(region.sovereign.cilium.values))
    always = region.meshed or region.node_address == "public"
    chosen = given.get(("encryption", "type"), "ipsec")
    return chosen if given.get(("encryption", "enabled")) and not always else None


def _hubble_values(region: RegionPlan, inputs: ResolvedInputs) -> Object:
    """Has Hubble's certificates renewed, unless the operator or a Flux repository is in charge of them."""
    config = region.sovereign.cilium
    given = dict(leaves(config.values))
    theirs = any(place[:2] in (("hubble", "tls"), ("tls", "ca")) for place in given)
    if config.helm_release or theirs or given.get(("hubble", "enabled")) is False:
        return {}
    running = Version.of(inputs.history.k3s_version or region.k3s_version)
    # A region's own stack has no CA until the Sovereign's stack has been updated.
    usable = inputs.mesh_ca.key and running.minor >= FIRST_WITH_VALUES_SECRETS
    return {"hubble": {"tls": _RENEWED}} if usable else {}


def mesh_values(region: RegionPlan, inputs: ResolvedInputs) -> Object:
    if not region.meshed:
        return {}
    public = region.node_address == "public"
    clusters = [
        {
            "name": peer.mesh_name,
            "port": peer.mesh_port,
            "ips": [inputs.public_ips[s.name] if public else s.private_ip for s in peer.control_plane],
        }
        for peer in region.peers
    ]
    return {
        "clustermesh": {
            "useAPIServer": True,
            "config": {"enabled": True, "clusters": clusters},
            "apiserver": {
                "service": {"type": "NodePort", "nodePort": region.mesh_port},
                "tls": _RENEWED,
            },
        }
    }


def kit_patches(region: RegionPlan, inputs: ResolvedInputs) -> list[Object]:
    config = region.sovereign.cilium
    if not (release := config.helm_release):
        return []

    def patch(spec: Object) -> str:
        text = to_yaml(helm_release(release.name, spec))
        return text.replace("\n  valuesFrom:\n", f"\n  valuesFrom: # {_MERGE_BY_NAME}\n")

    identity = _identity(region) if region.meshed else {}
    values = merge(TUNNEL_NEEDS, _domain(region), _wiring(region), identity, mesh_values(region, inputs))
    # `plan` lets this through only with the IPIP dispatch, with which it works in the tunnel.
    if dict(leaves(config.values or {})).get(("bpf", "lbModeAnnotation")) is True:
        values = merge(values, {"bpf": {"lbModeAnnotation": True}})
    spec: Object = {"values": nested(release.subchart, values)}
    # Kustomize keeps the quotes of a value that it overwrites, which would turn the id into text.
    clearing = patch(_nulled(spec))
    if region.meshed and numbers(region.choices.cilium) < _FIRST_WITHOUT_HOOK:
        spec |= {action: {"disableWait": True} for action in ("install", "upgrade")}
    source = {"kind": "Secret", "name": MESH_CA, "valuesKey": "values.yaml"}
    operations = []
    if region.meshed and release.has_values_from:
        operations.append(to_yaml([{"op": "add", "path": "/spec/valuesFrom/-", "value": source}]))
    elif region.meshed:
        spec["valuesFrom"] = [source]
    return [release_patch(release.name, text) for text in (clearing, patch(spec), *operations)]


def _nulled(values: Object) -> Object:
    return {key: _nulled(value) if isinstance(value, dict) else None for key, value in values.items()}


def manifests(region: RegionPlan, inputs: ResolvedInputs) -> Iterator[StagedManifest]:
    release = region.sovereign.cilium.helm_release
    handed = release is not None
    chart = _HELM.body(region, inputs, region.choices.cilium, boot_values(region), handed_to_flux=handed)
    yield StagedManifest("cilium", chart, boot=True, keep=True, handed_to_flux=handed)
    yield StagedManifest("policy", _metadata_policy(metadata.readers(region.sovereign)), boot=True)
    if not (later := merge(mesh_values(region, inputs), _hubble_values(region, inputs))):
        return
    certificate, key = (base64.b64encode(pem.encode()).decode() for pem in inputs.mesh_ca)
    ca = nested(release.subchart if release else None, {"tls": {"ca": {"cert": certificate, "key": key}}})
    namespace = release.namespace if release else SYSTEM
    yield StagedManifest(
        "secrets", make("v1", "Secret", namespace, MESH_CA, stringData={"values.yaml": to_yaml(ca)})
    )
    if not release:
        # One Helm upgrade brings the CA and what uses it, so that no certificate comes from another CA.
        spec = {
            "valuesContent": to_yaml(later),
            "valuesSecrets": [{"name": MESH_CA, "keys": ["values.yaml"]}],
            # The CRD's default, `reinstall`, would override the chart's.
            "failurePolicy": chart["spec"]["failurePolicy"],
        }
        yield StagedManifest(
            "mesh", make("helm.cattle.io/v1", "HelmChartConfig", SYSTEM, "cilium", spec=spec)
        )


def _metadata_policy(exempt: metadata.Readers) -> Object:
    """Keeps pods from the metadata service, which would give them the user-data with its tokens and keys."""

    namespace = "k8s:io.kubernetes.pod.namespace"

    def deny(*selector: tuple[str, str, list[str]]) -> Object:
        terms = [{"key": key, "operator": operator, "values": values} for key, operator, values in selector]
        return {
            # Pods alone: NotIn would also select Cilium's own endpoints, such as that of its ingress.
            "endpointSelector": {"matchExpressions": [{"key": namespace, "operator": "Exists"}, *terms]},
            "enableDefaultDeny": {"ingress": False, "egress": False},
            "egressDeny": [{"toCIDR": [METADATA_SERVICE]}],
        }

    # A deny wins over any allow, so the rules must leave the exempt pods out.
    specs = [deny((namespace, "NotIn", list(exempt)))]
    for name, apps in exempt.items():
        specs.append(deny((namespace, "In", [name]), ("k8s:app.kubernetes.io/name", "NotIn", apps)))
    return make("cilium.io/v2", "CiliumClusterwideNetworkPolicy", None, "sovereign-metadata", specs=specs)


ADDON = Addon(
    name="cilium",
    stages=(Stage("cilium", Phase.BOOT), Stage("policy", Phase.BOOT), Stage("mesh", Phase.AFTER_BOOT)),
    manifests=manifests,
    ready=(_HELM.released,),
)

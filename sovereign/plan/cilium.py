"""Checks on Cilium's version and Helm values."""

from collections.abc import Iterator
from typing import Any

from sovereign.config.tree import leaves
from sovereign.config.types import text
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.plan import defaults, k3s_flags, known_keys, spelling
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan

# Cilium's agent exits at start when one of these has another value and pods' traffic goes through VXLAN.
TUNNEL_NEEDS: dict[str, Any] = {
    "autoDirectNodeRoutes": False,
    "directRoutingSkipUnreachable": False,
    "installNoConntrackIptablesRules": False,
    "loadBalancer": {"mode": "snat"},
    # The agent counts this as DSR, whatever the mode is. Newer ones allow it with the IPIP dispatch.
    "bpf": {"lbModeAnnotation": False},
}
_VXLAN: dict[KeyPath, str] = {("routingMode",): "tunnel", ("tunnelProtocol",): "vxlan"}
_FIRST_WITH_IPIP_IN_VXLAN = (1, 20)
# An earlier chart ignores the value.
_FIRST_WITH: dict[KeyPath, tuple[int, ...]] = {
    ("directRoutingSkipUnreachable",): (1, 16),
    ("bpf", "lbModeAnnotation"): (1, 17),
}
_RISKY_IN_A_MESH = (("hostFirewall", "enabled"), ("encryption", "nodeEncryption"))
_NEVER = object()
_INGRESS = "follows from sovereign:ingress and sovereign:loadBalancer."
_STOPS_AGENTS = "would stop every Cilium agent, because it does not work with the VXLAN tunnel."
# The agent's own names for the values that we check. `extraConfig` and `extraArgs` take these.
_OPTIONS = {
    "auto-direct-node-routes": "autoDirectNodeRoutes",
    "direct-routing-skip-unreachable": "directRoutingSkipUnreachable",
    "install-no-conntrack-iptables-rules": "installNoConntrackIptablesRules",
    "bpf-lb-mode": "loadBalancer.mode",
    "bpf-lb-mode-annotation": "bpf.lbModeAnnotation",
    "bpf-lb-dsr-dispatch": "loadBalancer.dsrDispatch",
    "cluster-name": "cluster.name",
    "cluster-id": "cluster.id",
    "ipam": "ipam.mode",
    "kube-proxy-replacement": "kubeProxyReplacement",
    "mtu": "MTU",
    "routing-mode": "routingMode",
    "tunnel-protocol": "tunnelProtocol",
    "tunnel-port": "tunnelPort",
    "enable-wireguard": "encryption.enabled",
    "enable-ipv4": "ipv4.enabled",
    "enable-ipv6": "ipv6.enabled",
    "enable-l7-proxy": "l7Proxy",
    "enable-policy": "policyEnforcementMode",
    "enable-host-firewall": "hostFirewall.enabled",
    "encrypt-node": "encryption.nodeEncryption",
}
_NO_NETWORK = "leaves a new cluster without a pod network."
_UNWISE: dict[tuple[KeyPath, object], str] = {
    (("agent",), False): _NO_NETWORK,
    (("operator", "enabled"), False): _NO_NETWORK,
    (("ipv4", "enabled"), False): _NO_NETWORK,
    (("cni", "install"), False): _NO_NETWORK,
    (("preflight", "enabled"), True): _NO_NETWORK,
    (("ipv6", "enabled"), True): "makes the agents wait for an IPv6 pod range, and nodes have none.",
    (("policyEnforcementMode",), "always"): "cuts off CoreDNS and Flux until a policy allows them.",
    (("policyEnforcementMode",), "never"): "lets pods read the tokens and keys in the metadata service.",
    **{
        ((cloud, "enabled"), True): "is for another cloud than Hetzner's."
        for cloud in ("eni", "azure", "aksbyocni", "gke", "alibabacloud")
    },
}


def _fixed(plan: Plan) -> dict[KeyPath, tuple[Any, str]]:
    """The values that we set: what the operator may still write for each, and why nothing else."""
    identity = "follows from the region's identity and ranges."
    wiring = "is how nodes without kube-proxy reach their API."
    mesh = "is part of the mesh, which is set up for you."
    tunnel = "would carry no pod traffic: Hetzner's networks and our firewall pass only the VXLAN tunnel."
    fixed: dict[KeyPath, tuple[Any, str]] = {
        ("cluster",): (_NEVER, identity),
        ("ipam", "mode"): ("kubernetes", identity),
        ("ipam", "operator"): (_NEVER, identity),
        ("k8sServiceHost",): ("127.0.0.1", wiring),
        ("k8sServicePort",): (6444, wiring),
        ("kubeProxyReplacement",): (True, wiring),
        ("MTU",): (_NEVER, "follows from the network on which nodes meet."),
        ("routingMode",): ("tunnel", tunnel),
        ("tunnelProtocol",): ("vxlan", tunnel),
        ("tunnelPort",): (8472, tunnel),
        ("tls", "ca", "key"): (_NEVER, "would be readable in user-data."),
    }
    if plan.meshed:
        for rest in ("useAPIServer", "config", "apiserver.service", "apiserver.tls.auto.method"):
            fixed["clustermesh", *rest.split(".")] = (_NEVER, mesh)
    if plan.meshed or plan.node_address == "public":
        fixed |= {("encryption", "enabled"): (True, mesh), ("encryption", "type"): ("wireguard", mesh)}
    if plan.config.ingress == "cilium":
        fixed["ingressController", "enabled"] = (True, _INGRESS)
        for rest in ["loadbalancerMode", "enableProxyProtocol", "service.type"]:
            fixed["ingressController", *rest.split(".")] = (_NEVER, _INGRESS)
        for rest in ("insecureNodePort", "secureNodePort"):
            fixed["ingressController", "service", rest] = (_NEVER, _INGRESS)
    return fixed


def _raw(plan: Plan) -> Iterator[tuple[KeyPath, KeyPath, Any]]:
    """Yield each raw option's place, the path of the Helm value that does its job, and its content."""
    for path, value in leaves(plan.config.cilium.values):
        name, content = str(path[-1]), str(text(value))
        if path[0] == "extraArgs":
            name, equals, content = content.lstrip("-").partition("=")
            content = content if equals else "true"
        if path[0] in ("extraConfig", "extraArgs") and name in _OPTIONS and value is not None:
            typed = {"true": True, "false": False, "8472": 8472}.get(content.lower(), content)
            yield ("cilium", "values", *path), tuple(_OPTIONS[name].split(".")), typed


def _written(plan: Plan) -> Iterator[tuple[KeyPath, KeyPath, Any]]:
    """Yield the Helm values in the same form."""
    return ((("cilium", "values", *path), path, value) for path, value in leaves(plan.config.cilium.values))


def problems(plan: Plan) -> Iterator[Problem]:
    fixed = _fixed(plan)
    for _, path, value in _written(plan):
        for start, (allowed, cause) in fixed.items():
            if path[: len(start)] == start and value != allowed:
                where = ("cilium", "values", *start)
                kind = DependentProblem if cause == _INGRESS else Problem
                yield kind(where, cause, "Remove it", (Edit(where),))
    yield from (_removal(where, _STOPS_AGENTS) for where, sure in _against_tunnel(plan) if sure)
    yield from _encryption(plan)


def _encryption(plan: Plan) -> Iterator[Problem]:
    named, path = plan.config.encrypt_pod_traffic, ("encryptPodTraffic",)
    if named is False and (plan.meshed or plan.node_address == "public"):
        cause = "cannot be off, because a mesh and nodes that meet at public addresses are always encrypted."
        yield DependentProblem(path, cause, "Remove it", (Edit(path),))
    elif named is not None and defaults.by_helm_value(plan.config) not in (None, named):
        cause = "contradicts cilium.values.encryption.enabled, which this file or its profile sets."
        yield Problem(path, cause, "Change that value, or remove this setting", (Edit(path),))


def _against_tunnel(plan: Plan) -> Iterator[tuple[KeyPath, bool]]:
    """Yield the place of each option that clashes with VXLAN, and whether this version surely stops."""
    # An argument overrides `extraConfig`, which overrides a Helm value.
    raw = sorted(_raw(plan), key=lambda option: "extraArgs" in option[0])
    places = {path: where for where, path, _ in (*_written(plan), *raw)}
    values = {path: value for _, path, value in (*_written(plan), *raw)}
    # With another tunnel or none, these options may work. That change draws a warning of its own.
    if any(path in _VXLAN and values[path] != _VXLAN[path] for _, path, _ in raw):
        return
    release = max(defaults.numbers(region.choices.cilium) for region in plan.regions)
    ipip = values.get(("loadBalancer", "dsrDispatch")) == "ipip"
    for path, needed in leaves(TUNNEL_NEEDS):
        value = values.get(path)
        if value in (None, "", needed) or (needed is False and str(value).lower() in ("0", "f", "false")):
            continue
        if path == ("bpf", "lbModeAnnotation") and ipip:
            if release < _FIRST_WITH_IPIP_IN_VXLAN:
                yield places[path], False
        else:
            yield places[path], release >= _FIRST_WITH.get(path, ())


def _removal(where: KeyPath, cause: str, fix: str = "Remove it") -> Problem:
    # Removing one entry of a list would renumber the others, so no command is given for that.
    return Problem(where, cause, fix, () if isinstance(where[-1], int) else (Edit(where),))


def advisories(plan: Plan) -> Iterator[Problem]:
    config = plan.config.cilium
    yield from spelling.chart_values(config.values, known_keys.CILIUM, ("cilium", "values"))
    for where, sure in _against_tunnel(plan):
        if not sure:
            yield _removal(where, "stops every agent in some versions of Cilium, with the VXLAN tunnel.")
    fixed, domain = _fixed(plan), k3s_flags.cluster_domain(plan.config)
    for where, path, value in _raw(plan):
        if (rule := fixed.get(path) or fixed.get(path[:1])) and value != rule[0]:
            yield _removal(where, rule[1])
    for where, path, value in (*_written(plan), *_raw(plan)):
        if plan.meshed and path in _RISKY_IN_A_MESH and value:
            cause = "can block a cluster's first connection to its peers' mesh API."
            yield _removal(where, cause, "If the regions do not connect, remove it")
        elif (path, value) in _UNWISE:
            yield _removal(where, _UNWISE[path, value])
        elif path == ("l7Proxy",) and value is False and plan.config.ingress == "cilium":
            yield _removal(where, "switches off the proxy that serves sovereign:ingress.")
        elif path == ("hubble", "peerService", "clusterDomain") and value != domain:
            yield _removal(where, f"is not the cluster's domain, {domain}, so Hubble's relay finds no agent.")

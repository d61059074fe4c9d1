"""Checks on Cilium's version and Helm values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sovereign.config.tree import key_path, leaves
from sovereign.config.types import text
from sovereign.data import table
from sovereign.errors import Edit, KeyPath, Problem
from sovereign.plan import defaults, k3s_flags, spelling
from sovereign.plan.followups import DependentProblem
from sovereign.plan.model import Plan

_TABLE = "plan/cilium_values"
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
_STOPS_AGENTS = "would stop every Cilium agent, because it does not work with the VXLAN tunnel."


class _FixedValue(NamedTuple):
    allowed: object
    """What the operator may still write."""
    cause: str
    kind: type[Problem]


def _fixed(plan: Plan) -> dict[KeyPath, _FixedValue]:
    """The values that we set. Without values of the operator's, the table is not even read."""
    holds = {
        None: True,
        "meshed": plan.meshed,
        "always_encrypted": _always_encrypted(plan),
        "cilium_ingress": plan.config.ingress == "cilium",
    }
    rules = table(_TABLE)["fixed"] if plan.config.cilium.values else ()
    return {
        key_path(name): _FixedValue(
            allowed, rule["cause"], DependentProblem if rule.get("dependent") else Problem
        )
        for rule in rules
        if holds[rule.get("when")]
        for name, allowed in (dict.fromkeys(rule.get("never", ()), _NEVER) | rule.get("only", {})).items()
    }


def _always_encrypted(plan: Plan) -> bool:
    return plan.meshed or plan.node_address == "public"


def _why_unwise(path: KeyPath, value: object) -> str | None:
    for rule in table(_TABLE)["unwise"]:
        if any((key_path(name), unwise) == (path, value) for name, unwise in rule["values"].items()):
            return str(rule["cause"])
    return None


def _raw(plan: Plan) -> Iterator[tuple[KeyPath, KeyPath, Any]]:
    """Yield each raw option's place, the path of the Helm value that does its job, and its content."""
    for path, value in leaves(plan.config.cilium.values):
        name, content, options = str(path[-1]), str(text(value)), table(_TABLE)["options"]
        if path[0] == "extraArgs":
            name, equals, content = content.lstrip("-").partition("=")
            content = content if equals else "true"
        if path[0] in ("extraConfig", "extraArgs") and value is not None and name in options:
            typed = {"true": True, "false": False, "8472": 8472}.get(content.lower(), content)
            yield ("cilium", "values", *path), key_path(options[name]), typed


def _written(plan: Plan) -> Iterator[tuple[KeyPath, KeyPath, Any]]:
    """Yield the Helm values in the same form."""
    return ((("cilium", "values", *path), path, value) for path, value in leaves(plan.config.cilium.values))


def problems(plan: Plan) -> Iterator[Problem]:
    fixed = _fixed(plan)
    for _, path, value in _written(plan):
        for start, (allowed, cause, kind) in fixed.items():
            if path[: len(start)] == start and value != allowed:
                where = ("cilium", "values", *start)
                yield kind(where, cause, "Remove it", (Edit(where),))
    yield from (_removal(where, _STOPS_AGENTS) for where, sure in _against_tunnel(plan) if sure)
    yield from _encryption(plan)


def _encryption(plan: Plan) -> Iterator[Problem]:
    named, path = plan.config.encrypt_pod_traffic, ("encryptPodTraffic",)
    if named is False and _always_encrypted(plan):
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
    yield from spelling.chart_values(config.values, _TABLE, ("cilium", "values"))
    for where, sure in _against_tunnel(plan):
        if not sure:
            yield _removal(where, "stops every agent in some versions of Cilium, with the VXLAN tunnel.")
    fixed, domain = _fixed(plan), k3s_flags.cluster_domain(plan.config)
    for where, path, value in _raw(plan):
        if (rule := fixed.get(path) or fixed.get(path[:1])) and value != rule.allowed:
            yield _removal(where, rule.cause)
    for where, path, value in (*_written(plan), *_raw(plan)):
        if plan.meshed and path in _RISKY_IN_A_MESH and value:
            cause = "can block a cluster's first connection to its peers' mesh API."
            yield _removal(where, cause, "If the regions do not connect, remove it")
        elif why := _why_unwise(path, value):
            yield _removal(where, why)
        elif path == ("l7Proxy",) and value is False and plan.config.ingress == "cilium":
            yield _removal(where, "switches off the proxy that serves sovereign:ingress.")
        elif path == ("hubble", "peerService", "clusterDomain") and value != domain:
            yield _removal(where, f"is not the cluster's domain, {domain}, so Hubble's relay finds no agent.")

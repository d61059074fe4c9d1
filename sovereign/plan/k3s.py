"""Checks on what is passed through to k3s."""

import re
from collections.abc import Iterator
from ipaddress import ip_address

from sovereign import pins
from sovereign.config.types import DNS_NAME, LABEL_KEY, LABEL_TEXT, camel
from sovereign.data import table
from sovereign.errors import Edit, Problem
from sovereign.plan import k3s_flags, labels, spelling
from sovereign.plan.followups import DependentProblem
from sovereign.plan.k3s_flags import FALSE, TABLE, TRUE, Flag, is_switch, known_to, listed, names
from sovereign.plan.model import Plan
from sovereign.plan.servers import RESERVED_LABEL

# HelmChartConfig has `valuesSecrets`, which carries Cilium's CA, in every release from this one on.
FIRST_WITH_VALUES_SECRETS = 33
_FIRST_FOR_PINNED_FLUX = 33
# A kubelet sets these labels itself, so it also takes them from a flag.
_KUBELETS_OWN = re.compile(
    r"(beta\.)?kubernetes\.io/(os|arch)|kubernetes\.io/hostname|beta\.kubernetes\.io/instance-type"
    r"|failure-domain\.beta\.kubernetes\.io/(zone|region)"
)


def problems(plan: Plan) -> Iterator[Problem]:
    local = any(region.storage == "local-path" for region in plan.regions)
    for place, role, flags in k3s_flags.maps(plan.config, plan.pools):
        for flag, value in flags.items():
            path = (*place, flag)
            disabled = {name.strip() for item in listed(value) for name in item.split(",")}
            if flag in names("derived") or (flag.startswith("etcd-s3") and plan.config.etcd_snapshots):
                yield Problem(path, "is derived from other settings.", "Remove it", (Edit(path),))
            elif flag == "disable" and "local-storage" in disabled:
                cause = "would leave no default StorageClass." if local else "follows from sovereign:storage."
                yield Problem(path, f"disabling local-storage {cause}", "Take it out of this list")
            elif role != "server" and _is_for_servers(flag):
                yield Problem(path, "is not known to k3s agents.", "Move it to sovereign:k3s.server")
    acted_on = _acted_on(plan)
    for given in k3s_flags.given(plan.config, plan.pools):
        if given in acted_on:
            yield from _fatal(plan, given)
    yield from _cluster_dns(plan)
    for region in plan.built if not plan.config.cilium.helm_release else ():
        if region.meshed and region.release.minor < FIRST_WITH_VALUES_SECRETS:
            yield DependentProblem(
                region.version_path,
                "is too old to take the mesh CA.",
                f"Use k3s 1.{FIRST_WITH_VALUES_SECRETS} or later",
                (Edit(region.version_path, pins.K3S),),
            )


def _is_for_servers(flag: str) -> bool:
    return flag.startswith(names("server_prefixes")) and flag not in known_to("agent")


def _acted_on(plan: Plan) -> set[Flag]:
    """Return the values that some node surely acts on. Any other bad value only draws a warning."""
    workers = any(region.capacity > len(region.control_plane) for region in plan.built)
    last = {}
    for flag in k3s_flags.given(plan.config, plan.pools):
        # Older releases skip this flag, and newer ones may have more providers.
        if flag.name == "secrets-encryption-provider":
            continue
        role, key = flag.role, flag.key
        # Labels add up. The other flags that we refuse take one value, so the last one counts.
        slot = flag.path if flag.name == "node-label" else (key, flag.name)
        if flag.path[0] != "k3s":
            # A pool's value counts on its own nodes, and leaves the others as they are.
            slot = (*flag.key_path, *slot)
        if role != "agent":
            last["server", slot] = flag
        if role != "server" and workers and key in known_to("agent"):
            last["agent", slot] = flag
    return set(last.values())


def _fatal(plan: Plan, flag: Flag) -> Iterator[Problem]:
    """Report a flag with which k3s, or a program inside it, would not start."""
    path, name, value = flag[:3]
    if is_switch(name) and name not in names("derived") and value not in (*TRUE, *FALSE):
        yield Problem(path, "is a switch, and k3s does not start with another value.", "Write true or false")
    elif (choices := table(TABLE)["choices"].get(name)) and value not in choices:
        yield Problem(path, "is not a choice that k3s starts with.", f"Use {', '.join(choices)}")
    elif name == "service-node-port-range":
        yield from _node_ports(plan, flag)
    elif name == "kube-apiserver-arg.oidc-issuer-url" and value and not value.lower().startswith("https://"):
        yield Problem(path, "is not an https address, so the API server would not start.", "Use https")
    elif name == "kube-apiserver-arg.authentication-config" and value and plan.config.oidc:
        yield DependentProblem(
            path, "cannot go with sovereign:oidc: the API server would not start.", "Keep one"
        )
    for label in flag.items if name == "node-label" else ():
        key, _, content = (part.strip() for part in label.partition("="))
        if not re.fullmatch(f"{LABEL_KEY}=({LABEL_TEXT})?", f"{key}={content}"):
            fix = "Write [prefix/]name=value, each with up to 63 letters, digits and inner -_."
            yield Problem(path, f"{label[:80]!r} is not a label, so the kubelet would not start.", fix)
        elif not labels.kubelet_may_set(key) and not _KUBELETS_OWN.fullmatch(key):
            fix = "Remove it" if RESERVED_LABEL.fullmatch(key) else "Move it to the labels of a pool"
            yield Problem(path, f"the kubelet may not set the label {key}, and would not start.", fix)


def _node_ports(plan: Plan, flag: Flag) -> Iterator[Problem]:
    path = flag.path
    balancer = plan.regions[0].load_balancer if plan.config.ingress == "cilium" else None
    ours = [s.node_port for s in balancer.services if s.port in (80, 443)] if balancer else []
    ours += sorted({region.mesh_port for region in plan.regions if region.meshed})
    if not (bounds := re.fullmatch(r"(\d{1,5})-(\d{1,5})", flag.value, re.ASCII)):
        if not flag.direct:
            return  # The API server also reads other forms, such as 30000+2767.
        yield Problem(path, "is not a range of ports.", "Write it as 30000-32767")
    elif outside := [str(port) for port in ours if not int(bounds[1]) <= port <= int(bounds[2])]:
        cause = f"leaves out {', '.join(outside)}, on which Cilium listens."
        yield DependentProblem(path, cause, "Widen it, or remove it", (Edit(path),))


def _cluster_dns(plan: Plan) -> Iterator[Problem]:
    path = ("k3s", "server", "cluster-dns")
    if (given := plan.config.k3s.server.get(path[-1])) is None:
        return
    try:
        addresses = [ip_address(text) for item in listed(given) for text in item.split(",")]
    except ValueError:
        yield Problem(path, "is not an address.", "Correct it, or remove it", (Edit(path),))
        return
    if region := next((r for r in plan.regions if any(a not in r.service_cidr for a in addresses)), None):
        cause = f"is outside {region.name}'s service range, {region.service_cidr}."
        yield DependentProblem(path, cause, "Let each region take its own", (Edit(path),))


def advisories(plan: Plan) -> Iterator[Problem]:
    acted_on = _acted_on(plan)
    for flag in k3s_flags.given(plan.config, plan.pools):
        if flag not in acted_on:
            yield from _fatal(plan, flag)
        yield from _spelling(flag)
        yield from _against_ours(plan, flag)
        yield from _items(flag)
    for region in plan.built if plan.config.gitops else ():
        too_old = region.release.minor < _FIRST_FOR_PINNED_FLUX
        if too_old and region.choices.flux == pins.FLUX_CHART:
            cause = f"Flux's chart {pins.FLUX_CHART} needs Kubernetes 1.{_FIRST_FOR_PINNED_FLUX} or later."
            yield Problem(region.version_path, cause, "Raise it, or set an older sovereign:flux.version")


def _spelling(flag: Flag) -> Iterator[Problem]:
    path, role, name = flag.key_path, flag.role, flag.key
    known = known_to(role)
    if name.endswith("-arg") and re.search(r"[\s:]", flag.name):
        yield Problem(flag.path, "has a space or a colon in the argument's name.", "Write it as name=value")
    if name in known or name in table(TABLE)["short"]:
        return
    if name in known_to("server"):
        yield Problem(path, "is not known to k3s agents, which skip it.", "Move it to sovereign:k3s.server")
    else:
        meant = spelling.nearest(name, known)
        if not meant and role == "agent":
            meant = spelling.nearest(name, known_to("server"))
        yield spelling.unknown(path, "is not a k3s flag that we know, and k3s skips unknown ones.", meant)


def _against_ours(plan: Plan, flag: Flag) -> Iterator[Problem]:
    path, name, value = flag[:3]
    if is_switch(name) and value in FALSE:
        return
    for pattern, setting in table(TABLE)["overrides"].items():
        if re.fullmatch(pattern, name) and getattr(plan.config, setting):
            yield Problem(
                path, f"overrides sovereign:{camel(setting)}.", "Remove it, and use that setting alone"
            )
    for pattern, cause in table(TABLE)["unwise"].items():
        if re.fullmatch(pattern, name) and value != "0.0.0.0":
            yield Problem(path, cause, "Remove it, unless you are sure")
    if name in names("derived"):
        yield Problem(path, f"overrides k3s's {name}, which is derived from other settings.", "Remove it")
    elif name in ("cluster-domain", "cluster-dns", "node-label") and not flag.direct:
        cause = f"overrides k3s's {name} for the kubelet alone, so other parts do not follow it."
        yield Problem(path, cause, f"Use the k3s flag {name}")
    elif name == "cluster-domain" and not re.fullmatch(DNS_NAME, k3s_flags.cluster_domain(plan.config)):
        yield Problem(path, "is not a domain name.", "Write one such as corp.internal")
    elif name == "resolv-conf" and value in ("/etc/resolv.conf", "/run/systemd/resolve/stub-resolv.conf"):
        cause = "names Ubuntu's local resolver, which pods cannot reach."
        yield Problem(path, cause, "Remove it, and set sovereign:nameservers")


def _items(flag: Flag) -> Iterator[Problem]:
    """Check the flags that take a list. Commas separate their items too."""
    for item in flag.items:
        if flag.name == "node-label" and RESERVED_LABEL.fullmatch(key := item.partition("=")[0]):
            yield Problem(flag.path, f"the label {key} is set by the cluster itself.", "Take it out")
        elif flag.name == "tls-san" and not re.fullmatch(
            rf"(?i)(\*\.)?{DNS_NAME}\.?|[\da-f]*:[\da-f]*:[\da-f:.]*", item
        ):
            fix = "Write a host name or an address, with no scheme, port or mask"
            yield Problem(flag.path, "has a name that no client would match.", fix)
        elif flag.name == "disable" and item == "coredns":
            cause = "without coredns, pods resolve no names, so Flux cannot clone its repository."
            yield Problem(flag.path, cause, "Take it out, unless a boot manifest brings another DNS server")
        elif flag.name == "disable":
            meant = spelling.nearest(item, names("components"))
            if meant not in (None, item):
                yield spelling.unknown(flag.path, f"{item} is not a part of k3s.", meant)

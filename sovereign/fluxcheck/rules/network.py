"""The rules broken-backend and stale-service-address."""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import GATEWAY, ClusterContents, Doc, Hit
from sovereign.fluxcheck.manifests import Field, dig, items, select, table, text
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import is_unknown

_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?)://|(?<![\w.$}-]))(?P<pod>[a-z0-9-]+\.)?(?P<name>[a-z0-9-]+)\.(?P<namespace>[a-z0-9-]+)"
    r"\.svc(?:\.[a-z0-9-]+)*\.?(?::(?P<port>\d+))?(?![\w:$-])"
)
_SCHEME_PORTS = {"http": "80", "https": "443"}


def _ingresses(cluster: ClusterContents) -> list[Doc]:
    return cluster.every("networking.k8s.io", "Ingress")


def backends(cluster: ClusterContents) -> Iterator[Hit]:
    for doc in _ingresses(cluster):
        for pattern in ("spec.defaultBackend.service", "spec.rules.*.http.paths.*.backend.service"):
            for at, service in select(doc.body, pattern):
                port = text(service, "port", "number") or text(service, "port", "name")
                # The AWS controller's way to say that an annotation holds the backend.
                if port != "use-annotation":
                    yield from _backend(cluster, doc, at, (doc.namespace, text(service, "name")), port)
    for doc in cluster.every(GATEWAY, "HTTPRoute") + cluster.every(GATEWAY, "GRPCRoute"):
        for at, reference in select(doc.body, "spec.rules.*.backendRefs.*"):
            if text(reference, "kind") in ("", "Service") and not text(reference, "group"):
                target = doc.target(reference)
                hits = list(_backend(cluster, doc, at, target, text(reference, "port")))
                yield from hits or _grant(cluster, doc, at, target)


def _backend(
    cluster: ClusterContents, doc: Doc, at: Field, target: tuple[str, str], port: str
) -> Iterator[Hit]:
    service = cluster.get("", "Service", *target)
    if not service:
        severity, message, fix = _missing(cluster, *target)
        yield Hit("broken-backend", severity, doc, message, fix, (*at, "name"))
    elif port and (lack := _lacks_port(service, port)):
        yield Hit("broken-backend", "error", doc, *lack, (*at, "port"))


def _grant(cluster: ClusterContents, doc: Doc, at: Field, target: tuple[str, str]) -> Iterator[Hit]:
    namespace, name = target
    if namespace == doc.namespace:
        return
    for grant in cluster.every(GATEWAY, "ReferenceGrant"):
        froms = [(text(each, "kind"), text(each, "namespace")) for each in items(grant.spec, "from")]
        tos = [text(each, "name") for each in items(grant.spec, "to") if text(each, "kind") == "Service"]
        if grant.namespace == namespace and (doc.kind, doc.namespace) in froms and {"", name} & set(tos):
            return
    message = (
        f"Service/{namespace}/{name} is in another namespace, and no ReferenceGrant there admits this route"
    )
    fix = f"Move the route to {namespace}, or add a ReferenceGrant."
    yield Hit(
        "broken-backend", "unknown" if cluster.maker(namespace, name) else "error", doc, message, fix, at
    )


def _missing(cluster: ClusterContents, namespace: str, name: str) -> tuple[Severity, str, str]:
    message = f"there is no Service/{namespace}/{name}"
    services = cluster.every("", "Service")
    near = difflib.get_close_matches(name, [each.name for each in services if each.namespace == namespace], 1)
    fix = f"Did you mean {near[0]}?" if near else "Correct the name, or add the Service."
    if twin := next((each for each in services if each.name == name), None):
        fix = f"There is one in the namespace {twin.namespace}."
    if maker := cluster.maker(namespace, name):
        return "unknown", f"{message}, unless {maker} creates it", fix
    stock = namespace in ("kube-system", "flux-system") or (namespace, name) == ("default", "kubernetes")
    if stock or is_unknown(namespace, name) or _own_chart(cluster, namespace):
        return "unknown", f"{message} in the repository", fix
    return "error", message, fix


def _own_chart(cluster: ClusterContents, namespace: str) -> bool:
    charts = cluster.every("helm.cattle.io", "HelmChart")
    return any(text(chart.spec, "targetNamespace") == namespace for chart in charts)


def _port(service: Doc, port: str) -> Any:
    ports = items(service.spec, "ports")
    return next((each for each in ports if port in (text(each, "port"), text(each, "name"))), None)


def _lacks_port(service: Doc, port: str) -> tuple[str, str] | None:
    """Return a message and a fix if the Service surely has no such port."""
    any_port = text(service.spec, "type") == "ExternalName" or is_unknown(port, service.spec.get("ports"))
    if any_port or _port(service, port):
        return None
    ports = ", ".join(text(each, "port") for each in items(service.spec, "ports")) or "it has none"
    return f"{service} has no port {port}", f"Use one that it has: {ports}."


def contested_routes(cluster: ClusterContents) -> Iterator[Hit]:
    claimed: dict[tuple[str, ...], list[tuple[str, Doc]]] = {}
    for doc in _ingresses(cluster) + cluster.every(GATEWAY, "HTTPRoute"):
        for at, listener, claim in _ingress_claims(doc) if doc.kind == "Ingress" else _route_claims(doc):
            earlier = claimed.setdefault(claim, [])
            # A route that names no listener is attached to all of them.
            rivals = (other for its, other in earlier if its == listener or "" in (its, listener))
            rival = next((other for other in rivals if other is not doc), None)
            earlier.append((listener, doc))
            if rival:
                _, host, path, *_ = claim
                message = f"{rival} also claims {host}{path}, and only one of them gets the traffic"
                fix = "Remove one, or change its host or path."
                yield Hit("broken-backend", "error", doc, message, fix, at)


def _ingress_claims(doc: Doc) -> Iterator[tuple[Field, str, tuple[str, ...]]]:
    if any(key.endswith("/canary") and value == "true" for key, value in doc.annotations.items()):
        return
    entrance = text(doc.spec, "ingressClassName") or text(doc.annotations, "kubernetes.io/ingress.class")
    listener = text(doc.annotations, "traefik.ingress.kubernetes.io/router.entrypoints")
    for rule_at, rule in select(doc.body, "spec.rules.*"):
        for at, path in select(rule, "http.paths.*", rule_at):
            # Some controllers give each Ingress its own address, so only rules that name a host can conflict.
            if host := text(rule, "host"):
                exact = text(path, "pathType") == "Exact"
                yield at, listener, (entrance, host, text(path, "path") or "/", str(exact))


def _route_claims(doc: Doc) -> Iterator[tuple[Field, str, tuple[str, ...]]]:
    for parent in items(doc.spec, "parentRefs"):
        entrance = "/".join(doc.target(parent))
        listener = text(parent, "sectionName") or text(parent, "port")
        for at, rule in select(doc.body, "spec.rules.*"):
            for match in items(rule, "matches") or [{}]:
                path = text(match, "path", "value") or "/"
                rest = table(match) | {"path": text(match, "path", "type") or "PathPrefix"}
                for host in items(doc.spec, "hostnames") or ["*"]:
                    yield at, listener, (entrance, str(host), path, json.dumps(rest, sort_keys=True))


def service_addresses(cluster: ClusterContents) -> Iterator[Hit]:
    for doc in cluster.docs:
        if not doc.unit or doc.kind == "Secret":
            continue
        for at, value in doc.strings:
            if ".svc" in value and (doc.kind in ("Job", "CronJob", "ConfigMap") or _is_env(at)):
                for line in value.splitlines():
                    for address in () if line.lstrip().startswith("#") else _ADDRESS.finditer(line):
                        if found := _stale(cluster, address):
                            yield Hit("stale-service-address", found[0], doc, *found[1:], at, address[0])


def _is_env(at: Field) -> bool:
    return any(step in tables.names("program_inputs") for step in at)


def _stale(cluster: ClusterContents, address: re.Match[str]) -> tuple[Severity, str, str] | None:
    port = address["port"] or _SCHEME_PORTS.get(address["scheme"])
    if not port:
        return None
    service = cluster.get("", "Service", address["namespace"], address["name"])
    if not service:
        severity, message, fix = _missing(cluster, address["namespace"], address["name"])
        # It may be an example, or a feature that is switched off.
        return "warning" if severity == "error" else severity, f"{address[0]}: {message}", fix
    # A headless Service's name leads to the pods themselves, on any port that they listen on.
    headless = dig(service.spec, "clusterIP") == "None"
    if not headless and (lack := _lacks_port(service, port)):
        message, fix = lack
        return "error", f"{address[0]}: {message}", fix
    exposed = _port(service, port)
    if exposed and address["scheme"] == "http" and _speaks_tls(exposed):
        return "error", f"{address[0]} is plain HTTP, but that port of {service} speaks TLS", "Use https://."
    return None


def _speaks_tls(port: Any) -> bool:
    words = set(re.split(r"[-/]", f"{text(port, 'appProtocol') or text(port, 'name')}".lower()))
    if "http" in words and "tls" not in words:
        return False
    return bool(words & {"https", "tls", "wss"}) or text(port, "port") in ("443", "8443")

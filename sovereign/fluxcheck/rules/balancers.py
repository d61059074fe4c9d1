"""The rule no-load-balancer: a Service waits for a load balancer, or our load balancer for a Service."""

import re
from collections.abc import Iterator

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import ClusterContents, Doc, Hit
from sovereign.fluxcheck.manifests import items, select, text
from sovereign.fluxcheck.model import Severity
from sovereign.fluxcheck.placeholders import is_unknown

RULE = "no-load-balancer"


def unserved_services(cluster: ClusterContents) -> Iterator[Hit]:
    if cluster.stackless or cluster.inputs.cloud_controller:
        return
    waiting = [doc for doc in cluster.every("", "Service") if _waits(cluster, doc)]
    if not waiting or any(map(tables.pattern("address_givers").search, _programs(cluster))):
        return
    message = "nothing gives a Service of type LoadBalancer an address, so it stays pending"
    fix = (
        "Turn sovereign:cloudController on, or use type: NodePort and add its nodePort to "
        "sovereign:loadBalancer.services."
    )
    for doc in waiting:
        yield Hit(RULE, "unknown" if cluster.gaps else "warning", doc, message, fix, ("spec", "type"))


def _waits(cluster: ClusterContents, doc: Doc) -> bool:
    own_way = doc.spec.get("loadBalancerClass") or doc.spec.get("externalIPs")
    behind_ours = {text(each, "nodePort") for each in items(doc.spec, "ports")} & {
        str(node_port) for _, node_port in cluster.inputs.balancer_ports
    }
    return doc.applied and text(doc.spec, "type") == "LoadBalancer" and not own_way and not behind_ours


def _programs(cluster: ClusterContents) -> Iterator[str]:
    yield from (release.chart for release in cluster.releases)
    for doc in cluster.docs:
        yield doc.kind
        yield from (str(image) for _, image in select(doc.spec, "template.spec.containers.*.image"))


def idle_node_ports(cluster: ClusterContents) -> Iterator[Hit]:
    if not cluster.inputs.balancer_ports:
        return
    used = {
        text(port, "nodePort") for doc in cluster.every("", "Service") for port in items(doc.spec, "ports")
    }
    on_host = False
    for doc in cluster.docs:
        used.update(str(port) for _, port in select(doc.spec, "template.spec.containers.*.ports.*.hostPort"))
        on_host |= doc.applied and any(on for _, on in select(doc.spec, "template.spec.hostNetwork"))
    values = " ".join(str(release.values) for release in cluster.all_releases())
    unseen = cluster.releases or cluster.gaps or cluster.operated or on_host or is_unknown(used)
    severity: Severity = "unknown" if unseen else "warning"
    for port, node_port in cluster.inputs.balancer_ports:
        if str(node_port) not in used and not re.search(rf"\b{node_port}\b", values):
            message = f"the load balancer sends port {port} to node port {node_port}, which no Service uses"
            fix = f"Give a Service nodePort: {node_port}, or correct sovereign:loadBalancer.services."
            yield Hit(RULE, severity, None, message, fix)

"""How full the nodes are whose kubelets reserve nothing."""

from collections import defaultdict
from math import ceil

from lightkube.utils.quantity import parse_quantity

from sovereign.observed.cluster import Load
from sovereign.observed.objects import has_ended
from sovereign.render.kube import Object

_UNITS = {"cpu": 1000, "memory": 2**-20}


def unreserved(nodes: list[Object]) -> dict[str, Object]:
    """The capacity of each node whose kubelet reserves no memory."""
    return {
        node["metadata"]["name"]: status["capacity"]
        for node in nodes
        if "capacity" in (status := node.get("status", {}))
        and _amount(status["capacity"], "memory") == _amount(status.get("allocatable", {}), "memory")
    }


def of_nodes(nodes: list[Object], all_pods: list[Object]) -> dict[str, Load]:
    pods = defaultdict(list)
    for pod in all_pods:
        if not has_ended(pod):
            pods[pod["spec"].get("nodeName")].append(pod["spec"])
    return {
        name: Load(
            *(int(_amount(capacity, kind)) for kind in _UNITS),
            *(ceil(sum(_requested(spec, kind) for spec in pods[name])) for kind in _UNITS),
        )
        for name, capacity in unreserved(nodes).items()
    }


def _amount(resources: Object, kind: str) -> float:
    return float(parse_quantity(resources.get(kind, "0")) or 0) * _UNITS[kind]


def _requested(spec: Object, kind: str) -> float:
    """Init containers run one at a time, beside the sidecars."""

    def of(holder: Object) -> float:
        return _amount(holder.get("resources", {}).get("requests", {}), kind)

    first = spec.get("initContainers", ())
    sidecars = sum(of(each) for each in first if each.get("restartPolicy"))
    peak = max(
        sum(map(of, spec["containers"])), *(of(each) for each in first if not each.get("restartPolicy")), 0
    )
    return max(of(spec), sidecars + peak) + _amount(spec.get("overhead", {}), kind)

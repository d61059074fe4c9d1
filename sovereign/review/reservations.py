"""Finds the nodes whose pods would no longer fit once the kubelet reserves memory and CPU."""

from collections.abc import Iterator

from sovereign.errors import Edit, Problem
from sovereign.plan import k3s_flags
from sovereign.render import topics
from sovereign.review.rollout import Rollout

EVICTION_MIB = 200
_OWN = ("kubelet-arg.kube-reserved", "kubelet-arg.system-reserved")


def reserved(memory: int, *, control_plane: bool) -> tuple[int, int]:
    """The CPU and the memory that `reserve.sh` keeps on a node with that much memory."""
    cpu, wanted = (200, 768 + memory // 16) if control_plane else (100, 384 + memory // 32)
    return cpu, min(wanted, memory // 3, 4096)


def is_overfull(rollout: Rollout, name: str) -> bool:
    node = rollout.observed.node_of(name)
    if not (node and node.load and topics.K3S in rollout.settings_due(name)):
        return False
    roles = ("all", "server" if node.control_plane else "agent")
    flags = k3s_flags.given(rollout.region.sovereign, [rollout.serving[name].pool])
    if any(flag.name in _OWN and flag.role in roles for flag in flags):
        return False
    load = node.load
    cpu, memory = reserved(load.memory, control_plane=node.control_plane)
    return load.requested_cpu + cpu > load.cpu or load.requested_memory + memory + EVICTION_MIB > load.memory


def refusals(rollout: Rollout) -> Iterator[Problem]:
    """A node that has others beside it is drained first. A lone node's pods have nowhere to go."""
    name, *others = rollout.serving
    if not others and is_overfull(rollout, name):
        given = rollout.region.sovereign.k3s.all.get("kubelet-arg", [])
        path = ("k3s", "all", "kubelet-arg")
        edits = (Edit((*path, len(given)), "kube-reserved=memory=0"),) if isinstance(given, list) else ()
        cause = f"{name} now keeps memory and CPU for k3s, and its pods' requests would no longer fit."
        fix = "Lower those requests, or add a worker. To reserve nothing for now, set kube-reserved"
        yield Problem(path, cause, fix, edits)

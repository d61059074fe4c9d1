"""What a node keeps from its pods."""

import pytest

from sovereign.render import host
from sovereign.review import reservations
from tests.render.support import HA, load


def reserved(machine, gib, role):
    machine.write("/proc/meminfo", f"MemTotal:       {gib * 2**20} kB\nMemFree:  1 kB\n")
    (machine.root / host.RESERVATIONS[1:]).parent.mkdir(exist_ok=True)
    unit = machine.read(f"/etc/systemd/system/{'k3s' if role == 'server' else 'k3s-agent'}.service")
    assert f"ExecStartPre=-/bin/bash /etc/sovereign/reserve.sh {role}" in unit.splitlines()
    assert machine.run("reserve", role) == 0
    flags = load(machine.read(host.RESERVATIONS))["kubelet-arg+"] if machine.has(host.RESERVATIONS) else []
    return dict(flag.split("=", 1) for flag in flags)


@pytest.mark.parametrize(
    ("server", "role", "gib", "kept"),
    [
        ("cp1", "server", 2, "cpu=200m,memory=682Mi"),
        ("cp1", "server", 4, "cpu=200m,memory=1024Mi"),
        ("cp1", "server", 192, "cpu=200m,memory=4096Mi"),
        ("w1", "agent", 8, "cpu=100m,memory=640Mi"),
    ],
)
def test_the_reservation_follows_the_servers_size_and_role(boot, server, role, gib, kept):
    assert reserved(boot(server, HA), gib, role) == {
        "kube-reserved": kept,
        "eviction-hard": "memory.available<200Mi,nodefs.available<5%,imagefs.available<5%",
    }


def test_a_resized_server_gets_its_new_reservation(boot):
    machine = boot("cp1")
    assert (
        reserved(machine, 4, "server") != reserved(machine, 16, "server") == reserved(machine, 16, "server")
    )


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        (["system-reserved=memory=1Gi"], ["eviction-hard"]),
        (["eviction-hard=memory.available<1Gi"], ["kube-reserved"]),
        (["kube-reserved=cpu=1", "eviction-hard=memory.available<1Gi"], []),
    ],
)
def test_what_the_operator_has_set_stays(boot, flags, left):
    assert list(reserved(boot("cp1", k3s={"all": {"kubelet-arg": flags}}), 4, "server")) == left


@pytest.mark.parametrize(("server", "role"), [("cp1", "server"), ("w1", "agent")])
def test_the_preview_computes_what_the_node_does(boot, server, role):
    machine = boot(server, HA)
    for gib in (1, 2, 4, 16, 192):
        cpu, memory = reservations.reserved(gib * 1024, control_plane=role == "server")
        found = reserved(machine, gib, role)
        assert found["kube-reserved"] == f"cpu={cpu}m,memory={memory}Mi"
        assert f"memory.available<{reservations.EVICTION_MIB}Mi" in found["eviction-hard"]

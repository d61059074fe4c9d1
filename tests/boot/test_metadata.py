"""The block on the metadata service, loaded by the real nft in a network namespace that has no way out.

The namespace `router` has the service's address. Each client runs in a cgroup that the test has made.
"""

import os
import shutil
import socket
import struct
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from sovereign.sandbox.client import wait_for
from tests.boot.network import NODE, PATIENCE, ROUTER, Network

METADATA = "169.254.169.254"
CSI, APP = "11111111-aaaa-bbbb-cccc-000000000001", "22222222-aaaa-bbbb-cccc-000000000002"
CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 20).close()"
CRICTL = f"""#!/bin/bash
[[ $* != *'^kube-system$ --label app.kubernetes.io/name=hcloud-csi '* ]] || echo '    "uid": "{CSI}",'
"""


def pod(uid):
    parent = "kubepods.slice/kubepods-burstable.slice"
    return f"{parent}/kubepods-burstable-pod{uid.replace('-', '_')}.slice/app.scope"


class Host:
    """The script and the clients see a new cgroup as their root, so no cgroup of this machine is touched."""

    def __init__(self, network, machine, folder):
        self.network, self.machine, self.cgroups = network, machine, folder / "cgroups"
        self.cgroups.mkdir()
        network.require("to mount cgroup2", "mount", "-t", "cgroup2", "none", self.cgroups)
        network.callback(subprocess.run, ["umount", self.cgroups], check=True, timeout=PATIENCE)
        self.top = self.cgroups / f"sovereign-test-{uuid.uuid4().hex[:8]}"
        network.callback(self.remove_cgroups)
        for group in ("system.slice/k3s.service", "user.slice", pod(APP)):
            (self.top / group).mkdir(parents=True)
        network.ip("router", f"address add {METADATA}/32 dev lo")
        network.ip("node", f"route add {METADATA} via {ROUTER}")
        self.service = network.listener("router", "0.0.0.0", socket.SOCK_STREAM)
        self.service.listen()
        machine.write("/sys/class/net/only7/device", "")
        machine.write("/../bin/crictl", CRICTL).chmod(0o700)
        (machine.path / "nft").unlink()
        machine.write("/../bin/nft", self.nft()).chmod(0o700)

    def nft(self):
        """nft looks for cgroups under /sys/fs/cgroup, and a level counts from the machine's root."""
        own = f's|level ([0-9]+) "|level \\1+1 "{self.top.name}/|'
        levels = "s|level 1\\+1|level 2|; s|level 2\\+1|level 3|; s|level 3\\+1|level 4|"
        mount = f"{shutil.which('mount')} -t cgroup2 none /sys/fs/cgroup"
        return (
            f"#!/bin/bash\n{mount} 2>/dev/null\n"
            f'[[ $1 == -f ]] || exec {shutil.which("nft")} "$@"\n'
            f"sed -E '{own}; {levels}' | {shutil.which('nft')} -f -\n"
        )

    def remove_cgroups(self):
        for folder, _, _ in os.walk(self.top, topdown=False):
            Path(folder).rmdir()

    def start(self, *arguments):
        clock = {"SOVEREIGN_POLL": "0.05", "SOVEREIGN_CGROUPS": self.top}
        process = self.machine.process("metadata", *arguments, clock=clock)
        child = subprocess.Popen(**process | {"args": [*self.network.inside("node"), *process["args"]]})
        self.network.callback(child.wait, PATIENCE)
        self.network.callback(child.kill)
        return child

    def reaches(self, group, address=METADATA):
        port = str(self.service.getsockname()[1])
        enter = ("bash", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.top / group)
        command = [*enter, *self.network.inside("node"), sys.executable, "-c", CONNECT, address, port]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert not result.returncode or "Connection refused" in result.stderr, result.stderr
        return not result.returncode


@pytest.fixture
def host(boot, tmp_path):
    with Network() as network:
        network.build()
        rule = "add table inet t; add chain inet t c; add rule inet t c socket transparent 1"
        network.require("nftables' socket match", *network.inside("node"), "nft", "--check", rule)
        yield Host(network, boot("w1", {"location": "fsn1", "workers": {}}), tmp_path)


def test_only_systemds_slices_reach_the_service(host):
    assert host.reaches(pod(APP)), "a pod on the host's network reaches it while there is no rule"
    assert host.start().wait(PATIENCE) == host.start().wait(PATIENCE) == 0
    assert host.reaches("system.slice/k3s.service") and host.reaches("user.slice")
    assert not host.reaches(pod(APP))
    assert host.reaches(pod(APP), ROUTER), "all other addresses stay open"


def test_a_pod_that_may_ask_gets_through_once_it_runs_and_a_flushed_rule_comes_back(host):
    host.start("keep")
    wait_for("the block", lambda: not host.reaches(pod(APP)), PATIENCE)
    (host.top / pod(CSI)).mkdir(parents=True)
    wait_for("the CSI driver to get through", lambda: host.reaches(pod(CSI)), PATIENCE)
    assert not host.reaches(pod(APP))
    host.network.run("node", "nft", "flush", "ruleset")
    wait_for("the block to come back", lambda: not host.reaches(pod(APP)), PATIENCE)


def test_a_packet_socket_does_not_get_past_the_block(host):
    """A pod on the host's network has NET_RAW by default."""
    egress = "add table netdev t; add chain netdev t c { type filter hook egress device only7 priority 0; }"
    host.network.require("nftables' egress hook", *host.network.inside("node"), "nft", "--check", egress)
    sender = host.network.open_socket("node", socket.SOCK_RAW, family=socket.AF_PACKET)

    def leaves(address):
        ends = socket.inet_aton(NODE) + socket.inet_aton(address)
        packet = struct.pack("!BBHHHBBH", 0x45, 0, 40, 0, 0, 64, socket.IPPROTO_TCP, 0) + ends + bytes(20)
        try:
            return bool(sender.sendto(b"\xff" * 6 + b"\x02" * 6 + b"\x08\x00" + packet, ("only7", 0)))
        except OSError:
            return False

    assert leaves(METADATA)
    assert host.start().wait(PATIENCE) == 0
    assert (leaves(METADATA), leaves(ROUTER)) == (False, True)


def test_the_stack_file_names_further_pods_that_may_ask(boot):
    machine = boot("cp1", cilium={"metadataAccess": {"tools": ["probe"]}})
    assert machine.read("/etc/sovereign/metadata-readers").splitlines() == [
        "kube-system hcloud-cloud-controller-manager",
        "kube-system hcloud-csi",
        "tools probe",
    ]

"""Four network namespaces, joined only to each other, so that no packet can leave them.

    node -- router -- gateway -- outside

The router plays Hetzner's network. Every link has an MTU of 1500, so only the gateway can clamp a segment.
"""

import ctypes
import os
import shutil
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.boot.machine import PUBLIC

NODE, ROUTER, GATEWAY = "10.0.128.5", "10.0.0.1", "10.0.254.2"
SERVER, LINK_LOCAL = "198.51.100.9", "169.254.7.7"
TOOLS = ("ip", "nft", "sysctl")
PATIENCE = 30


def lease(address, link):
    """What Hetzner's private DHCP gives a server. It has no default route."""
    return [
        f"address add {address}/32 dev {link}",
        f"route add {ROUTER} dev {link}",
        f"route add 10.0.0.0/16 via {ROUTER}",
    ]


class Network(ExitStack):
    def build(self):
        if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
            pytest.skip(f"needs {', '.join(missing)}")
        prefix = f"sovereign-{uuid.uuid4().hex[:8]}"
        self.names = {place: f"{prefix}-{place}" for place in ("node", "router", "gateway", "outside")}
        for place, name in self.names.items():
            self.require("network namespaces", "ip", "netns", "add", name)
            self.callback(subprocess.run, ["ip", "netns", "delete", name], check=True, timeout=PATIENCE)
            # A new namespace inherits these, and the kernel must not do the rules' work.
            settings = (
                "conf.all.rp_filter=0",
                "conf.default.rp_filter=0",
                f"ip_forward={place == 'router':d}",
            )
            self.run(place, "sysctl", "-qw", *(f"net.ipv4.{each}" for each in settings))
        nat = "add table inet t; add chain inet t c { type nat hook postrouting priority 0; }"
        self.require("NAT in the kernel's nftables", *self.inside("outside"), "nft", "--check", nat)
        for near, link, far, peer in (
            ("node", "only7", "router", "to-node"),
            ("gateway", "inner3", "router", "to-gateway"),
            ("gateway", "outer5", "outside", "wire"),
        ):
            pair = ("name", link, "type", "veth", "peer", "name", peer, "netns", self.names[far])
            self.require("veth links", "ip", "-n", self.names[near], "link", "add", *pair)
            self.ip(near, "link set dev lo up", f"link set dev {link} up")
            self.ip(far, "link set dev lo up", f"link set dev {peer} up")
        self.ip("node", *lease(NODE, "only7"))
        self.ip(
            "router",
            f"address add {ROUTER}/32 dev lo",
            f"route add {NODE} dev to-node",
            f"route add {GATEWAY} dev to-gateway",
            f"route add default via {GATEWAY}",
        )
        self.ip(
            "gateway",
            *lease(GATEWAY, "inner3"),
            f"address add {PUBLIC}/24 dev outer5",
            "route add default via 203.0.113.1",
        )
        # The outside is a neighbour that may hand any packet to the gateway.
        self.ip(
            "outside",
            "address add 203.0.113.1/24 dev wire",
            *(f"address add {address}/32 dev lo" for address in (SERVER, LINK_LOCAL)),
            f"route add default via {PUBLIC}",
        )

    def require(self, what, *command):
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        if result.returncode:
            pytest.skip(f"needs {what}: {result.stderr.strip()}")

    def inside(self, place):
        return [shutil.which("ip"), "netns", "exec", self.names[place]]

    def run(self, place, *command, text=""):
        command = [*self.inside(place), *command]
        result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def ip(self, place, *commands):
        return self.run(place, "ip", "-batch", "-", text="\n".join(commands) + "\n")

    def start(self, place, server, script, *arguments):
        """Starts one of the server's scripts with the real network tools. They act only on the namespace."""
        for tool in TOOLS:
            (server.path / tool).unlink()
            (server.path / tool).symlink_to(shutil.which(tool))
        process = server.process(script, *arguments, clock={"SOVEREIGN_POLL": "0.05"})
        child = subprocess.Popen(**process | {"args": [*self.inside(place), *process["args"]]})
        self.callback(child.wait, PATIENCE)
        self.callback(child.kill)
        return child

    def open_socket(self, place, kind=socket.SOCK_DGRAM, protocol=0, family=socket.AF_INET):
        """A socket stays in the namespace in which it was made. Only a thread of its own goes there."""

        def make():
            with Path("/run/netns", self.names[place]).open() as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                    raise OSError(os.strerror(ctypes.get_errno()))
            return socket.socket(family, kind, protocol)

        with ThreadPoolExecutor(1) as thread:
            made = self.enter_context(thread.submit(make).result())
        made.settimeout(PATIENCE)
        return made

    def sender(self, place, source, port=0):
        """A UDP socket that sends on the place's link, from an address that need not be its own."""
        made = self.open_socket(place)
        made.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"only7" if place == "node" else b"wire")
        made.bind((source, port))
        return made

    def listener(self, place, address, kind=socket.SOCK_DGRAM):
        made = self.open_socket(place, kind)
        made.bind((address, 0))
        return made

"""The plugins in a sandbox's PULUMI_HOME. Each is a script that asks the daemon for a port to serve on.

Behind that port is a stand-in, or a relay to a real plugin that the script has started.
"""

import json
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import grpc
from pulumi.runtime.proto import provider_pb2

from sovereign.sandbox import assets
from sovereign.sandbox.providers.generated import RandomStandIn, TlsStandIn
from sovereign.sandbox.providers.hcloud.provider import HcloudStandIn
from sovereign.sandbox.providers.kubernetes import KubernetesStandIn
from sovereign.sandbox.providers.protocol import JOURNALED, Servicer, journaled, parsed
from sovereign.sandbox.state import SandboxState, write

STAND_INS = {
    "hcloud": HcloudStandIn,
    "kubernetes": KubernetesStandIn,
    "tls": TlsStandIn,
    "random": RandomStandIn,
}
UNLIMITED = ("grpc.max_receive_message_length", -1)


class Relay(grpc.GenericRpcHandler):  # type: ignore[misc]
    """Passes the engine's calls on to a real plugin, and journals them."""

    def __init__(self, world: SandboxState, name: str, port: str) -> None:
        self.world, self.name = world, name
        self.channel = grpc.insecure_channel(f"127.0.0.1:{port}", [UNLIMITED, ("grpc.enable_http_proxy", 0)])

    def service(self, details: Any) -> Any:
        call, method = self.channel.unary_unary(details.method), details.method.rpartition("/")[2]

        def relay(content: bytes, context: Any) -> Any:
            if (self.name, method) == ("hcloud", "Configure"):
                content = self._confined(content)
            request = method in JOURNALED and parsed(method, content)
            with journaled(self.world, method, request) as entry:
                try:
                    return call(content)
                except grpc.RpcError as error:
                    entry["error"] = error.details()
                    context.set_trailing_metadata(error.trailing_metadata())
                    context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(relay)

    def _confined(self, content: bytes) -> bytes:
        """Whatever endpoint the stack or the program sets, the plugin gets the sandbox's."""
        request = provider_pb2.ConfigureRequest.FromString(content)
        for key in ("endpoint", "endpointHetzner"):
            request.args[key] = request.variables[f"hcloud:config:{key}"] = self.world.endpoint
        return bytes(request.SerializeToString())


def sdk_version(name: str) -> str:
    spec = find_spec(f"pulumi_{name}")
    assert spec and spec.origin
    return str(json.loads(Path(spec.origin).with_name("pulumi-plugin.json").read_text())["version"])


def install(world: SandboxState) -> None:
    """Writes a script for each provider, and answers them from now on."""
    versions = {name: sdk_version(name) for name in STAND_INS}
    pool = ThreadPoolExecutor(512)

    class Launch(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            name, real, token = self.rfile.readline().decode().rstrip("\n").split(" ", 2)
            stand_in = Servicer(STAND_INS[name](world, token), versions[name])
            handler = stand_in if real == "0" else Relay(world, name, real)
            server = grpc.server(pool, [handler], options=[("grpc.so_reuseport", 0), UNLIMITED])
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            try:
                self.wfile.write(b"%d\n" % port)
                self.rfile.read()
            finally:
                server.stop(0)
                if isinstance(handler, Relay):
                    handler.channel.close()

    launches = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Launch)
    launches.socket.listen(128)
    launches.daemon_threads = True
    port = str(launches.server_address[1])
    for name, version in versions.items():
        folder = world.folder / f"pulumi/plugins/resource-{name}-v{version}"
        script = assets.script("plugin").replace("@PORT@", port).replace("@NAME@", name)
        write(folder / f"pulumi-resource-{name}", script, 0o700)
    threading.Thread(target=launches.serve_forever, args=(60,), daemon=True).start()

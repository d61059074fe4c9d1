"""What the relay changes in the engine's calls to a real plugin."""

from types import SimpleNamespace

from pulumi.runtime.proto import provider_pb2

from sovereign.sandbox.providers.launcher import Relay
from sovereign.sandbox.state import SandboxState


def test_a_real_plugin_gets_the_sandboxs_endpoint_whatever_the_stack_sets(tmp_path):
    world, other = SandboxState(tmp_path), "http://127.0.0.1:3/v1"
    world.endpoint = "http://127.0.0.1:2/v1"
    relay = Relay(world, "hcloud", "1")
    relay.channel.close()
    relay.channel = SimpleNamespace(unary_unary=lambda _: provider_pb2.ConfigureRequest.FromString)
    request = provider_pb2.ConfigureRequest(variables={"hcloud:config:endpoint": other})
    request.args.update({"endpoint": other, "token": "kept"})
    handler = relay.service(SimpleNamespace(method="/pulumirpc.ResourceProvider/Configure"))
    passed = handler.unary_unary(request.SerializeToString(), None)
    assert dict(passed.args) == {
        "endpoint": world.endpoint,
        "endpointHetzner": world.endpoint,
        "token": "kept",
    }
    assert set(passed.variables.values()) == {world.endpoint}

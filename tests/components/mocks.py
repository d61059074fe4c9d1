"""Previews a program under Pulumi's mocks, and keeps what it declared. No address here is ever dialled."""

import base64
import gzip
import inspect
import logging
import threading
from dataclasses import dataclass, field
from unittest import mock

import pulumi
import yaml
from google.protobuf.json_format import MessageToDict, ParseDict
from pulumi.runtime import rpc
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.proto import resource_pb2

from sovereign import Sovereign, SovereignConfig
from sovereign.components import sdk
from sovereign.errors import SovereignError
from sovereign.plan.resources import KINDS
from sovereign.testing.mocks import TOKEN, Mocks, outputs
from tests.live.hetzner import bodies
from tests.live.kube.fake import Fake

PLURALS = KINDS | {"Zone": "zones", "ZoneRrset": "rrsets"}


def listed(kind, state):
    """A resource as Hetzner's API has it, from what the provider has."""
    body = state | {"protection": {"delete": state.get("deleteProtection", False)}}
    body |= {"location": {"name": state.get("location", "")}, "routes": []}
    if kind == "LoadBalancer":
        return bodies.balancer(ipv4=body.pop("ipv4"), ipv6=body.pop("ipv6"), **body)
    if kind == "Server":
        body |= {"server_type": {"name": state["serverType"]}, "primary_disk_size": state["primaryDiskSize"]}
        body |= {"public_net": {"ipv4": {"ip": state["ipv4Address"]}}, "private_net": state["networks"]}
    return body


def is_secret(value):
    return rpc.is_rpc_secret(value)


def revealed(value):
    if is_secret(value):
        return revealed(value["value"])
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    return [revealed(item) for item in value] if isinstance(value, list) else value


@dataclass
class Declared:
    urn: str
    id: str
    options: resource_pb2.RegisterResourceRequest
    wire: dict
    """Its inputs, with secrets still marked. Numbers are floats."""
    state: dict

    def __getitem__(self, key):
        return self.state[key]

    @property
    def kind(self):
        return self.options.type.rpartition(":")[2]

    @property
    def name(self):
        return self.options.name

    @property
    def files(self):
        text = gzip.decompress(base64.b64decode(self["userData"]))
        return {file["path"]: file["content"] for file in yaml.load(text, yaml.CSafeLoader)["write_files"]}

    @property
    def boot(self):
        pairs = (line.partition("=") for line in self.files["/etc/sovereign/boot.env"].splitlines())
        return {key: value.strip("'") for key, _, value in pairs}


@dataclass
class Preview:
    resources: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)
    secret_outputs: set = field(default_factory=set)
    error: str | None = None

    def all(self, kind):
        return {resource.name: resource for resource in self.resources if resource.kind == kind}

    def one(self, kind):
        (found,) = self.all(kind).values()
        return found

    def needs(self, resource):
        """All that it waits for, however indirectly."""
        by_urn, found, queue = {r.urn: r for r in self.resources}, {}, [resource]
        while queue:
            new = {urn: by_urn[urn] for urn in queue.pop().options.dependencies if urn not in found}
            found |= new
            queue += new.values()
        return list(found.values())

    def cloud(self):
        """What Hetzner would list afterwards."""
        return [
            (r.kind, r.state | {"id": int(r.id)})
            for r in self.resources
            if r.kind in PLURALS and r.id.isdecimal()
        ]


class _Engine(Mocks, MockMonitor, logging.Handler):
    """The mocks that users get, with a Hetzner project that may hold something. Each request is kept."""

    def __init__(self, cloud, stacks, known):
        Mocks.__init__(self)
        MockMonitor.__init__(self, self)
        logging.Handler.__init__(self, logging.WARNING)
        self.cloud, self.stacks, self.known = cloud, stacks, known
        self.preview, self.turn = Preview(), threading.Lock()

    def emit(self, record):
        self.preview.warnings.append(record.getMessage())

    def listing(self, plural):
        held = [listed(kind, state) for kind, state in self.cloud if PLURALS[kind] == plural]
        return held or super().listing(plural)

    def new_resource(self, args):
        """Only stack references come here."""
        outputs = {key: pulumi.Output.secret(value) for key, value in self.stacks[args.name].items()}
        return args.name, {"name": args.name, "outputs": outputs}

    def RegisterResource(self, request):
        parent = request.parent.split("::")[2] if request.parent else "pulumi:pulumi:Stack"
        chain = request.type if parent == "pulumi:pulumi:Stack" else f"{parent}${request.type}"
        urn, wire = (
            f"urn:pulumi:{pulumi.get_stack()}::fleet::{chain}::{request.name}",
            MessageToDict(request.object),
        )
        with self.turn:
            assert urn not in self.resources, f"{urn} is declared twice"
            number, inputs = len(self.resources) + 1000, revealed(wire)
            made = outputs(request.type, request.name, number, inputs) if self.known else {}
            identifier = made.pop("id", str(number)) if self.known else ""
            self.resources[urn] = self.ResourceRegistration(urn, identifier, {})
            if request.type != "pulumi:pulumi:Stack":
                self.preview.resources.append(Declared(urn, identifier, request, wire, inputs | made))
        response = resource_pb2.RegisterResourceResponse(urn=urn, id=identifier)
        made |= (
            {k: v for k, v in inputs.items() if v != rpc.UNKNOWN}
            if request.type == "pulumi:providers:hcloud"
            else {}
        )
        ParseDict({"name": inputs.get("name"), **made} if request.custom else {}, response.object)
        return response


def run(
    program, *, cloud=(), stacks=None, known=True, stack="prod", config=None, secret_keys=(), observed=None
):
    """`program` returns outputs. Without `known`, resources have none, as in a first preview."""
    engine = _Engine(cloud, stacks or {}, known)
    preview, logger = engine.preview, logging.Logger("pulumi")
    logger.addHandler(engine)

    async def ask(*_, **__):
        if observed is None:
            raise SovereignError("no answer.")
        return observed

    async def collect():
        given = program()
        for key, value in ((await given if inspect.isawaitable(given) else given) or {}).items():
            output = pulumi.Output.from_input(value)
            preview.outputs[key] = await output.future()
            preview.secret_outputs |= {key} if await output.is_secret() else set()

    def set_mocks():
        pulumi.runtime.set_mocks(engine, "fleet", stack, True, logger, engine, "org")
        pulumi.runtime.set_all_config(
            {"hcloud:token": TOKEN} if config is None else config, list(secret_keys)
        )

    client = mock.patch("sovereign.components.run.observation.KubeClient", lambda _: Fake())
    with mock.patch("sovereign.components.run.observation._ask", ask), client:
        try:
            sdk.run_alone(set_mocks, collect)
        except SovereignError as error:
            preview.error = str(error)
    return preview


def attempt(data, replace=(), **options):
    return run(
        lambda: Sovereign("s", SovereignConfig.model_validate(data), replace=replace).outputs, **options
    )


def declare(data, **options):
    preview = attempt(data, **options)
    assert preview.error is None, preview.error
    return preview

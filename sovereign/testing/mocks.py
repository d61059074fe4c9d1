"""Pulumi mocks for the providers that a Sovereign uses. They reach no network."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pulumi

from sovereign.components import sdk
from sovereign.plan import catalog, names

Json = dict[str, Any]
TOKEN = "the-hetzner-token"


@dataclass(frozen=True)
class Declared:
    """One resource that the program has declared."""

    type: str
    name: str
    inputs: Json
    """As plain data, with secrets in clear."""


class Mocks(pulumi.runtime.Mocks):
    """An empty Hetzner project with every size in stock. Every address that it hands out is on loopback.

    Any other resource gets an id, and its inputs as its outputs. Subclass this to give it more.
    `zones` names the DNS zones that the project has.
    """

    def __init__(self, zones: Iterable[str] = ()) -> None:
        self.zones = tuple(zones)
        self.declared: list[Declared] = []
        self._numbers = itertools.count(1000)

    def install(self, project: str = "project", stack: str = "test") -> None:
        """Call this in place of `pulumi.runtime.set_mocks`. An update would wait for a real cluster."""
        pulumi.runtime.set_mocks(self, project, stack, preview=True)
        pulumi.runtime.set_config("hcloud:token", TOKEN)

    def new_resource(self, args: pulumi.runtime.MockResourceArgs) -> tuple[str | None, Json]:
        if args.typ == "sovereign:index:Sovereign" and not pulumi.runtime.is_dry_run():
            raise pulumi.RunError("Under mocks a Sovereign can only be previewed. Use `Mocks().install()`.")
        number, inputs = next(self._numbers), sdk.plain(args.inputs)
        self.declared.append(Declared(args.typ, args.name, inputs))
        made = outputs(args.typ, args.name, number, inputs)
        return made.pop("id", str(number)), {**args.inputs, **made}

    def call(self, args: pulumi.runtime.MockCallArgs) -> tuple[Json, list[tuple[str, str]]]:
        return {}, []

    def listing(self, plural: str) -> list[Json]:
        """What Hetzner's API would list of one kind."""
        if plural == "zones":
            return [{"id": n, "name": name, "mode": "primary"} for n, name in enumerate(self.zones, 1)]
        return [
            vars(size)
            | {"name": name, "architecture": size.arch}
            | {"locations": [{"name": location, "available": True} for location in size.locations]}
            for name, size in catalog.SIZES.items()
            if plural == "server_types"
        ]


def outputs(type: str, name: str, number: int, inputs: Json) -> Json:
    """What the provider would add to a resource's inputs. `number` is its id."""

    def address(number: int) -> str:
        return f"127.1.{number // 250}.{number % 250 + 1}"

    package, kind = type.partition(":")[0], type.rpartition(":")[2]
    match package, kind:
        case "hcloud", "NetworkSubnet":
            return {"id": f"{int(inputs['networkId'])}-{inputs['ipRange']}"}
        case "hcloud", "PrimaryIp":
            return {"ipAddress": address(number)}
        case "hcloud", "LoadBalancer":
            return {"ipv4": address(number), "ipv6": f"2001:db8::{number}"}
        case "hcloud", "Server":
            public = (inputs.get("publicNets") or [{}])[0]
            ip = address(int(public.get("ipv4", number))) if public.get("ipv4Enabled", True) else ""
            return {"ipv4Address": ip, "primaryDiskSize": 80, "status": "running"}
        case "hcloud", "SshKey":
            return {"fingerprint": names.fingerprint(inputs["publicKey"])}
        case "tls", "PrivateKey":
            return {"privateKeyPem": f"key-of-{name}."}
        case "tls", "SelfSignedCert" | "LocallySignedCert":
            return {"certPem": f"certificate-of-{name}."}
        case "tls", "CertRequest":
            return {"certRequestPem": f"request-of-{name}."}
        case "random", "RandomPassword" | "RandomBytes":
            return {"result" if kind == "RandomPassword" else "base64": f"random-{name}."}
    return {}

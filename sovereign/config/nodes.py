"""The settings that apply to every server, and those of the firewall and the load balancer."""

from ipaddress import IPv4Address
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from sovereign.config.secret import Secret
from sovereign.config.types import (
    BaseUrl,
    Cidr,
    Filled,
    Int,
    Model,
    Port,
    Seconds,
    Text,
    Url,
    matching,
    spelled,
)

FlagName = Annotated[Text, matching(r"[a-z][a-z0-9-]*", "a k3s flag", "Write its name, with no -- or +")]


def _one_value(value: object) -> object:
    if value is None or isinstance(value, dict):
        raise ValueError("must be one value or a list.\nWrite true, some text, or [name=value, other=value]")
    return str(value) if isinstance(value, float) else value


FlagValue = Annotated[
    Annotated[
        bool | int | str, BeforeValidator(_one_value, json_schema_input_type=bool | float | str), Tag("<one>")
    ]
    | Annotated[list[Text], Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list | tuple) else "<one>"),
]
Flags = dict[FlagName, FlagValue]


def _resolver(text: str) -> str:
    try:
        address = IPv4Address(text)
    except ValueError:
        raise ValueError(
            "is not an IPv4 address, and pods have no IPv6.\nWrite one such as 1.1.1.1"
        ) from None
    if address.is_loopback or address.is_unspecified or address.is_multicast or address.is_link_local:
        raise ValueError("is not an address that pods can reach.\nWrite that of a resolver, such as 1.1.1.1")
    return text


Nameserver = Annotated[Text, AfterValidator(_resolver)]
# apt takes a name that ends in a dash as a request to remove the package.
Package = Annotated[
    Text, matching(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]", "a package's name", "Write one such as htop")
]
Packages = Annotated[tuple[Package, ...], Field(max_length=100)]
Image = Annotated[Text, matching(r"[\w.-]+", "an image's name or id", "Leave it out")]


class K3sConfig(Model):
    all: Flags = Field(default_factory=dict)
    """Further `config.yaml` keys for every node. Lists add to ours."""
    server: Flags = Field(default_factory=dict)
    """The same, for control-plane servers."""
    agent: Flags = Field(default_factory=dict)
    """The same, for workers."""


class OidcConfig(Model):
    issuer_url: Annotated[Text, matching(r"https://\S+", "an https address", "Kubernetes takes no other")]
    """The issuer that the API server trusts."""
    client_id: Filled
    """The audience of its tokens."""
    username_claim: Filled = "sub"
    """The claim that names the user."""
    username_prefix: Filled = "oidc:"
    """Put before every user name."""
    groups_claim: Filled = "groups"
    """The claim that lists the user's groups."""
    groups_prefix: Filled = "oidc:"
    """Put before every group name."""


class Mirror(Model):
    endpoints: Annotated[tuple[BaseUrl, ...], Field(min_length=1)]
    """Where to pull from instead."""
    rewrite: dict[str, Text] = Field(default_factory=dict)
    """Regular expressions for image names, each with its replacement."""


class Login(Model):
    username: Filled
    """The user."""
    password: Secret
    """The password. It is in user-data, since nodes need it before Kubernetes runs."""


class RegistriesConfig(Model):
    mirrors: dict[Filled, Mirror] = Field(default_factory=dict)
    """Mirrors, by the registry they stand in for."""
    logins: dict[Filled, Login] = Field(default_factory=dict)
    """Credentials, by host."""


class NodeFile(Model):
    path: Annotated[
        Text,
        matching(
            r"(?!/etc/(rancher|sovereign)/|.*/local-storage\.yaml)(/(?!\.\.?(/|$))[^/\n]+)+",
            "a free absolute path",
            "Choose one outside /etc/rancher and /etc/sovereign; k3s settings go in sovereign:k3s",
        ),
    ]
    """Where it goes."""
    content: Secret
    """Its text. It also travels in the user-data of new servers."""
    mode: Annotated[Text, matching(r"0[0-7]{3}", "a file mode", 'Write it in quotes, as "0644"')] = "0644"
    """Its permissions."""
    role: Literal["all", "control-plane", "worker"] = "all"
    """Which servers get it."""
    as_built: bool = False
    """It describes the day on which the server was built, so it is never rewritten on a running server."""


class BootManifest(Model):
    url: Annotated[Url, matching(r"https://.*", "an https address", "It is applied as cluster admin")]
    """A manifest that the first server applies before Cilium, such as CRDs that Cilium looks for."""
    sha256: Annotated[Text, matching(r"[0-9a-f]{64}", "a SHA-256", "Give all 64 digits")] | None = None
    """Its checksum."""


class Service(Model):
    port: Port
    """The public TCP port."""
    node_port: Port
    """The port on which the nodes listen."""
    proxy_protocol: bool | None = None
    """Whether to send the PROXY header. Default: as `loadBalancer.proxyProtocol` on 80 and 443, else no."""


class LoadBalancerConfig(Model):
    type: Annotated[Literal["lb11", "lb21", "lb31"], spelled("lb11", "lb21", "lb31")] | None = None
    """Default: the smallest that fits the region's nodes and services."""
    proxy_protocol: bool | None = None
    """Pass the client's address to the ingress. Default: on for a new cluster with `ingress: cilium`."""
    services: tuple[Service, ...] = ()
    """Services beside 80 and 443, or in their place."""


class FirewallRule(Model):
    port: Annotated[Text, matching(r"\d{1,5}(-\d{1,5})?", "a port or a range", "Write 53 or 8000-8010")]
    """A port or a range to open on every server's public address."""
    protocol: Annotated[Literal["tcp", "udp"], spelled("tcp", "udp")] = "tcp"
    """`tcp` or `udp`."""
    sources: Annotated[tuple[Cidr, ...], Field(min_length=1, max_length=100)] = ("0.0.0.0/0", "::/0")
    """Who may connect."""


class Timeouts(Model):
    private_address: Seconds = 300
    """Seconds that a server waits for its private address, per attempt."""
    stage: Seconds = 600
    """Seconds for one attempt at a boot stage."""
    api: Seconds = 900
    """Seconds that `up` waits for a new cluster's API."""
    boot: Seconds = 1200
    """Seconds that `up` waits for the boot stages."""
    nodes: Seconds = 900
    """Seconds that `up` waits for nodes to join or come back."""
    drain: Seconds = 600
    """Seconds for draining one node."""
    upgrade: Seconds = 900
    """Seconds that an upgrade may go without finishing a node."""
    probe: Annotated[Int, Field(ge=1, le=120)] = 10
    """Seconds after which a running cluster counts as unreachable."""

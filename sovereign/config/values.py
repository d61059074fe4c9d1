"""Values that end up in a cluster: Flux variables and the entries of Secrets."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag

from sovereign.config.secret import Secret, is_output
from sovereign.config.types import Int, LabelKey, Labels, Model, Name, ObjectName, Text, matching


class Address(Model):
    """An address that is only known once the region exists."""

    source: Literal["loadBalancerIp", "controlPlaneIp", "controlPlanePrivateIp"] = Field(alias="from")
    """Which of the region's addresses to take."""


class Derived(Model):
    """Something that the program holds and the stack file need not repeat."""

    source: Literal["hcloudToken", "workerCloudInit", "networkName", "firewallName", "sshKeyName"] = Field(
        alias="from"
    )
    """What to take. `workerCloudInit` is the base64 of a cloud-config that joins a worker to the region."""


class Generated(Model):
    """A random value, made once and kept in Pulumi's encrypted state."""

    generate: Annotated[Int, Field(ge=8, le=1024)]
    """How many letters and digits, or with `base64` how many bytes."""
    base64: bool = False
    """Random bytes in base64, in place of letters and digits."""
    per_region: bool = False
    """A different value in each region."""
    confirm_change: Text | None = None
    """Allows one change that replaces the value. The refusal prints what to write here."""


def _one_line(value: str | Secret) -> str | Secret:
    if Secret.of(value).fails(lambda text: "\n" not in text):
        raise ValueError("has a line break, which Flux would drop.\nWrite it on one line, or as base64")
    return value


def _has(value: object, key: str) -> bool:
    return isinstance(value, dict) and key in value


def _variable_kind(value: object) -> str:
    if isinstance(value, Secret) or is_output(value):
        return "<secret>"
    return "<address>" if isinstance(value, Address) or _has(value, "from") else "<text>"


def _entry_kind(value: object) -> str:
    if isinstance(value, Derived) or _has(value, "from"):
        return "<derived>"
    return "<generated>" if isinstance(value, dict | Generated) else "<secret>"


VariableName = Annotated[
    Text,
    matching(
        r"[_a-zA-Z]\w{0,252}", "a Flux variable name", "Use letters, digits and _, and no digit in front"
    ),
]
VariableValue = Annotated[
    Annotated[Text, AfterValidator(_one_line), Tag("<text>")]
    | Annotated[Secret, AfterValidator(_one_line), Tag("<secret>")]
    | Annotated[Address, Tag("<address>")],
    Discriminator(_variable_kind),
]
Variables = dict[VariableName, VariableValue]

EntryName = Annotated[
    Text, matching(r"(?!\.\.|\.$)[\w.-]{1,253}", "a Secret's key", "Use letters, digits and -_.")
]
SecretEntry = Annotated[
    Annotated[Secret, Tag("<secret>")]
    | Annotated[Generated, Tag("<generated>")]
    | Annotated[Derived, Tag("<derived>")],
    Discriminator(_entry_kind),
]


class SecretName(Model):
    name: ObjectName
    """The Secret's name."""
    namespace: Name = "flux-system"
    """Its namespace, which is made if need be and never deleted."""


class SecretConfig(SecretName):
    type: Text = "Opaque"
    """Its Kubernetes type."""
    labels: Labels = Field(default_factory=dict)
    """Its labels."""
    annotations: dict[LabelKey, Text] = Field(default_factory=dict)
    """Its annotations."""
    data: dict[EntryName, SecretEntry]
    """Its entries: a secret value, `{generate: 32}`, or `{from: hcloudToken}`."""

"""The kinds of value that settings take. A validator's message is its cause, a newline, and its fix."""

import base64
import re
from collections.abc import Callable
from ipaddress import IPv4Network, ip_interface, ip_network
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    WithJsonSchema,
    model_validator,
)

DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
LABEL_TEXT = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
DNS_NAME = rf"(?=[^/]{{1,253}}(/|$)){DNS_LABEL}(\.{DNS_LABEL})*"
LABEL_KEY = rf"({DNS_NAME}/)?{LABEL_TEXT}"


def camel(name: str) -> str:
    # pydantic's own to_camel would write k3SVersion.
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=camel,
        validate_by_name=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        # An unknown key is kept so that it is refused. YAML reads `{count:3}` as "count:3" with no value.
        known = {key for name, field in cls.model_fields.items() for key in (name, field.alias)}
        return {key: value for key, value in data.items() if value is not None or key not in known}


def text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def folded(value: object) -> object:
    value = text(value)
    return value.strip().lower() if isinstance(value, str) else value


def _whole(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a whole number, not true or false.\nWrite a number")
    return value


def matching(pattern: str, what: str, fix: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            # An address may hold a password or a token.
            shown = "" if re.search(r"[@?]|://", value) else f"{value[:80]!r} "
            raise ValueError(f"{shown}is not {what}.\n{fix}")
        return value

    return AfterValidator(check)


def spelled(*choices: str) -> BeforeValidator:
    """Accept a Literal's choices in upper or lower case."""
    return BeforeValidator(lambda value: next((c for c in choices if c.lower() == folded(value)), value))


def _network(value: object) -> object:
    if not isinstance(value := text(value), str):
        return value
    try:
        interface = ip_interface(value.strip())
    except ValueError:
        raise ValueError(f"{value[:80]!r} is not an address range.\nWrite it as 192.0.2.0/24") from None
    if interface.ip != interface.network.network_address:
        fix = f"Write {interface.network} for the range, or {ip_network(interface.ip)} for that one address"
        raise ValueError(f"{value} has host bits set.\n{fix}")
    return str(interface.network)


def _ssh_key(value: str) -> str:
    if "PRIVATE KEY" in value:
        raise ValueError("this is a private key.\nGive the line in the .pub file beside it")
    if "\n" in value.strip():
        raise ValueError("has several lines.\nGive each key an entry of its own, on one line")
    kind, body, *comment = [*value.split(), "", ""]
    try:
        blob = base64.b64decode(body, validate=True)
    except ValueError:
        blob = b""
    fields = []
    while len(blob) >= 4 + (size := int.from_bytes(blob[:4])):
        fields.append(blob[4 : 4 + size])
        blob = blob[4 + size :]
    if blob or len(fields) < 2 or fields[0] != kind.encode():
        raise ValueError("is not a whole OpenSSH public key.\nPaste the one line of its .pub file")
    return " ".join([kind, body, *comment]).strip()


def _once_each(keys: tuple[str, ...]) -> tuple[str, ...]:
    # Hetzner identifies a key by its fingerprint, so keys that differ only in their comment are one key.
    return tuple({key.split()[1]: key for key in keys}.values())


def _json_type(*names: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(names)})


def _strip(characters: str) -> Callable[[str], str]:
    return lambda value: value.removesuffix(characters)


Text = Annotated[str, BeforeValidator(text), _json_type("string", "number", "boolean")]
Filled = Annotated[Text, matching(r"(?s).*\S.*", "a value", "Give it one, or leave the key out")]
Folded = Annotated[str, BeforeValidator(folded), _json_type("string", "number")]
Int = Annotated[int, BeforeValidator(_whole)]
Port = Annotated[Int, Field(ge=1, le=65535)]
Seconds = Annotated[Int, Field(ge=1, le=86400)]
Values = dict[str, JsonValue]

Name = Annotated[
    Text, matching(DNS_LABEL, "a valid name", "Use up to 63 lower-case letters, digits and inner dashes")
]
RegionName = Annotated[Name, BeforeValidator(folded)]
ObjectName = Annotated[
    Text, matching(DNS_NAME, "a Kubernetes name", "Use lower-case letters, digits, inner dashes and dots")
]
StackName = Annotated[Text, matching(r"([\w.-]+/){0,2}[\w.-]+", "a stack name", "See `pulumi stack ls`")]
Domain = Annotated[
    Folded,
    AfterValidator(_strip(".")),
    matching(
        rf"(?=.*\.[a-z][^.]*$){DNS_NAME}",
        "a domain name",
        "Write two or more labels, as in example.org, with no scheme; give other alphabets in xn-- form",
    ),
]
Url = Annotated[
    Text,
    matching(
        r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[!-~]*)?",
        "an http(s) address",
        "Write it as https://host/path, with no user or password",
    ),
]
BaseUrl = Annotated[Url, AfterValidator(_strip("/"))]
LabelKey = Annotated[
    Text, matching(LABEL_KEY, "a label key", "Use [prefix/]name, with up to 63 letters, digits and inner -_.")
]
LabelValue = Annotated[
    Text, matching(f"({LABEL_TEXT})?", "a label value", "Use up to 63 letters, digits and inner -_.")
]
Labels = dict[LabelKey, LabelValue]
Taint = Annotated[
    Text,
    matching(
        rf"{LABEL_KEY}(=({LABEL_TEXT})?)?:(NoSchedule|PreferNoSchedule|NoExecute)",
        "a taint",
        "Write key=value:NoSchedule (or PreferNoSchedule, NoExecute)",
    ),
]
Cidr = Annotated[str, BeforeValidator(_network)]
Range = Annotated[IPv4Network, BeforeValidator(_network), _json_type("string")]
SshKeyLine = Annotated[str, AfterValidator(_ssh_key)]
SshKeys = Annotated[tuple[SshKeyLine, ...], AfterValidator(_once_each)]
Duration = Annotated[Text, matching(r"(\d+(\.\d+)?(ms|s|m|h))+", "a duration", "Write it as 90s, 5m or 1h")]
K3sVersion = Annotated[
    Folded,
    matching(
        r"v1\.\d+\.\d+\+k3s\d+",
        "an exact k3s release, and a moving version would drift",
        "Write the whole tag, in the form v1.MINOR.PATCH+k3s1",
    ),
]
ChartVersion = Annotated[
    Text,
    AfterValidator(lambda value: value.removeprefix("v")),
    matching(r"\d+\.\d+\.\d+(-[\w.-]+)?", "an exact chart version", "Write it as MAJOR.MINOR.PATCH"),
]
SizeName = Annotated[Folded, matching(r"[a-z]+\d+", "a server type", "Write one such as cpx32")]
Location = Annotated[Literal["fsn1", "nbg1", "hel1", "ash", "hil", "sin"], BeforeValidator(folded)]
StorageName = Literal["local-path", "longhorn", "hcloud-volumes"]
Storage = Annotated[StorageName, BeforeValidator(folded)]

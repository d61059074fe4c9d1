"""The stand-ins for the tls and random providers, whose resources live in Pulumi's state alone."""

import base64
import secrets
import string
from datetime import UTC, datetime, timedelta

from sovereign.sandbox.keys import cert_request, certificate, private_key
from sovereign.sandbox.providers.protocol import UNKNOWN, StandIn
from sovereign.sandbox.state import Json, require

SPECIAL = "!@#$%&*()-_=+[]{}<>:?"


def password(inputs: Json) -> str:
    classes = {
        "lower": string.ascii_lowercase,
        "upper": string.ascii_uppercase,
        "numeric": string.digits,
        "special": inputs.get("overrideSpecial") or SPECIAL,
    }
    allowed = "".join(letters for name, letters in classes.items() if inputs.get(name, True))
    pools = [letters for name, letters in classes.items() for _ in range(inputs.get(f"min{name.title()}", 0))]
    require(
        allowed and inputs["length"] >= max(1, len(pools)), "no password fits this length and these classes"
    )
    pools += [allowed] * (inputs["length"] - len(pools))
    return "".join(secrets.choice(pool) for pool in secrets.SystemRandom().sample(pools, len(pools)))


class StateOnlyStandIn(StandIn):
    """Resources that live in Pulumi's state alone."""

    def replaces(self, kind: str, outputs: Json, old: Json, new: Json) -> list[str]:
        return [key for key in sorted({*old, *new} - {"earlyRenewalHours"}) if old.get(key) != new.get(key)]

    def preview(self, kind: str, outputs: Json, old: Json, new: Json) -> Json:
        made = ("privateKeyPem", "certPem", "certRequestPem", "result", "base64", "hex")
        return (outputs or dict.fromkeys(made, UNKNOWN)) | new


class TlsStandIn(StateOnlyStandIn):
    def now(self) -> datetime:
        return datetime.now(UTC).replace(microsecond=0) + timedelta(hours=self.world.faults.clock_hours)

    def replaces(self, kind: str, outputs: Json, old: Json, new: Json) -> list[str]:
        end, early = outputs.get("validityEndTime"), timedelta(hours=new.get("earlyRenewalHours", 0))
        due = end and self.now() >= datetime.fromisoformat(end) - early
        return super().replaces(kind, outputs, old, new) + (["readyForRenewal"] if due else [])

    def create(self, kind: str, inputs: Json) -> tuple[str, Json]:
        if kind == "PrivateKey":
            made = private_key(inputs)
        elif kind == "CertRequest":
            made = {"certRequestPem": cert_request(inputs)}
        else:
            made = certificate(inputs, self.now())
        return secrets.token_hex(20), inputs | made


class RandomStandIn(StateOnlyStandIn):
    def create(self, kind: str, inputs: Json) -> tuple[str, Json]:
        if kind == "RandomPassword":
            return "none", inputs | {"result": password(inputs)}
        require(kind == "RandomBytes", f"the sandbox has no {kind}")
        data = secrets.token_bytes(inputs["length"])
        return "none", inputs | {"base64": base64.b64encode(data).decode(), "hex": data.hex()}

"""Makes keys and certificates from the tls provider's inputs, for its stand-in and for the clusters."""

from contextlib import suppress
from datetime import datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sovereign.sandbox.state import Json, RefusedError, require

CURVES: Json = {"P224": ec.SECP224R1, "P256": ec.SECP256R1, "P384": ec.SECP384R1, "P521": ec.SECP521R1}
SUBJECT = {
    "organization": NameOID.ORGANIZATION_NAME,
    "organizationalUnit": NameOID.ORGANIZATIONAL_UNIT_NAME,
    "commonName": NameOID.COMMON_NAME,
}
# In the order of x509.KeyUsage's arguments.
USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("cert_signing", "crl_signing", "encipher_only", "decipher_only"),
)
EXTENDED_USES = {
    "server_auth": ExtendedKeyUsageOID.SERVER_AUTH,
    "client_auth": ExtendedKeyUsageOID.CLIENT_AUTH,
    "any_extended": ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE,
}


def private_key(inputs: Json) -> Json:
    key: Any
    match inputs["algorithm"]:
        case "ECDSA":
            key = ec.generate_private_key(CURVES[inputs.get("ecdsaCurve", "P224")]())
        case "RSA":
            key = rsa.generate_private_key(65537, inputs.get("rsaBits", 2048))
        case "ED25519":
            key = ed25519.Ed25519PrivateKey.generate()
        case other:
            raise RefusedError(f"algorithm must be one of RSA, ECDSA, ED25519, got: {other}")

    def private(format: pem.PrivateFormat) -> str:
        return str(key.private_bytes(pem.Encoding.PEM, format, pem.NoEncryption()).decode())

    public = key.public_key().public_bytes
    # SSH has no P-224, and the real provider leaves these empty too.
    ssh = not (inputs["algorithm"] == "ECDSA" and key.key_size == 224)
    usual = (
        pem.PrivateFormat.PKCS8 if inputs["algorithm"] == "ED25519" else pem.PrivateFormat.TraditionalOpenSSL
    )
    return {
        "privateKeyPem": private(usual),
        "privateKeyPemPkcs8": private(pem.PrivateFormat.PKCS8),
        "privateKeyOpenssh": private(pem.PrivateFormat.OpenSSH) if ssh else "",
        "publicKeyPem": public(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode(),
        "publicKeyOpenssh": public(pem.Encoding.OpenSSH, pem.PublicFormat.OpenSSH).decode() + "\n"
        if ssh
        else "",
    }


def _load(text: str) -> Any:
    return pem.load_pem_private_key(text.encode(), None)


def is_pair(stem: Path) -> bool:
    with suppress(OSError, ValueError):
        cert = x509.load_pem_x509_certificate(stem.with_suffix(".crt").read_bytes())
        return bool(cert.public_key() == _load(stem.with_suffix(".key").read_text()).public_key())
    return False


def _signed(builder: Any, key: Any) -> str:
    digest = None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return str(builder.sign(key, digest).public_bytes(pem.Encoding.PEM).decode())


def cert_request(inputs: Json) -> str:
    subject = inputs.get("subject", {})
    name = x509.Name(x509.NameAttribute(oid, subject[key]) for key, oid in SUBJECT.items() if key in subject)
    builder = x509.CertificateSigningRequestBuilder(name)
    names: list[x509.GeneralName] = [x509.DNSName(each) for each in inputs.get("dnsNames", [])]
    names += [x509.IPAddress(ip_address(each)) for each in inputs.get("ipAddresses", [])]
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return _signed(builder, _load(inputs["privateKeyPem"]))


def certificate(inputs: Json, now: datetime) -> Json:
    """Signed by the CA in the inputs, or else by its own key."""
    request = x509.load_pem_x509_csr((inputs.get("certRequestPem") or cert_request(inputs)).encode())
    key = _load(inputs.get("caPrivateKeyPem") or inputs["privateKeyPem"])
    issuer = (
        x509.load_pem_x509_certificate(inputs["caCertPem"].encode()) if "caCertPem" in inputs else request
    )
    require(
        issuer.public_key() == key.public_key(), "x509: provided PrivateKey doesn't match parent's PublicKey"
    )
    uses, end = inputs["allowedUses"], now + timedelta(hours=inputs["validityPeriodHours"])
    require(set(uses) <= {*USES, *EXTENDED_USES}, f"allowedUses holds an unknown use: {uses}")
    extensions: list[tuple[Any, bool]] = [
        (x509.BasicConstraints(bool(inputs.get("isCaCertificate")), None), True),
        (x509.SubjectKeyIdentifier.from_public_key(request.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), False),
        *((extension.value, False) for extension in request.extensions),
    ]
    if set(uses) & set(USES):
        extensions.append((x509.KeyUsage(*(use in uses for use in USES)), True))
    if extended := [oid for use, oid in EXTENDED_USES.items() if use in uses]:
        extensions.append((x509.ExtendedKeyUsage(extended), False))
    builder = x509.CertificateBuilder(
        issuer.subject, request.subject, request.public_key(), x509.random_serial_number()
    )
    builder = builder.not_valid_before(now).not_valid_after(end)
    for extension, critical in extensions:
        builder = builder.add_extension(extension, critical)
    return {
        "certPem": _signed(builder, key),
        "validityStartTime": now.isoformat(),
        "validityEndTime": end.isoformat(),
        "readyForRenewal": False,
    }

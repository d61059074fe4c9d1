"""Certificates, tokens and generated values. They live in Pulumi's encrypted state and nowhere else."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pulumi
import pulumi_random as random
import pulumi_tls as tls

from sovereign.config import Secret
from sovereign.plan.secrets import Random
from sovereign.render.inputs import KeyPair

_YEAR = 365 * 24
CA_HOURS = 25 * _YEAR
ADMIN_HOURS = _YEAR
# An `up` issues a new admin certificate if the old one has expired, or expires within this time.
ADMIN_RENEWAL_HOURS = _YEAR // 2
TOKEN_LENGTH = 48


@dataclass(frozen=True)
class Pair:
    resource: pulumi.CustomResource
    certificate: pulumi.Output[str]
    key: pulumi.Output[str]


def _key(name: str, opts: pulumi.ResourceOptions) -> pulumi.Output[str]:
    return pulumi.Output.secret(
        tls.PrivateKey(name, algorithm="ECDSA", ecdsa_curve="P256", opts=opts).private_key_pem
    )


def authority(name: str, common_name: str, opts: pulumi.ResourceOptions) -> Pair:
    key = _key(name, opts)
    certificate = tls.SelfSignedCert(
        name,
        private_key_pem=key,
        is_ca_certificate=True,
        set_subject_key_id=True,
        subject={"common_name": common_name},
        allowed_uses=["cert_signing", "digital_signature", "key_encipherment"],
        validity_period_hours=CA_HOURS,
        opts=opts,
    )
    return Pair(certificate, certificate.cert_pem, key)


def admin(name: str, client_ca: Pair, opts: pulumi.ResourceOptions) -> Pair:
    key = _key(name, opts)
    subject: tls.CertRequestSubjectArgsDict = {
        "common_name": "sovereign:admin",
        "organization": "system:masters",
    }
    request = tls.CertRequest(name, private_key_pem=key, subject=subject, opts=opts)
    certificate = tls.LocallySignedCert(
        name,
        cert_request_pem=request.cert_request_pem,
        ca_cert_pem=client_ca.certificate,
        ca_private_key_pem=client_ca.key,
        allowed_uses=["client_auth", "digital_signature", "key_encipherment"],
        validity_period_hours=ADMIN_HOURS,
        early_renewal_hours=ADMIN_RENEWAL_HOURS,
        opts=opts,
    )
    return Pair(certificate, certificate.cert_pem, key)


def temporary_admin_certificate(client_ca: KeyPair) -> KeyPair:
    """Issue an admin certificate for this run only. A preview needs it while the stack's own is renewed."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    signer = serialization.load_pem_private_key(client_ca.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    certificate = x509.CertificateBuilder(
        issuer_name=x509.load_pem_x509_certificate(client_ca.certificate.encode()).subject,
        subject_name=x509.Name.from_rfc4514_string("CN=sovereign:preview,O=system:masters"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(hours=1),
    ).sign(signer, hashes.SHA256())
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return KeyPair(certificate.public_bytes(pem).decode(), private.decode())


def token(name: str, opts: pulumi.ResourceOptions, length: int = TOKEN_LENGTH) -> pulumi.Output[str]:
    return pulumi.Output.secret(random.RandomPassword(name, length=length, special=False, opts=opts).result)


def generate(prefix: str, wanted: Random, opts: pulumi.ResourceOptions) -> pulumi.Output[str]:
    name = f"{prefix}/{wanted.name}"
    if wanted.spec.base64:
        return pulumi.Output.secret(random.RandomBytes(name, length=wanted.spec.generate, opts=opts).base64)
    return token(name, opts, wanted.spec.generate)


def opened(secret: Secret) -> pulumi.Output[str]:
    return pulumi.Output.secret(secret.open())

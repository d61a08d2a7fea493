"""The webhook's certificates, and the bundle by which the API server trusts those of all replicas.

Each replica signs its own, so no key is ever stored or shared.
"""

import base64
import ipaddress
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=30)
_CLOCK_SKEW = timedelta(hours=1)
_MOST_IN_BUNDLE = 16
"""Each pod that is replaced leaves one behind."""


class Identity(NamedTuple):
    """A certificate with its key."""

    host: str
    certificate: x509.Certificate
    pem: bytes
    """The key and the certificate."""


def new_identity(host: str, replica: str, now: datetime) -> Identity:
    """`host` is the name by which the API server calls the webhook."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, replica[:64])])
    name: x509.GeneralName = x509.DNSName(host)
    with suppress(ValueError):
        name = x509.IPAddress(ipaddress.ip_address(host))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return Identity(host, certificate, private + certificate.public_bytes(Encoding.PEM))


def bundle_with(bundle: str, own: Collection[x509.Certificate], now: datetime) -> str | None:
    """The `caBundle` with our certificates in it, or None if it has them.

    It drops those that have expired, those of our earlier processes, and the oldest of too many.
    """
    present: list[x509.Certificate] = []
    with suppress(ValueError):
        present = x509.load_pem_x509_certificates(base64.b64decode(bundle))
    if all(each in present for each in own):
        return None
    subjects = [each.subject for each in own]
    others = [each for each in present if each.not_valid_after_utc > now and each.subject not in subjects]
    kept = [*others[max(len(others) + len(own) - _MOST_IN_BUNDLE, 0) :], *own]
    return base64.b64encode(b"".join(each.public_bytes(Encoding.PEM) for each in kept)).decode()

"""Throwaway certificate authorities, and what they sign."""

from __future__ import annotations

import datetime
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

BOTH_ENDS = (ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH)


@dataclass
class Identity:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    intermediates: bytes = b""

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM) + self.intermediates

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def save(self, folder: Path, name: str) -> tuple[Path, Path]:
        """Returns the certificate's file and the key's."""
        files = folder / f"{name}.crt", folder / f"{name}.key"
        files[0].write_bytes(self.pem)
        files[1].write_bytes(self.key_pem)
        return files


def authority(name: str, signer: Identity | None = None) -> Identity:
    return _make(name, signer, 1, [x509.BasicConstraints(ca=True, path_length=None)])


def issue(
    signer: Identity,
    name: str,
    host: str = "127.0.0.1",
    days: int = 1,
    usages: Sequence[x509.ObjectIdentifier] = BOTH_ENDS,
) -> Identity:
    """With negative `days`, it has expired."""
    names = x509.SubjectAlternativeName([_alternative_name(host)])
    identity = _make(name, signer, days, [names, x509.ExtendedKeyUsage(usages)])
    if signer.certificate.issuer != signer.certificate.subject:
        identity.intermediates = signer.pem
    return identity


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _make(name: str, signer: Identity | None, days: int, extensions: list[x509.ExtensionType]) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Test"), x509.NameAttribute(NameOID.COMMON_NAME, name)]
    )
    now = datetime.datetime.utcnow()
    builder = x509.CertificateBuilder(
        issuer_name=signer.certificate.subject if signer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=30),
        not_valid_after=now + datetime.timedelta(days=days),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return Identity(key, builder.sign(signer.key if signer else key, hashes.SHA256()))

"""A private certificate authority that signs only one server's certificate: a broker's or a coordinator's."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID

from cila.errors import StateError
from cila.files import read_or_create

AUTHORITY_FILE = "authority.pem"
# Most Pis have no clock battery, so certificates are valid at any date. This end is RFC 5280's "never".
_ALWAYS = datetime(1969, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_AUTHORITY = x509.Name.from_rfc4514_string("CN=Cila fleet authority")
_BROKER = x509.Name.from_rfc4514_string("CN=Cila broker")
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


class Authority:
    """Kept with its key in one private file. Clients trust only this one, so it is never replaced."""

    @staticmethod
    def create(path: Path) -> None:
        """Make the file, unless it exists."""
        read_or_create(path, _new_authority)

    def __init__(self, path: Path, remedy: str) -> None:
        """`remedy` says how to start again with a new authority, if there is no backup of this one."""
        try:
            key = load_pem_private_key(pem := path.read_bytes(), None)
            certificate = x509.load_pem_x509_certificate(pem)
            certificate.verify_directly_issued_by(certificate)
        except (FileNotFoundError, ValueError, InvalidSignature) as error:
            fault = "damaged" if path.exists() else "missing"
            raise StateError(f"{path} is {fault}; restore it from a backup, or {remedy}.") from error
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key, self.pem = key, certificate.public_bytes(Encoding.PEM).decode()

    def issue(self, hosts: Iterable[str]) -> bytes:
        """A new key and certificate for the broker. Devices ignore its names, but other software may not."""
        key = ec.generate_private_key(ec.SECP256R1())
        return _certify(
            key,
            _BROKER,
            self._key,
            x509.BasicConstraints(ca=False, path_length=None),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.SubjectAlternativeName(map(_general_name, hosts)),
        )


def _new_authority() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return _certify(key, _AUTHORITY, key, x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES)


def _certify(
    key: ec.EllipticCurvePrivateKey,
    subject: x509.Name,
    signer: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> bytes:
    """The key and its certificate, as PEM. Python 3.13's strict checks need the key identifiers."""
    builder = x509.CertificateBuilder(
        _AUTHORITY, subject, key.public_key(), x509.random_serial_number(), *_ALWAYS
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    certificate = builder.sign(signer, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret + certificate.public_bytes(Encoding.PEM)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)

"""A broker that the user runs. Cila does not manage its logins or access lists."""

import logging
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from cila.errors import InputError
from cila.link import Access

log = logging.getLogger(__name__)

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class External:
    def __init__(self, url: str, ca: Path | None = None) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or _PORTS[parts.scheme]
            if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/") or parts.fragment:
                raise ValueError
        except (KeyError, ValueError):  # The URL is not repeated, since it may hold a password.
            raise InputError(
                "That is not a broker's URL; write mqtt[s]://[user:password@]host[:port], "
                "with a password's punctuation percent-encoded."
            ) from None
        login = unquote(parts.username or ""), unquote(parts.password or "")
        authority = _authority(ca) if ca else None
        self._access = Access((parts.hostname,), port, *login, parts.scheme == "mqtts", authority)

    def check(self) -> None:
        """An unreachable broker is no error, since the gateway keeps reconnecting and logs the cause."""

    def running(self) -> AbstractContextManager[Access]:
        return nullcontext(self._access)

    def admit(self, device: str) -> Access:
        if self._access.username:
            log.warning(
                "%s shares the gateway's broker login; to give it its own, edit its enrolment.", device
            )
        return self._access

    def revoke(self, device: str) -> None:
        log.warning("The gateway now ignores %s; remove its login from your broker yourself.", device)

    def observer(self) -> Access:
        raise InputError("Cila keeps no logins on your own broker; make one there.")


def _authority(path: Path) -> str:
    """Only the certificates, since this goes to every device and the file may hold a key as well."""
    try:
        certificates = x509.load_pem_x509_certificates(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} holds no certificate; give the broker's authority as PEM.") from error
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)

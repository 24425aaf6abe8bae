"""A coordinator's folder: its address, its sites' public keys, and the versions that it has published."""

import fcntl
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from cryptography.hazmat.primitives.serialization import load_pem_public_key
from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from cila.errors import InputError, StateError
from cila.files import read_or_create, write_atomically
from cila.formats import Format
from cila.identity import device_name
from cila.labels import label_key
from cila.signal import Signal
from cila_edge.brokers.addresses import LOOPBACK, check_address, host_names, spare_port
from cila_edge.brokers.certificates import AUTHORITY_FILE, Authority
from cila_edge.federation.membership import Membership, new_keys
from cila_edge.federation.messages import Labelled

log = logging.getLogger(__name__)

KEPT_VERSIONS = 20
FORMAT = Format("coordinator file", 1, "see the repairs in docs/federation.md")
_OWN_NAMES = AUTHORITY_FILE, "sites", "versions", "sightings", "flower"
Body = TypeVar("Body")


class Address(Struct, frozen=True):
    listen: str
    port: int
    advertise: str | None = None
    # Every host that a site's file may hold. The certificate names them even if the network is down at start.
    past_hosts: frozenset[str] = frozenset()

    def changed(self, listen: str | None, port: int | None, advertise: str | None) -> "Address":
        check_address(listen, advertise, port=port or 0)
        return replace(
            self, listen=listen or self.listen, port=port or self.port, advertise=advertise or self.advertise
        )

    @property
    def hosts(self) -> tuple[str, ...]:
        """The names that reach the coordinator. A site's file holds the first."""
        return (self.advertise, *host_names(self.listen)) if self.advertise else host_names(self.listen)

    def __str__(self) -> str:
        host = self.hosts[0]
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"


class Contribution(Struct, frozen=True):
    """One site's own classes, in the space of its version's encoder."""

    classes: Labelled
    peaks: tuple[float, ...]
    unknown_threshold: float = field(default=0.0, name="reach")


def labels(contributions: dict[str, Contribution]) -> dict[str, str]:
    """The labels of all their classes, each under its case-folded key."""
    return {label_key(label): label for each in contributions.values() for label in each.classes.labels}


class Version(Struct, frozen=True):
    number: int
    at: float
    story: str  # Which sites it came from, for the operator.
    signal: Signal
    encoder: bytes
    contributions: dict[str, Contribution]
    lessons: dict[str, int]  # Each site's counter of changes, as of its last round.


class SiteStatus(Struct, frozen=True):
    """How a site last answered."""

    at: float
    offered: int
    finding: str  # What its gateway did with the version offered.
    trouble: str = ""  # Why it was last left out of a round, or objected to its result.


class Summary(Struct, frozen=True):
    number: int
    at: float
    story: str
    labels: list[str]


class Status(Struct, frozen=True):
    address: str
    sites: dict[str, SiteStatus | None]
    versions: list[Summary]  # Newest first.


class _SiteStatuses(Struct):
    sites: dict[str, SiteStatus]


class _File(Struct, Generic[Body]):
    format: int
    body: Body


def _encode(body: Struct) -> bytes:
    file = {"format": FORMAT.version, "checksum": FORMAT.blank_checksum, "body": body}
    return FORMAT.with_checksum(msgpack.encode(file))


class Ledger:
    """Its methods work whether or not the coordinator is running."""

    def __init__(self, folder: Path | str, *, create: bool = False) -> None:
        self.folder = Path(folder)
        found = [name for name in _OWN_NAMES if (self.folder / name).exists()]
        if (self.folder / "address").exists():
            return
        if found:
            raise StateError(
                f"{folder} holds `{found[0]}`, but `address` is missing. If it is a coordinator's folder, "
                "restore that file from a backup; if not, name another folder with --federation."
            )
        if not create:
            raise StateError(f"{folder} holds no federation; name one with --federation, or enrol a site.")
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        read_or_create(self.folder / "address", lambda: _encode(Address(LOOPBACK, spare_port())))
        log.info("Started a new federation in %s.", self.folder.resolve())

    @property
    def address(self) -> Address:
        return self._read("address", Address)

    @address.setter
    def address(self, address: Address) -> None:
        if str(address) != str(self.address) and (sites := self.sites()):
            log.warning(
                "If %s was the address in the files of %s, enrol them again.", self.address, ", ".join(sites)
            )
        address = replace(address, past_hosts=address.past_hosts | {address.hosts[0]})
        write_atomically(self.folder / "address", _encode(address))

    @property
    def authority(self) -> Authority:
        if not self.sites():
            Authority.create(self.folder / AUTHORITY_FILE)
        return Authority(self.folder / AUTHORITY_FILE, "delete it, revoke every site and enrol them again")

    def enrol(self, site: str, file: Path | str, address: Address | None = None) -> Membership:
        """Let a site in, and write the private file that it needs. An enrolled site gets a new key.

        An `address` replaces the coordinator's.
        """
        key_file, authority, (private, public) = self._key_file(site), self.authority, new_keys()
        if Path(file).exists():
            raise InputError(f"{file} exists; move it, or name another file with --out.")
        address = address or self.address
        (membership := Membership(site, str(address), authority.pem, private)).save(Path(file))
        self.address = address
        write_atomically(key_file, public.encode())
        return membership

    def revoke(self, site: str) -> None:
        """Shut a site out. The next version is without its prototypes."""
        if site not in self.sites():
            raise InputError(f"No site is called {site!r}; `cila coordinator status` lists them.")
        self._key_file(site).unlink()

    def sites(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("sites/[!.]*.pem"))

    def keys(self) -> dict[str, str]:
        """Each site's public key."""
        keys = {}
        for site in self.sites():
            try:
                load_pem_public_key(pem := (path := self.folder / f"sites/{site}.pem").read_bytes())
                keys[site] = pem.decode()
            except ValueError as error:
                raise StateError(
                    f"{path} is damaged; restore it from a backup, or enrol {site} again."
                ) from error
        return keys

    def numbers(self) -> list[int]:
        """The numbers of the stored versions, oldest first."""
        return sorted(int(path.name) for path in self.folder.glob("versions/*") if path.name.isdecimal())

    def version(self, number: int) -> Version:
        if number not in (kept := self.numbers()):
            raise InputError(f"There is no version {number}; choose from {', '.join(map(str, kept))}.")
        return self._read(f"versions/{number}", Version)

    def current(self) -> Version | None:
        return self.version(kept[-1]) if (kept := self.numbers()) else None

    def publish(self, version: Version) -> bool:
        """False if another version has taken its number, as a rollback may in the middle of a round."""
        data = _encode(version)
        is_first = read_or_create(self.folder / f"versions/{version.number}", lambda: data) == data
        for number in self.numbers()[:-KEPT_VERSIONS]:
            (self.folder / f"versions/{number}").unlink(missing_ok=True)
        return is_first

    def rollback(self, to: int | None = None) -> Version:
        """Publish an earlier version again, under a new number; by default the one before."""
        if (current := self.current()) is None or current.number == 1:
            raise InputError("There is no earlier version to return to.")
        earlier = self.version(to or current.number - 1)
        sites = self.sites()
        if not (kept := {site: it for site, it in earlier.contributions.items() if site in sites}):
            raise InputError(f"Every site of version {earlier.number} is revoked; choose another with --to.")
        story = f"Version {earlier.number} again, by the operator's rollback."
        # It takes the current `lessons` counters. With older ones, a round would start and undo the rollback.
        again = replace(earlier, number=current.number + 1, at=time.time(), story=story)
        again = replace(again, contributions=kept, lessons=current.lessons)
        return again if self.publish(again) else self.rollback(earlier.number)

    def status(self) -> Status:
        statuses, versions = self.site_statuses, []
        for version in map(self.version, reversed(self.numbers())):
            known = sorted(labels(version.contributions).values())
            versions.append(Summary(version.number, version.at, version.story, known))
        return Status(str(self.address), {site: statuses.get(site) for site in self.sites()}, versions)

    @property
    def site_statuses(self) -> dict[str, SiteStatus]:
        return self._read("sightings", _SiteStatuses).sites if (self.folder / "sightings").exists() else {}

    @site_statuses.setter
    def site_statuses(self, sites: dict[str, SiteStatus]) -> None:
        write_atomically(self.folder / "sightings", _encode(_SiteStatuses(sites)))

    @contextmanager
    def serving(self) -> Iterator[None]:
        with (self.folder / "coordinator.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StateError(f"A coordinator already serves {self.folder}; stop it first.") from None
            yield

    def _key_file(self, site: str) -> Path:
        try:
            return self.folder / f"sites/{device_name(site)}.pem"
        except InputError as error:
            raise InputError(str(error).replace("a device", "a site")) from None

    def _read(self, name: str, kind: type[Body]) -> Body:
        FORMAT.verify(data := (path := self.folder / name).read_bytes(), path)
        return FORMAT.decode(data, _File[kind], path, msgpack).body  # type: ignore[valid-type]

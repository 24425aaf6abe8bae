"""From an enrolment, a network and a sensor to the block of settings that a member is flashed with."""

import ipaddress
import zlib
from dataclasses import dataclass, field

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from cila.compatibility import SignalMismatch, channel_order
from cila.errors import InputError
from cila.identity import Enrolment
from cila.signal import Signal
from cila_device.board.member.layout import MAX_SENSOR_CHANNELS, MEMBER_FORMAT, MemberSettings


@dataclass(frozen=True)
class WiFi:
    name: str
    password: str = field(repr=False)


def pack_settings(
    sensor: Signal,
    enrolment: Enrolment | None = None,
    wifi: WiFi | None = None,
    *,
    model: Signal | None = None,
    power_w: float,
    settle_s: float = 0.0,
    sensitivity: float = 1.0,
) -> bytes:
    """The `SETTINGS_BYTES` of a `cila_member_settings_t`. They hold secrets, so put them in no readable file.

    `sensor` has the channels and units of the port's samples, and the rate and window to use until there is
    a model. `model` is the signal of an image that is flashed with them. `power_w` is the board's draw while
    it works, by which it estimates energy.
    """
    if len(sensor.channels) > MAX_SENSOR_CHANNELS:
        raise InputError(f"A board's sensor has at most {MAX_SENSOR_CHANNELS} channels; choose fewer.")
    # The two entries of a MessagePack map, which the board puts into each `Signal` that it sends.
    signal = msgspec.msgpack.encode({"channels": sensor.channels, "units": sensor.units})[1:]
    settings = MemberSettings(
        format=MEMBER_FORMAT,
        rate_hz=sensor.rate_hz,
        settle_s=settle_s,
        sensitivity=sensitivity,
        power_w=power_w,
        channels=len(sensor.channels),
        window=sensor.window,
        signal_bytes=len(signal),
    )
    _put(settings, "signal", signal, "The list of channels and units")
    if model:
        try:
            _put(settings, "feed", bytes(channel_order(sensor, model)), "The model's list of channels")
        except SignalMismatch as error:
            raise InputError(f"The board's sensor does not suit this model: {error}.") from error
    if wifi:
        _put_text(settings, "wifi_name", wifi.name, "The Wi-Fi name")
        _put_text(settings, "wifi_password", wifi.password, "The Wi-Fi password")
    if enrolment:
        _put_enrolment(settings, enrolment)
    settings.checksum = zlib.crc32(bytes(settings)[4:])
    return bytes(settings)


def _put_enrolment(settings: MemberSettings, enrolment: Enrolment) -> None:
    broker = enrolment.broker
    if not enrolment.board_key:
        raise InputError(
            "This enrolment has no key by which a board can check releases. Upgrade the gateway, "
            f"revoke {enrolment.device}, and enrol it again."
        )
    if not (hosts := [host for host in broker.hosts if _is_reachable(host)]):
        raise InputError(
            f"A board cannot reach the broker at {broker.hosts[0]}; it needs a name or an IPv4 address on "
            "its network. Start the gateway with --listen 0.0.0.0, and enrol the device again."
        )
    if broker.tls:
        _put_text(settings, "ca", _checked_authority(broker.ca), "The broker's certificate authority")
    settings.broker_port, settings.is_pinned = broker.port, broker.pinned
    _put(settings, "secret", enrolment.secret, "The secret")
    _put(settings, "board_key", enrolment.board_key, "The key for releases")
    _put(settings, "hosts", "\0".join([*hosts, "\0"]).encode(), "The list of the broker's names")
    _put_text(settings, "device", enrolment.device, "The device's name")
    _put_text(settings, "fleet", enrolment.topics.fleet, "The fleet's name")
    _put_text(settings, "username", broker.username, "The broker's user name")
    _put_text(settings, "password", broker.password, "The broker's password")


def _is_reachable(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host not in ("", "localhost")
    return address.version == 4 and not address.is_loopback


def _checked_authority(pem: str | None) -> str:
    """The firmware has one cipher suite, and no list of public authorities."""
    try:
        keys = [each.public_key() for each in x509.load_pem_x509_certificates((pem or "").encode())]
    except ValueError:
        keys = []
    if not pem or not keys or not all(map(_is_p256, keys)):
        raise InputError(
            "A board needs a broker whose authority is in the enrolment and has a P-256 key, as the "
            "gateway's own Mosquitto does. Start the gateway with --listen, and enrol the device again."
        )
    return pem


def _is_p256(key: object) -> bool:
    return isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)


def _put_text(settings: MemberSettings, name: str, text: str, what: str) -> None:
    if "\0" in text:
        raise InputError(f"{what} has a zero byte, which a board cannot store.")
    _put(settings, name, text.encode() + b"\0", what)


def _put(settings: MemberSettings, name: str, data: bytes, what: str) -> None:
    place = getattr(MemberSettings, name)
    if len(data) > place.size:
        raise InputError(f"{what} takes {len(data):,} bytes, and a board has room for {place.size:,}.")
    memoryview(settings).cast("B")[place.offset : place.offset + len(data)] = data

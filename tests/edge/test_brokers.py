"""The behaviour that both of the gateway's own brokers share, then what is special to each."""

import os
import resource
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest
from cryptography import x509
from paho.mqtt.client import CallbackAPIVersion, Client

from children import children_where, is_gone
from cila.errors import CilaError, InputError, StateError
from cila.identity import Topics
from cila.link import Link
from cila_edge.brokers import BrokerSettings, addresses, mosquitto, open_broker
from cila_edge.brokers.addresses import spare_port
from cila_edge.brokers.logins import GATEWAY, OBSERVER
from waiting import wait_until

TOPICS = Topics("0123456789ab")


def settings_for(kind):
    return BrokerSettings(listen="127.0.0.1" if kind == "mosquitto" else "", port=spare_port())


class Fleet(ExitStack):
    """A running broker, and the links that a test opens to it."""

    def __init__(self, folder, kind, settings=None):
        super().__init__()
        self.folder, self.settings, self.heard = folder, settings or settings_for(kind), {}
        self.broker = open_broker(folder, self.settings)
        self.access = self.enter_context(self.broker.running())
        self.gateway = self.join(self.access, TOPICS.up("+"))

    def dial(self, access, *topics):
        link = self.enter_context(Link(access, *topics))
        self.heard[link] = []
        return link

    def until(self, condition, limit_s=60):
        def pump():
            for link, heard in self.heard.items():
                heard += link.receive()
            return condition()

        wait_until(pump, limit_s)

    def join(self, access, *topics):
        link = self.dial(access, *topics)
        self.until(lambda: link.connected)
        return link

    def device(self, name, *topics):
        return self.join(self.broker.admit(name), TOPICS.down(name), *topics)

    def deliver(self, sender, topic, receiver, payload=b"hello", **options):
        sender.publish(topic, payload, **options)
        self.until(lambda: (topic, payload) in self.heard[receiver])

    def refuses(self, access):
        link = self.dial(access)
        self.until(lambda: "refused the login" in link.trouble)
        del self.heard[link]


@pytest.fixture(params=["embedded", "mosquitto"])
def kind(request):
    return request.param


@pytest.fixture
def fleet(tmp_path, kind):
    with Fleet(tmp_path / "a private folder", kind) as fleet:
        yield fleet


mosquitto_only = pytest.mark.parametrize("kind", ["mosquitto"])


def test_large_messages_pass_both_ways_in_order(fleet):
    device = fleet.device("kitchen")
    payloads = [os.urandom(100_000) for _ in range(5)]
    for payload in payloads:
        device.publish(TOPICS.up("kitchen"), payload)
    fleet.deliver(fleet.gateway, TOPICS.down("kitchen"), device, payloads[0])
    fleet.until(lambda: len(fleet.heard[fleet.gateway]) == 5)
    assert [payload for _, payload in fleet.heard[fleet.gateway]] == payloads


def test_only_a_right_login_gets_in(fleet):
    access = fleet.broker.admit("kitchen")
    device = fleet.join(access)
    for wrong in {"username": ""}, {"password": "wröng"}, {"password": ""}, {"username": "hall"}:
        fleet.refuses(replace(access, **wrong))
    fleet.deliver(device, TOPICS.up("kitchen"), fleet.gateway)


def test_a_device_has_only_its_own_topics(fleet):
    hall = fleet.device("hall")
    nosy = fleet.device("gateway", "#", TOPICS.down("hall"), TOPICS.up("+"))
    nosy.publish(TOPICS.up("hall"), b"not mine")
    nosy.publish(TOPICS.down("hall"), b"not mine")
    fleet.deliver(nosy, TOPICS.up("gateway"), fleet.gateway)
    fleet.deliver(hall, TOPICS.up("hall"), fleet.gateway)
    fleet.deliver(fleet.gateway, TOPICS.down("hall"), hall)
    fleet.deliver(fleet.gateway, TOPICS.down("gateway"), nosy)
    assert {topic for topic, _ in fleet.heard[nosy]} == {TOPICS.down("gateway")}
    assert {payload for _, payload in fleet.heard[hall] + fleet.heard[fleet.gateway]} == {b"hello"}


def test_an_observer_reads_plain_predictions_and_retained_messages_reach_nobody_else(fleet):
    device = fleet.device("kitchen")
    observer = fleet.join(fleet.broker.observer(), TOPICS.predictions("+"), "homeassistant/#", TOPICS.up("+"))
    fleet.deliver(device, TOPICS.up("kitchen"), fleet.gateway)
    fleet.deliver(device, TOPICS.predictions("kitchen"), observer)
    fleet.deliver(device, TOPICS.discovery("kitchen"), observer, retain=True)
    assert len(fleet.heard[observer]) == 2
    late_observer = fleet.join(fleet.broker.observer(), "homeassistant/#")
    fleet.until(lambda: fleet.heard[late_observer])
    late_device = fleet.device("hall", "homeassistant/#")
    fleet.deliver(fleet.gateway, TOPICS.down("hall"), late_device)
    assert len(fleet.heard[late_device]) == 1


def test_the_observer_cannot_publish_and_the_gateway_only_to_devices(fleet):
    device = fleet.device("kitchen")
    reader = fleet.join(fleet.broker.observer(), TOPICS.predictions("+"), "homeassistant/#")
    observer = fleet.join(fleet.broker.observer())
    for link, name in (observer, OBSERVER), (observer, "kitchen"), (fleet.gateway, GATEWAY):
        for topic in TOPICS.up, TOPICS.predictions, TOPICS.discovery:
            link.publish(topic(name), b"not allowed")
    fleet.deliver(fleet.gateway, TOPICS.down("kitchen"), device)
    fleet.deliver(device, TOPICS.up("kitchen"), fleet.gateway)
    fleet.deliver(device, TOPICS.predictions("kitchen"), reader)
    assert {payload for heard in fleet.heard.values() for _, payload in heard} == {b"hello"}


def lose_connection(access, will_topic):
    """Log in with a last will, as Home Assistant does, and then vanish."""
    client = Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set(access.username, access.password)
    if access.tls:
        client.tls_set_context(access.tls_context())
    client.will_set(will_topic, b"offline")
    client.connect(access.hosts[0], access.port)
    wait_until(lambda: client.loop(0.05) or client.is_connected())
    client.socket().close()


def test_a_last_will_needs_the_same_permission_as_any_message(fleet):
    reader = fleet.join(fleet.broker.observer(), TOPICS.predictions("+"), "homeassistant/#")
    fleet.join(device := fleet.broker.admit("kitchen"))
    lose_connection(fleet.broker.observer(), "homeassistant/status")
    lose_connection(device, TOPICS.predictions("hall"))
    lose_connection(device, TOPICS.predictions("kitchen"))
    fleet.until(lambda: (TOPICS.predictions("kitchen"), b"offline") in fleet.heard[reader])
    assert len(fleet.heard[reader]) == 1


@pytest.mark.parametrize("change", ["revoke", "admit"])
def test_revoking_or_enrolling_again_cuts_off_a_live_login(fleet, change):
    access = fleet.broker.admit("stolen")
    stolen, kept = fleet.join(access, TOPICS.down("stolen")), fleet.device("kept")
    getattr(open_broker(fleet.folder), change)("stolen")
    fleet.device("later")  # Once the broker knows this one, it knows of the change.
    fleet.refuses(access)
    stolen.publish(TOPICS.up("stolen"), b"after")
    fleet.gateway.publish(TOPICS.down("stolen"), b"after")
    fleet.deliver(kept, TOPICS.up("kept"), fleet.gateway)
    fleet.deliver(fleet.gateway, TOPICS.down("kept"), kept)
    assert (fleet.heard[stolen], len(fleet.heard[fleet.gateway])) == ([], 1)


def test_a_killed_gateway_frees_its_port_and_keeps_its_logins(tmp_path, kind):
    access = open_broker(tmp_path, settings_for(kind)).admit("kitchen")
    code = (
        "import sys, pathlib, cila_edge.brokers as brokers\n"
        "with brokers.open_broker(pathlib.Path(sys.argv[1])).running(): input('up\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as gateway:
        assert gateway.stdout.readline() == b"up\n"
        children = psutil.Process(gateway.pid).children(recursive=True)
        gateway.kill()
    with open_broker(tmp_path).running(), Link(access) as link:
        wait_until(lambda: link.receive() or link.connected)
    wait_until(lambda: all(map(is_gone, children)))
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", access.port))


def test_a_taken_port_is_refused_and_the_last_choice_kept(tmp_path, kind):
    before = open_broker(tmp_path).admit("kitchen")
    settings = settings_for(kind)
    with socket.create_server(("127.0.0.1", settings.port)), pytest.raises(CilaError, match="--port"):
        open_broker(tmp_path, settings)
    assert open_broker(tmp_path, BrokerSettings()).admit("hall").port == before.port


def test_secrets_are_private(fleet):
    fleet.broker.admit("kitchen")
    files = [file for file in fleet.folder.rglob("[!.]*") if file.is_file()]
    assert {file.stat().st_mode & 0o077 for file in files} == {0}
    with pytest.raises(InputError):
        fleet.broker.admit("../kitchen")


def own_mosquitto():
    (process,) = children_where(lambda child: child.name() == "mosquitto")
    return process


@mosquitto_only
def test_mosquitto_is_unprivileged_and_is_started_again(fleet):
    device = fleet.device("kitchen")
    assert own_mosquitto().uids().effective != 0
    own_mosquitto().send_signal(signal.SIGKILL)
    fleet.until(lambda: not device.connected and not fleet.gateway.connected)
    fleet.until(lambda: device.connected and fleet.gateway.connected)
    fleet.deliver(device, TOPICS.up("kitchen"), fleet.gateway)


def test_mosquitto_serves_more_devices_than_the_usual_limit_on_open_files(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    with Fleet(tmp_path, "mosquitto") as fleet:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
        logins = [fleet.broker.admit(f"device-{number}") for number in range(1030)]
        links = [fleet.dial(access) for access in logins]
        fleet.until(lambda: all(link.connected for link in links), limit_s=200)
        gateway = fleet.join(fleet.access, TOPICS.up("+"))  # The first may have outstayed its keepalive.
        for link, access in zip(links, logins, strict=True):
            link.publish(TOPICS.up(access.username), b"hello")
        fleet.until(lambda: len(fleet.heard[gateway]) == len(links))


def handshake(access, name):
    context = access.tls_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with context.wrap_socket(
        socket.create_connection(("127.0.0.1", access.port)), server_hostname=name
    ) as tls:
        return x509.load_der_x509_certificate(tls.getpeercert(binary_form=True))


@mosquitto_only
def test_certificates_hold_at_any_time_and_address_but_for_this_fleet_only(fleet, tmp_path):
    served = handshake(fleet.access, "a-new-name")
    for certificate in served, x509.load_pem_x509_certificate(fleet.access.ca.encode()):
        assert certificate.not_valid_before_utc < datetime(1970, 1, 1, tzinfo=UTC)
        assert certificate.not_valid_after_utc.year == 9999
    assert handshake(replace(fleet.access, pinned=False), "127.0.0.1") == served
    other = open_broker(tmp_path / "other", settings_for("mosquitto")).admit("kitchen")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(replace(fleet.access, ca=other.ca), "127.0.0.1")


def test_devices_are_given_names_that_outlive_an_address(monkeypatch):
    entry = psutil.net_if_addrs()["lo"][0]._replace(family=socket.AF_INET, address="127.0.0.1")
    interfaces = {"lo": [entry], "eth0": [entry._replace(address="192.0.2.7")]}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(socket, "gethostname", lambda: "shed")
    assert addresses.host_names("0.0.0.0") == ("192.0.2.7", "shed.local", "shed")


@mosquitto_only
def test_the_certificate_gains_an_address_that_comes_after_the_start(fleet, monkeypatch):
    device, checking = fleet.device("kitchen"), replace(fleet.access, pinned=False)

    def is_named(host):
        with suppress(ssl.SSLCertVerificationError):
            return handshake(checking, host)

    assert not is_named("192.0.2.7")  # Only a name to check: every connection here is on loopback.
    monkeypatch.setattr(addresses, "host_names", lambda _: ("192.0.2.7",))
    wait_until(lambda: is_named("192.0.2.7"))
    assert is_named("127.0.0.1") and is_named("localhost")
    fleet.deliver(device, TOPICS.up("kitchen"), fleet.gateway)


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ('exec "$real" -c unreadable.conf', r'open config file.*AppArmor.*/run/\*" r,.*apparmor_parser -r'),
        ('echo nonsense >> mosquitto.conf; exec "$real" "$@"', r'Unknown configuration variable "nonsense"'),
        ('[ "$1" = -h ] && echo mosquitto version 3.0.0; exit 3', r"is version 3.0.0.*needs version 2"),
    ],
)
def test_a_mosquitto_that_does_not_start_gets_the_real_cause(tmp_path, monkeypatch, script, advice):
    monkeypatch.chdir(tmp_path)
    program = tmp_path / "mosquitto"
    program.write_text(f"#!/bin/sh\nreal={mosquitto._program()}\n{script}\n")
    program.chmod(0o755)
    (tmp_path / "profile").touch()
    monkeypatch.setattr(mosquitto, "_program", lambda: str(program))
    monkeypatch.setattr(mosquitto, "_unprivileged_user", lambda: None)
    monkeypatch.setattr(mosquitto, "_APPARMOR_PROFILE", tmp_path / "profile")
    with pytest.raises(CilaError, match=advice) as refusal, Fleet(tmp_path / "broker", "mosquitto"):
        pass
    assert ("version 2" in str(refusal.value)) == ("version" in advice)


def test_a_missing_mosquitto_gets_the_command_that_fixes_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(mosquitto, "_SYSTEM_PATH", str(tmp_path))
    with pytest.raises(CilaError, match="apt install mosquitto"):
        open_broker(tmp_path, settings_for("mosquitto"))


@mosquitto_only
def test_a_gateway_joins_a_broker_by_url(fleet, tmp_path):
    login = fleet.access
    url = f"mqtts://{login.username}:{login.password}@127.0.0.1:{login.port}"
    open_broker(tmp_path / "guest", BrokerSettings(url=url, ca=str(fleet.folder / "authority.pem")))
    with open_broker(tmp_path / "guest").running() as access:
        assert not access.pinned and "PRIVATE KEY" not in access.ca
        fleet.deliver(fleet.device("kitchen"), TOPICS.up("kitchen"), fleet.join(access, TOPICS.up("+")))
    assert not open_broker(tmp_path / "guest", BrokerSettings(url="embedded")).admit("hall").tls


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "http://me:secret@localhost:80"},
        {"url": "mqtt://me:secret#1@localhost"},
        {"url": "mqtt://me:secret@localhost:99999"},
        {"url": "mqtts://me:secret@localhost", "ca": __file__},
        {"url": "mqtt://localhost", "listen": "127.0.0.1"},
        {"listen": "127.0.0.1\nallow_anonymous true"},
        {"listen": "127.0.0.1:8883"},
        {"advertise": "localhost"},
    ],
)
def test_wrong_settings_are_refused_without_showing_a_password(tmp_path, wrong):
    with pytest.raises(InputError) as refusal:
        open_broker(tmp_path, BrokerSettings(**wrong))
    assert "secret" not in str(refusal.value)


def test_the_stored_choice_opens_and_a_damaged_one_is_refused(tmp_path):
    sample = Path(__file__).parents[1] / "samples/broker-1.json"
    (tmp_path / "broker.json").write_bytes(sample.read_bytes())
    assert open_broker(tmp_path).admit("kitchen").port == 21883
    (tmp_path / "broker.json").write_text("{")
    with pytest.raises(StateError, match="damaged"):
        open_broker(tmp_path)


each_damage = pytest.mark.parametrize("filler", [b"\xff", b"\0", b""], ids=["0xFF", "zeros", "cut short"])


def damage(file, filler, sector=0):
    data, start = file.read_bytes(), 512 * sector
    file.write_bytes(data[:start] + filler * len(data[start : start + 512]) + data[start + 512 :])


@each_damage
@pytest.mark.parametrize(
    ("name", "sector"),
    [("broker.json", 0), ("authority.pem", 0), ("authority.pem", 1), (f"logins/{OBSERVER}", 0)],
)
def test_a_damaged_file_is_named_and_never_replaced(tmp_path, name, sector, filler):
    open_broker(tmp_path, settings_for("mosquitto")).observer()
    damage(tmp_path / name, filler, sector)
    damaged = (tmp_path / name).read_bytes()
    with pytest.raises(StateError, match=f"{name} is damaged"):
        open_broker(tmp_path).observer()
    assert (tmp_path / name).read_bytes() == damaged


@each_damage
def test_a_damaged_login_is_named_and_the_others_are_served(tmp_path, kind, filler, caplog):
    broker = open_broker(tmp_path, settings_for(kind))
    hall, _ = broker.admit("hall"), broker.gateway()
    for name in "hall", GATEWAY:
        damage(tmp_path / "logins" / name, filler)
    (tmp_path / "logins/my notes.txt").write_text("not a login")
    with Fleet(tmp_path, kind, BrokerSettings()) as fleet:
        fleet.refuses(hall)
        fleet.deliver(fleet.device("kitchen"), TOPICS.up("kitchen"), fleet.gateway)
    assert "logins/hall is damaged" in caplog.text and f"logins/{GATEWAY} is damaged" in caplog.text
    assert "notes" not in caplog.text


@pytest.mark.parametrize("name", ["broker.json", "authority.pem"])
def test_a_missing_file_that_devices_depend_on_is_not_made_anew(tmp_path, name):
    open_broker(tmp_path, settings := settings_for("mosquitto")).admit("kitchen")
    (tmp_path / name).unlink()
    with pytest.raises(StateError, match=f"{name} is missing"):
        open_broker(tmp_path, BrokerSettings())
    assert not (tmp_path / name).exists()
    (tmp_path / "broker.json").unlink(missing_ok=True)  # The way out that the messages give.
    assert open_broker(tmp_path, settings).admit("kitchen").port == settings.port

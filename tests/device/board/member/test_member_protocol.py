"""A board's frames, messages and releases against the Python that defines them, under sanitizers."""

import ctypes
import gzip
import hmac
import random
import re
import struct
from collections import deque
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from msgspec.inspect import multi_type_info

import tones
from boards import edited
from cila import messages
from cila.channel import MAX_PEERS, Refused, to_device, to_gateway
from cila.errors import InputError
from cila.identity import Enrolment
from cila.link import Access
from cila.messages import (
    Ack,
    Chunk,
    Cut,
    Dismiss,
    Done,
    Fetch,
    ForgetNormal,
    Hello,
    Label,
    MarkNormal,
    Orders,
    Relabel,
    Settle,
    Span,
    Takes,
    Undo,
    Upload,
    Want,
)
from cila.microcontroller import class_key
from cila.release import Manifest, board_key, countersign, new_signing_key, public_key, sign, verify
from cila_device.board.member import header, layout
from cila_device.board.member.settings import WiFi, pack_settings
from members import EVERY_SEAL, MEMBER, HostedMember, ScriptedGateway
from tones import SMALL

SAMPLES = Path(__file__).parents[3] / "samples"
KEY, SECRET = bytes(range(32)), bytes(range(32, 64))
ENROLMENT = Enrolment("wrist", SECRET, public_key(KEY), Access(("pi",), 1883), board_key=board_key(KEY))


class Pair:
    def __init__(self, program, flash, *, reflash=True):
        self.up, self.down, self.now_s = deque(), deque(), 0
        self.gateway = ScriptedGateway(ENROLMENT, KEY, self.down.append)
        self.board = HostedMember(program, flash, ENROLMENT, self.up.append)
        self.board.reflash(SMALL) if reflash else self.board.restart()
        self.talk()

    def talk(self, seconds=0):
        """The last heartbeat, once neither has more to say."""
        self.now_s += seconds
        self.board.ask("T", struct.pack("<Q", self.now_s * 10**6))
        while self.up or self.down:
            self.gateway.hear(self.up.popleft()) if self.up else self.board.ask("F", self.down.popleft())
        return self.gateway.heartbeat

    def offer(self, *arguments, **options):
        signed = self.gateway.offer(*arguments, **options)
        heartbeat = self.talk()
        return "running" if heartbeat.release == signed else heartbeat.update.reason or heartbeat.update.stage

    def command(self, command):
        self.gateway.say(command)
        self.talk()
        return self.gateway.all(Done)[-1]

    def sealed(self, body):
        """An authentic frame around any bytes."""
        start = self.gateway.channel.seal(Hello())[:25] + body
        return start + hmac.digest(hmac.digest(SECRET, b"cila down", "sha256"), start, "sha256")

    @property
    def everything(self):
        return Span(self.gateway.heartbeat.recent.session_id, 0, 1e9)


@pytest.fixture
def pair(program, tmp_path):
    yield (pair := Pair(program, tmp_path / "flash"))
    pair.board.close()


def test_a_fleets_key_for_boards_never_changes():
    assert Enrolment.load(SAMPLES / "wire" / "enrolment-1.json").board_key is None
    assert board_key(KEY).hex().startswith("047d5b9ddf3d0161564e924b81933bca")


def test_the_header_is_up_to_date():
    assert header.HEADER.read_text() == header.header(), "run: python -m cila_device.board.member.header"
    assert ctypes.sizeof(layout.MemberSettings) == layout.SETTINGS_BYTES


def test_every_field_that_the_c_names_is_one_of_pythons():
    defined = {
        "type",
        *re.findall(r"encode_name='(\w+)'", repr(multi_type_info([messages.Up, messages.Down, Manifest]))),
    }
    source = "".join(path.read_text() for path in MEMBER.glob("*.c"))
    named = {*re.findall(r'cila_(?:get|put|open|has|field)\w*\([^"(;,]*,\s*"(\w+)"', source)}
    assert len(named) > 60 and named <= defined


def test_it_refuses_the_frames_that_python_refuses(pair):
    """Each case makes a frame from a gateway's channel, for Python's device and for the board."""

    def resealed(frame, change):
        body = change(frame[:-32])
        return body + hmac.digest(hmac.digest(SECRET, b"cila down", "sha256"), body, "sha256")

    cases = [
        lambda frame: frame,
        lambda frame: frame[:-1] + bytes([frame[-1] ^ 1]),
        lambda frame: frame[:30] + bytes([frame[30] ^ 1]) + frame[31:],
        lambda frame: frame[:20],
        lambda frame: resealed(frame, lambda body: b"\2" + body[1:]),
        lambda frame: resealed(frame, lambda body: body[:24]),
        lambda frame: resealed(frame, lambda body: body[:9] + bytes(8) + body[17:]),
        lambda frame: resealed(frame, lambda body: body[:17] + bytes(7) + b"\1" + body[25:]),
        lambda frame: resealed(frame, lambda body: body[:-1]),
        lambda frame: resealed(frame, lambda body: body + b"\0"),
        lambda frame: resealed(frame, lambda body: body[:25] + 5000 * b"\x91"),
    ]
    python, its_gateway, verdicts = to_gateway(SECRET), to_device(SECRET), []
    with pytest.raises(Refused) as stale:
        its_gateway.open(python.seal(Hello()))
    python.open(stale.value.greeting)
    its_gateway.open(python.seal(Want(bytes(32), 0)))
    for case in cases:
        fetch = Fetch(messages.new_id(), pair.everything)
        try:
            python.open(case(its_gateway.seal(fetch)))
            verdicts.append("accepted")
        except Refused as refusal:
            verdicts.append(refusal.why)
        pair.talk(40)  # Any earlier complaint has passed.
        pair.down.append(case(pair.gateway.channel.seal(fetch)))
        pair.talk()
        is_answered = fetch.command in {done.command for done in pair.gateway.all(Done)}
        complaint = re.search(r"topic was (\w+)", pair.talk(5).trouble)
        assert ("accepted" if is_answered else complaint[1] if complaint else "stale") == verdicts[-1]
    assert {*verdicts} == {"accepted", "forged", "format", "stale", "replayed", "malformed"}


def test_no_frame_can_be_replayed_after_many_gateways_or_a_reset(pair):
    recorded = pair.gateway.say(Fetch(7, pair.everything))
    for _ in range(MAX_PEERS + 1):
        pair.talk(5)
        pair.gateway.channel = to_device(SECRET)
        pair.down.append(recorded)
    pair.talk(5)
    assert pair.command(Fetch(8, pair.everything)).command == 8
    pair.board.restart()
    pair.down.append(recorded)
    pair.talk()
    assert [done.command for done in pair.gateway.all(Done)] == [7, 8]


def test_it_refuses_bad_releases_and_keeps_its_model(pair, small_image):
    other = edited(small_image, snapshot=1)
    assert pair.offer(5, small_image) == "running"
    pair.board.restart()
    pair.talk()
    assert "forged" in pair.offer(6, other, signer=new_signing_key())
    assert "foreign" in pair.offer(6, other, fleet_key=new_signing_key())
    assert "older" in pair.offer(4, other) and "older" in pair.offer(5, other)
    assert "too large" in pair.offer(6, other + bytes(2**17))
    assert "known window wrong" in pair.offer(6, edited(other, known_tolerance=-1))
    assert "known window wrong" in pair.offer(7, edited(other, known_tolerance=-2), trial=True)
    assert "newer than the board" in pair.offer(8, edited(other, format=9))
    assert "model's rate" in pair.offer(9, edited(other, rate_hz=8000))
    pair.gateway.offer(10, other)
    pair.gateway.images = dict.fromkeys(pair.gateway.images, small_image)
    assert "altered" in pair.talk().update.reason
    pair.gateway.orders = Orders(release=sign(KEY, 11, b"snapshot", other))
    assert "upgrade Cila there" in pair.talk(5).update.reason
    assert pair.board.sense(tones.segment("fast", 1).samples) == ["fast"]
    assert pair.offer(12, other) == "running"


def test_a_transfer_goes_on_after_a_reset_and_the_same_image_needs_none(pair, small_image):
    pair.board.restart(cut_at=14)  # After the first checkpoint.
    pair.talk()
    assert pair.offer(1, small_image) == "running" and pair.board.cuts == 1
    offsets = [want.offset for want in pair.gateway.all(Want)]
    assert offsets.count(0) == 1 and offsets.count(4 * 4096 - 16) == 2
    assert pair.offer(2, small_image) == "running" and len(pair.gateway.all(Want)) == len(offsets)


def test_a_release_that_restarts_the_board_each_time_is_given_up(pair, small_image):
    assert pair.offer(1, small_image) == "running"
    pair.board.restart(cut_at=EVERY_SEAL)
    pair.talk()
    assert "restarted each time" in pair.offer(2, edited(small_image, snapshot=1))
    assert pair.board.cuts == 3 and pair.board.sense(tones.segment("fast", 1).samples) == ["fast"]


def test_a_command_is_applied_once_and_an_undo_may_overtake_its_label(pair, small_image):
    pair.offer(1, small_image)
    pair.board.sense(tones.segment("fault", 3).samples)
    label = Label(11, pair.everything, "fault", class_key("fault"))
    assert pair.command(label) == pair.command(label) == Done(11, windows=3, learned=True)
    pair.board.restart()
    assert pair.talk().waiting == 3 and pair.command(label).windows == 3
    pair.command(Relabel(12, "fault", "broken", class_key("fault"), class_key("broken")))
    pair.talk(5), pair.talk(5)
    assert pair.gateway.all(Upload)[-1].windows[0].label == "broken"
    pair.command(Undo(13, 11))
    pair.command(Undo(14, 15))
    assert "broken" not in pair.board.sense(tones.segment("fault", 3).samples)
    assert pair.command(Label(15, pair.everything, "late", 1)).windows == 0 and pair.talk(5).waiting == 0


def test_the_flash_of_format_1_opens_whole(program, tmp_path):
    """It has release 5, the lesson `between`, that lesson's windows, an alert and an excerpt of `fault`."""
    flash = tmp_path / "flash"
    flash.write_bytes(gzip.decompress((SAMPLES / "member-1.flash.gz").read_bytes()))
    heartbeat = (pair := Pair(program, flash, reflash=False)).talk(5)
    assert verify(ENROLMENT.release_key, heartbeat.release).counter == 5
    assert heartbeat.waiting == 2 and pair.gateway.all(Upload)[0].windows[0].label == "between"
    assert [alert.ended for alert in heartbeat.alerts] == [True]
    assert pair.board.sense(tones.segment("between", 1, seed=5).samples) == ["between"]
    assert pair.command(Label(11, pair.everything, "between", 1)).windows == 2
    [segment] = heartbeat.unfamiliar
    assert (pair.command(Fetch(12, segment.span)).samples.array == tones.segment("fault", 6).samples).all()
    pair.board.close()


def mutated(value, rng):
    """With one part, at any depth, changed to something awkward."""
    if isinstance(value, dict | list | tuple) and value and rng.random() < 0.85:
        changed = dict(value) if isinstance(value, dict) else list(value)
        key = rng.choice([*changed] if isinstance(value, dict) else range(len(value)))
        changed[key] = mutated(changed[key], rng)
        return changed
    numbers = 0, 1, -1, 255, 65_535, 65_536, 2**32, 2**63, -(2**63), 1e-9, 1e308, -1e308, float("nan")
    others = None, True, [], {}, "", "é" * 200, bytes(range(17)), b"\xff" * 1100, 70 * [{"count": 1}]
    return rng.choice([*numbers, *others])


def test_no_message_upsets_it(pair, small_image):
    """The fuzzer. Its frames are authentic, so they reach the parser, and its manifests are signed."""
    rng, gateway, board = random.Random(0), pair.gateway, pair.board
    pair.offer(1, small_image)
    gateway.offer(2, other := edited(small_image, snapshot=1))
    orders, gateway.orders, span = gateway.orders, Orders(), pair.everything
    pair.down.clear()
    for number in range(100, 4100):
        if number % 50 == 0:
            board.sense(
                tones.segment(rng.choice(["slow", "fault"]), 3, number).samples, lost=rng.randrange(3)
            )
            now_s = pair.talk(5).recent.stop_s - gateway.heartbeat.silent_s
            span = Span(span.session_id, now_s - 0.3, now_s)
        seed = rng.choice(
            [
                Label(number, span, "fault", 1),
                Label(number, span, "take", 2, Takes("gesture", 32, (Cut(span.start_s, 4, 20),))),
                Undo(number, number - rng.randrange(9)),
                Fetch(number, Span(span.session_id, 0, 1e9) if number % 9 == 0 else span, number % 2 == 0),
                rng.choice([MarkNormal(number, span), Settle(number, 1.0), ForgetNormal(number)]),
                Dismiss(number, span),
                Relabel(number, "fault", "take", 1, 2),
                Ack(span.session_id, 2**32, "é" * 150),
                Chunk(next(reversed(gateway.images)), 0, other[:4080]),
                msgspec.structs.replace(orders, stored=(1, 2), sample_every=2)
                if number % 8 == 0
                else Orders(1),
            ]
        )
        fields = msgspec.to_builtins(seed, builtin_types=(bytes,))
        if "board" in fields and number % 16 == 0:
            body = mutated(msgspec.msgpack.decode(orders.release[64:]), rng)
            fields["release"] = signed = bytes(64) + msgspec.msgpack.encode(body)
            fields["board"]["signature"] = countersign(KEY, signed)
        else:
            fields = mutated(fields, rng)
        data = bytearray(msgspec.msgpack.encode(fields))
        if number % 3 == 0:  # Into the first bytes, or cut short. Text stays UTF-8, as a gateway's always is.
            place = rng.randrange(min(len(data), 120))
            damaged = data[:place] + bytes([rng.randrange(256)]) + data[place + 1 :]
            data = damaged if b"\xc3\xa9" not in data and _is_text_whole(damaged) else data[:place]
        board.ask("F", pair.sealed(bytes(data)))
        while pair.up:
            gateway.hear(pair.up.popleft())  # This also asserts that Python can read all that it says.
        pair.down.clear()
    answers = gateway.all(Done)
    assert board.cuts == 0 and 300 < sum(not done.error for done in answers) < len(answers) - 300
    assert pair.offer(2**63 - 1, small_image) == "running"


def _is_text_whole(data):
    try:
        msgspec.msgpack.decode(data)
    except UnicodeDecodeError:
        return False
    except (msgspec.DecodeError, TypeError):
        pass
    return True


@pytest.mark.parametrize(
    ("changes", "wifi", "advice"),
    [
        ({"board_key": None}, None, "enrol it again"),
        ({"broker": Access(("127.0.0.1", "::1", "localhost"), 1883)}, None, "--listen 0.0.0.0"),
        ({"broker": Access(("broker.example",), 8883, tls=True)}, None, "P-256"),
        ({"broker": Access(("pi",), 1883, "anna", 128 * "x")}, None, "password takes 129 bytes"),
        ({}, WiFi(36 * "x", ""), "Wi-Fi name takes 37 bytes"),
        ({}, WiFi("home", "pass\0word"), "zero byte"),
    ],
)
def test_settings_that_a_board_cannot_use_are_refused(changes, wifi, advice):
    with pytest.raises(InputError, match=advice):
        pack_settings(SMALL, replace(ENROLMENT, **changes), wifi, power_w=0.1)

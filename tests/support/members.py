"""The firmware's member built for this machine under sanitizers, as a device of a `Station`."""

import struct
import subprocess
from dataclasses import replace

import numpy as np
from msgspec import structs

from boards import FILES
from cila.channel import Refused, to_device
from cila.link import Access
from cila.messages import Chunk, ForBoard, Heartbeat, Orders, Want
from cila.microcontroller import Image
from cila.release import Part, countersign, sign
from cila_device.board.member.layout import EMULATED_SETTINGS_AT, EMULATED_WIRING_AT
from cila_device.board.member.settings import pack_settings
from cila_device.board.ports import CORE, FIRMWARE
from cila_device.board.sdk import pico_sdk
from cila_edge.store import Store
from cila_edge.store.history import History
from cila_edge.store.models import Artifacts
from cila_export.image import build_image

MEMBER = FIRMWARE / "member"
EVERY_SEAL = -1  # In place of an operation's number: the power fails whenever a model is confirmed.
_CRYPTO = "asn1parse bignum bignum_core constant_time ecdsa ecp ecp_curves md platform platform_util sha256"


def compile_member(folder):
    mbedtls = pico_sdk() / "lib" / "mbedtls"
    flags = [f"-I{CORE}", f"-I{MEMBER}", f"-I{MEMBER / 'config'}", "-isystem", mbedtls / "include"]
    flags += '-DMBEDTLS_CONFIG_FILE="cila_mbedtls_config.h"', "-DMBEDTLS_ALLOW_PRIVATE_ACCESS="
    crypto = [mbedtls / "library" / f"{name}.c" for name in _CRYPTO.split()]
    subprocess.run(["gcc", "-O1", "-c", "-ffunction-sections", *flags, *crypto], cwd=folder, check=True)
    checks = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-g"
    sources = [FILES / "member.c", *CORE.glob("*.c"), *{*MEMBER.glob("*.c")} - {MEMBER / "cila_broker.c"}]
    words = ["gcc", "-std=gnu11", "-Wall", "-Wextra", "-Werror", *checks, *flags, *sources]
    subprocess.run(
        [*words, *folder.glob("*.o"), "-Wl,--gc-sections", "-lm", "-o", folder / "member"], check=True
    )
    return folder / "member"


def release(folder, snapshot, status="released", image=None):
    """Put a model into the fleet in `folder`, as if it had passed the gate. Gives its number."""
    with Store(folder) as store, store.db.transaction():
        model = store.models.add(History(0.0, "labels", tuple(snapshot.metadata.labels)))
        store.models.accept(model, status, Artifacts(None, snapshot.data, image or build_image(snapshot)))
    return model


class ScriptedGateway:
    """Says what a test tells it to, and serves chunks. `send` takes its frames to the board."""

    def __init__(self, enrolment, key, send):
        self.key, self.send, self.channel = key, send, to_device(enrolment.secret)
        self.orders, self.heard, self.images = Orders(), [], {}

    def offer(self, counter, image, *, trial=False, signer=None, fleet_key=None):
        self.images[Part.of(image).digest] = image
        signed = sign(fleet_key or self.key, counter, b"snapshot", image)
        order = bytes(range(Image.from_buffer_copy(image).channels))
        board = ForBoard(countersign(signer or self.key, signed), order)
        self.orders = Orders(release=signed, trial=trial, board=board)
        self.say(self.orders)
        return signed

    def say(self, message):
        self.send(frame := self.channel.seal(message))
        return frame

    def hear(self, frame):
        try:
            self.heard.append(message := self.channel.open(frame))
        except Refused as refusal:
            assert refusal.why == "stale"
            self.send(refusal.greeting)
            return
        if isinstance(message, Heartbeat):
            self.say(structs.replace(self.orders, beat=message.beat))
        elif isinstance(message, Want) and (image := self.images.get(message.digest)):
            self.say(Chunk(message.digest, message.offset, image[message.offset :][: message.size]))

    def all(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    @property
    def heartbeat(self):
        return next(reversed(self.all(Heartbeat)), None)


class HostedMember:
    """`send` gets its frames. It restarts after a power cut, as a board does."""

    def __init__(self, program, flash, enrolment, send=None):
        self.program, self.flash, self.send = program, flash, send
        self.enrolment = enrolment and replace(enrolment, broker=Access(("gateway",), 1883))
        self.lines, self.predicted, self.starts, self.cuts = [], [], 0, 0
        self.rate_hz, self.operations, self._process = 0.0, 0, None

    def reflash(self, sensor, snapshot=None, **settings):
        self.close()
        model = snapshot and snapshot.metadata.signal
        flashed = pack_settings(sensor, self.enrolment, model=model, power_w=0.1, **settings)
        self.flash.touch()
        with self.flash.open("r+b") as file:
            file.truncate(EMULATED_SETTINGS_AT)
            file.seek(EMULATED_SETTINGS_AT)
            file.write(flashed + (build_image(snapshot) if snapshot else b""))
            file.truncate(EMULATED_WIRING_AT)
        self.restart()
        return self

    def restart(self, cut_at=0):
        self.close()
        self.starts, self._cut_at = self.starts + 1, cut_at
        words = [self.program, self.flash, str(cut_at), str(self.starts)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(words, **pipes, env={"ASAN_OPTIONS": "detect_leaks=0"})
        self.ask("T", bytes(8))

    def close(self):
        process, self._process = self._process, None
        if process:
            process.communicate()
            assert process.returncode == 0

    def ask(self, letter, data):
        process = self._process
        process.stdin.write(struct.pack("<cI", letter.encode(), len(data)) + data)
        process.stdin.flush()
        while head := process.stdout.read(5):
            letter, size = struct.unpack("<cI", head)
            data = process.stdout.read(size)
            if letter == b"E":
                [self.operations] = struct.unpack("<I", data)
                return
            if letter == b"F":
                self.send(data)
            elif letter == b"R":
                [self.rate_hz] = struct.unpack("<f", data)
            else:
                (self.lines if letter == b"P" else self.predicted).append(data.decode(errors="replace"))
        self.cuts += 1
        self.restart(EVERY_SEAL if self._cut_at == EVERY_SEAL else 0)

    def sense(self, samples, lost=0):
        """The labels that it predicts, or the takes that it spots."""
        self.predicted = []
        self.ask("G", struct.pack("<I", lost))
        self.ask("S", np.asarray(samples, "<f4").tobytes())
        return self.predicted

    def label(self, label, seconds):
        """As from a button. Gives what it complained of."""
        before = len(self.lines)
        self.ask("L", struct.pack("<f", seconds) + label.encode() + b"\0")
        return self.lines[before:]


class StationBoard(HostedMember):
    def __init__(self, program, station, name, flash):
        enrolment = station.fleet.enrol(name)
        topic = enrolment.topics.up(name)
        super().__init__(program, flash, enrolment, lambda frame: station.frames.append((topic, frame)))
        self.station, self.name, self.online, self.frames, self._told = station, name, True, [], None
        station.puppets.append(self)

    def restart(self, cut_at=0):
        self._started_s, self.frames = self.station.now, []
        super().restart(cut_at)

    def connect(self, is_connected):
        self.ask("C", struct.pack("<I", is_connected * int(1 + self.station.now)))

    def hear(self, frame):
        self.frames.append(frame)

    def beat(self):
        """Talk with the gateway until neither has more to say."""
        self.ask("T", struct.pack("<Q", round(1e6 * (self.station.now - self._started_s))))
        while self.frames or self.station.frames:
            while self.frames:
                self.ask("F", self.frames.pop(0))
            self.station.gateway.step()

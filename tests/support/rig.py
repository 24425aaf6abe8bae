"""A device's real client against a scripted gateway, on a clock that the test turns."""

from contextlib import ExitStack

import motions
from cila.channel import Refused, to_device
from cila.messages import CHUNK_BYTES, Ack, Chunk, Done, Heartbeat, Orders, Upload, Want
from cila.release import Part, public_key, sign
from cila.signal import Block
from cila_device.engine import HeadEngine
from cila_device.runner.client import Client
from cila_device.runner.device import Device
from cila_device.runner.settings import Settings
from cila_device.runner.store import Store

KEY = bytes(range(32))
SECRET = bytes(range(1, 33))


class CountingEngine(HeadEngine):
    """Notes each lesson once it is learned."""

    def __init__(self, path, taught):
        super().__init__(path)
        self.taught = taught

    def teach(self, windows, label, lesson, idempotency_key):
        super().teach(windows, label, lesson, idempotency_key)
        self.taught.append((label, len(windows)))


class Rig(ExitStack):
    def __init__(self, folder, model=None, **settings):
        super().__init__()
        self.folder, self.model, self.settings = folder, model, Settings(**settings)
        self.now = 0.0
        self.gateway = to_device(SECRET)
        self.orders = {}
        self.parts = {}
        self.problem = ""  # For each Ack.
        self.frames, self.heard, self.taught = [], [], []
        self.windows = {}  # By session and sequence.
        self.loses = lambda message: False
        self.restart()

    def restart(self):
        self.close()
        self.up = []
        self.store = self.enter_context(Store(self.folder / "runner.sqlite", flush=False))
        self.engine = CountingEngine(self.folder / "head", self.taught)
        self.device = Device(
            self.store, self.engine, self.settings, public_key(KEY), model=self.model, clock=lambda: self.now
        )
        self.client = Client(self.device, SECRET, self.up.append)

    def offer(self, counter, data, *, trial=False):
        self.parts[Part.of(data).digest] = data
        self.orders |= {"release": sign(KEY, counter, data), "trial": trial}
        return self.orders["release"]

    def play(self, motion, windows=4, *, label=None, seed=0, continues=False):
        samples = motions.segment(motion, windows, seed).samples[: windows * motions.SIGNAL.window]
        heard = self.device.hear(Block(samples, label, continues=continues), motions.SIGNAL)
        self.device.work()
        return [prediction.label for _, prediction in heard]

    def run(self, seconds=12.0):
        for _ in range(round(seconds * 4)):
            self.now += 0.25
            self.step()
        return self.last(Heartbeat)

    def step(self):
        self.device.work()
        self.client.speak()
        while self.up:
            self.frames.append(frame := self.up.pop(0))
            try:
                self.heard.append(message := self.gateway.open(frame))
            except Refused as refused:
                assert refused.why == "stale"
                self.client.hear(refused.greeting)
                continue
            if (answer := self._answer(message)) and not self.loses(answer):
                self.tell(answer)

    def tell(self, message):
        self.client.hear(self.gateway.seal(message))

    def command(self, command):
        """The device's answer, if it gave one."""
        self.tell(command)
        start = len(self.heard)
        self.step()
        return next((message for message in self.heard[start:] if isinstance(message, Done)), None)

    def all(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    def last(self, kind):
        return self.all(kind)[-1]

    def _answer(self, message):
        match message:
            case Heartbeat():
                return Orders(message.beat, **self.orders)
            case Want(digest, offset):
                return Chunk(digest, offset, self.parts[digest][offset : offset + CHUNK_BYTES])
            case Upload(session_id, windows):
                self.windows |= {(session_id, window.sequence): window for window in windows}
                return Ack(session_id, windows[-1].sequence, self.problem)
        return None

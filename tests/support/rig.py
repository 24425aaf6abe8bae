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
    def __init__(self, folder, model=None, engine=None, **settings):
        super().__init__()
        self._engine = engine
        self.folder, self.model, self.settings = folder, model, Settings(**settings)
        self.now = 0.0
        self.gateway = to_device(SECRET)
        self.orders = {}
        self.parts = {}
        self.problem = ""  # For each Ack.
        self.frames, self.heard, self.taught = [], [], []
        self.windows = {}  # By session and sequence.
        self.alerts, self.costs = {}, {}  # By id.
        self.stores_reports = True  # An earlier gateway does not.
        self.loses = lambda message: False
        self.restart()

    def restart(self):
        self.close()
        self.up = []
        self.store = self.enter_context(Store(self.folder / "runner.sqlite", flush=False))
        self.engine = self._engine or CountingEngine(self.folder / "head", self.taught)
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
        return [prediction.label for prediction in self.hear(samples, label=label, continues=continues)]

    def hear(self, samples, *, label=None, continues=False):
        heard = self.device.hear(Block(samples, label, continues=continues), motions.SIGNAL)
        self.device.work()
        return [prediction for _, prediction in heard]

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
                self.alerts |= {alert.id: alert for alert in message.alerts}
                self.costs |= {row.id: row for row in message.costs}
                whole = [*message.costs, *(alert for alert in message.alerts if alert.ended)]
                stored = tuple(each.id for each in whole if self.stores_reports)
                return Orders(message.beat, stored=stored, **self.orders)
            case Want(digest, offset):
                return Chunk(digest, offset, self.parts[digest][offset : offset + CHUNK_BYTES])
            case Upload(session_id, windows):
                self.windows |= {(session_id, window.sequence): window for window in windows}
                return Ack(session_id, windows[-1].sequence, self.problem)
        return None

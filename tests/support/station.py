"""A real gateway and store with scripted or real devices, on a clock that the test turns."""

from contextlib import ExitStack, contextmanager

import msgspec

import motions
from cila.channel import Refused, to_gateway
from cila.messages import Ack, Heartbeat, Hello, Orders, Samples, Span, Update, Upload, Window, new_id
from cila.signal import Block
from cila_device.engine import HeadEngine
from cila_device.runner.client import Client
from cila_device.runner.device import Device
from cila_device.runner.settings import Settings as RunnerSettings
from cila_device.runner.store import Store as RunnerStore
from cila_edge.brokers import open_broker
from cila_edge.fleet import Fleet
from cila_edge.gateway import Gateway
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_edge.store.history import History
from cila_edge.store.models import Artifacts
from cila_export.gate.segments import window_ids

SIGNAL = motions.SIGNAL
WINDOW_S = SIGNAL.window / SIGNAL.rate_hz


class InlineTrainer:
    """Runs a round in this process, or with `works` off only leaves its request in the store."""

    pid, trouble = None, ""

    def __init__(self, folder, settings, works):
        self.folder, self.settings, self.works = folder, settings, works

    def is_free(self, now_s):
        return True

    def start(self):
        if self.works:
            from cila_edge.training import run_round

            with Store(self.folder) as store:
                run_round(store, self.settings)


class Station(ExitStack):
    """It is also the gateway's pipe. `tables` are those of gateway.toml."""

    def __init__(self, folder, *, trains=False, **tables):
        super().__init__()
        self.folder, self.trains = folder, trains
        self.settings = msgspec.convert({"learning": {"steps": 10}} | tables, Settings)
        self.now, self.connected, self.trouble = 0.0, True, ""
        self.fleet = Fleet(folder, clock=lambda: self.now)
        self.puppets, self.frames = [], []
        self.restart()

    def restart(self):
        self.close()
        self.store = self.enter_context(Store(self.folder, create=True))
        self.enter_context(self.store.serving())
        self.store.repair()
        open_broker(self.store.broker_folder())
        trainer = InlineTrainer(self.folder, self.settings, self.trains)
        self.gateway = Gateway(self.store, self.settings, self, trainer, lambda: self.now)

    def receive(self, timeout_s):
        frames, self.frames = self.frames, []
        return frames

    def publish(self, topic, frame):
        for puppet in self.puppets:
            if topic == puppet.enrolment.topics.down(puppet.name):
                puppet.hear(frame)

    def device(self, name, enrolment=None, **habits):
        self.puppets.append(puppet := Puppet(self, enrolment or self.fleet.enrol(name), **habits))
        puppet.beat()
        return puppet

    @contextmanager
    def runner(self, name, folder):
        """A real device, which keeps its files in `folder`."""
        with Runner(self, self.fleet.enrol(name), folder) as runner:
            self.puppets.append(runner)
            yield runner

    def run(self, seconds=2):
        for _ in range(seconds):
            self.now += 1
            for puppet in self.puppets:
                if puppet.online:
                    puppet.beat()
            self.gateway.step()

    def status(self, name=None):
        self.now += 1
        self.gateway.step()
        status = self.fleet.status()
        return next(device for device in status.devices if device.name == name) if name else status

    def adopt(self, state):
        from cila_edge.learning.round import adopt

        with Store(self.folder) as store:
            adopt(store, state, self.settings.learning.replay_windows)

    def plant(self, status="released", teachers=()):
        """A model that is only bytes, for tests of what happens after the gate. It takes all that waits."""
        with Store(self.folder) as store, store.db.transaction():
            model = store.models.add(History(0.0, "labels", ("still",), teachers=teachers))
            (state := store.states.reserve()).mkdir(parents=True)
            (state / "state.safetensors").write_text(f"weights of {model}")
            store.models.accept(model, status, Artifacts(state, b"%d" % model * 50_000, None))
            store.windows.move(window_ids(store.windows.load("waiting")), "learned", model)
        return model


class Runner(ExitStack):
    def __init__(self, station, enrolment, folder):
        super().__init__()
        self.station, self.enrolment, self.name, self.folder = station, enrolment, enrolment.device, folder
        self.online, self.frames, self.seed = True, [], sum(self.name.encode())
        self.restart()

    def restart(self):
        self.close()
        store = self.enter_context(RunnerStore(self.folder / "runner.sqlite", flush=False))
        engine, key, topic = (
            HeadEngine(self.folder / "head"),
            self.enrolment.release_key,
            self.enrolment.topics.up(self.name),
        )
        self.device = Device(
            store, engine, RunnerSettings(heartbeat_s=1), key, clock=lambda: self.station.now
        )
        self.client = Client(
            self.device, self.enrolment.secret, lambda frame: self.station.frames.append((topic, frame))
        )

    def hear(self, frame):
        self.frames.append(frame)

    def beat(self):
        """Talk with the gateway until neither has more to say."""
        while True:
            while self.frames:
                self.client.hear(self.frames.pop(0))
            self.device.work()
            self.client.speak()
            if not self.station.frames:
                return
            self.station.gateway.step()

    def sense(self, motion, windows=8, label=None):
        """The labels that it predicts."""
        self.seed += 1
        heard = self.device.hear(Block(motions.segment(motion, windows, self.seed).samples, label), SIGNAL)
        self.device.work()
        return [prediction.label for _, prediction in heard]


class Puppet:
    """Installs what it is ordered to, unless a `stage` stops it; in a trial it reports `trial`."""

    def __init__(self, station, enrolment, *, trial=None, stage=None):
        self.station, self.enrolment, self.name = station, enrolment, enrolment.device
        self.trial, self.stage, self.online = trial, stage, True
        self.channel, self.session_id = to_gateway(enrolment.secret), new_id()
        self.release, self.update, self.extras = b"", None, {}
        self.sequence, self.stream_s, self.heard = 0, 0.0, []

    def hear(self, frame):
        try:
            self.heard.append(message := self.channel.open(frame))
        except Refused:
            return
        if isinstance(message, Orders):
            if message.release in (b"", self.release):
                self.update = None
            elif self.stage:
                self.update = Update(message.release, self.stage, "It has its reasons.")
            elif message.trial:
                self.update = Update(message.release, "trial", trial=self.trial)
            else:
                self.release, self.update = message.release, None

    def put(self, frame):
        self.station.frames.append((self.enrolment.topics.up(self.name), frame))

    def say(self, message):
        """The gateway's answers."""
        start = len(self.heard)
        self.put(self.channel.seal(message))
        self.station.gateway.step()
        answers = self.heard[start:]
        return self.say(message) if Hello() in answers else answers

    def beat(self, **fields):
        recent = Span(self.session_id, max(0.0, self.stream_s - 600), self.stream_s)
        fields = {"release": self.release, "update": self.update} | self.extras | fields
        return self.say(Heartbeat(1, recent, **fields))

    def windows(self, label, count, motion=None, *, command=0, signal=SIGNAL):
        """The next `count` windows of its stream."""
        seed = self.sequence + sum(self.name.encode())
        segment = motions.segment(motion or label or "still", count, seed)
        made = []
        for window in segment.windows(signal.window, signal.window)[:count]:
            self.sequence += 1
            made.append(Window(self.sequence, Samples.of(signal, self.stream_s, window.T), label, command))
            self.stream_s += WINDOW_S
        return made

    def upload(self, windows):
        """Whether all of them were acknowledged."""
        parts = [tuple(windows[i : i + 24]) for i in range(0, len(windows), 24)]
        for part in parts:
            acks = [it for it in self.say(Upload(self.session_id, part)) if isinstance(it, Ack)]
            if [(ack.session_id, ack.sequence) for ack in acks] != [(self.session_id, part[-1].sequence)]:
                return False
        return True

    def teach(self, label, count=40, motion=None):
        assert self.upload(self.windows(label, count, motion))

    def last(self, kind):
        return [message for message in self.heard if isinstance(message, kind)][-1]

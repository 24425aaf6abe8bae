"""A real gateway and store with scripted devices, on a clock that the test turns."""

from contextlib import ExitStack

import msgspec

import motions
from cila.channel import Refused, to_gateway
from cila.messages import Ack, Heartbeat, Hello, Orders, Samples, Span, Update, Upload, Window, new_id
from cila_edge.fleet import Fleet
from cila_edge.gateway import Gateway
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_edge.store.history import History
from cila_edge.store.models import Artifacts
from cila_edge.store.segments import window_ids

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
            adopt(store, state)

    def plant(self, status="released", teachers=()):
        """A model that is only bytes, for tests of what happens after the gate. It takes all that waits."""
        with Store(self.folder) as store, store.db.transaction():
            model = store.models.add(History(0.0, "labels", ("still",), teachers=teachers))
            (state := store.models.states / str(model)).mkdir(parents=True)
            store.models.accept(model, status, Artifacts(state, b"%d" % model * 50_000, None))
            store.windows.move(window_ids(store.windows.load("waiting")), "learned", model)
        return model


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
        return all(
            Ack(self.session_id, part[-1].sequence) in self.say(Upload(self.session_id, part))
            for part in parts
        )

    def teach(self, label, count=40, motion=None):
        assert self.upload(self.windows(label, count, motion))

    def last(self, kind):
        return [message for message in self.heard if isinstance(message, kind)][-1]

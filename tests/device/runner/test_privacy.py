"""What leaves a device, read off a real broker with a login that sees every topic of the fleet."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import msgspec
import pytest
from jinja2 import Template

import motions
from cila.channel import Refused, to_device
from cila.identity import Enrolment
from cila.link import Link
from cila.messages import Ack, Done, Fetch, Heartbeat, Label, Orders, Upload
from cila.release import public_key
from cila.signal import Block
from cila_device.engine import HeadEngine
from cila_device.runner import Settings, run
from cila_device.runner.device import Device
from cila_device.runner.member import Member
from cila_device.runner.store import Store
from cila_device.sources import open_source
from cila_edge.brokers import BrokerSettings, open_broker
from cila_edge.brokers.addresses import spare_port
from rig import KEY, SECRET
from takes_live import perform, state_of
from waiting import wait_until

MOTIONS = {"walk": "walk", "still": None, "spin": None}  # With the label that the stream gives each.


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = open_broker(
        tmp_path_factory.mktemp("broker"), BrokerSettings(listen="127.0.0.1", port=spare_port())
    )
    broker.logins = broker.admit("wrist"), broker.observer()
    with broker.running() as broker.access:
        yield broker


class Tap(ExitStack):
    """A device, and a gateway that answers it and keeps every byte."""

    def __init__(self, broker, snapshot, sample_every=0, topics=(), played=MOTIONS, **settings):
        super().__init__()
        login, observer = broker.logins
        self.enrolment = Enrolment("wrist", SECRET, public_key(KEY), login)
        settings = Settings(heartbeat_s=0.05, **settings)
        store = self.enter_context(Store())
        self.device = Device(store, HeadEngine(), settings, public_key(KEY), model=snapshot)
        self.member = Member(self.device, self.enrolment)
        self.enter_context(self.member.link)
        self.gateway = self.enter_context(Link(broker.access, self.enrolment.topics.up("+")))
        plain = "cila/+/predictions/+", "homeassistant/#", *topics
        self.other = self.enter_context(Link(observer, *plain))
        self.channel, self.sample_every = to_device(SECRET), sample_every
        self.bytes, self.messages, self.plain = b"", [], []
        self.samples = {motion: motions.segment(motion, 20).samples[:2560] for motion in MOTIONS}
        self.until(lambda: self.member.client.answered and self.other.connected)
        for motion, label in played.items():
            self.device.hear(Block(self.samples[motion], label), motions.SIGNAL)
        self.settle()

    def settle(self):
        beat = self.member.client.answered
        self.until(lambda: self.member.client.answered > beat + 2 and not self.device.outbox.waiting)

    def ask(self, command):
        self.tell(command)
        self.until(lambda: any(done.command == command.command for done in self.all(Done)))
        self.settle()
        return self.all(Done)[-1]

    def shown(self):
        """For each motion, how many of its 20 windows had any sample on the wire."""
        return {
            motion: sum(
                any(sample.tobytes() in self.bytes for sample in window[::16])
                for window in samples.reshape(20, 128, 6)
            )
            for motion, samples in self.samples.items()
        }

    def all(self, kind):
        return [message for message in self.messages if isinstance(message, kind)]

    def tell(self, message):
        self.gateway.publish(self.enrolment.topics.down("wrist"), self.channel.seal(message))

    def until(self, condition):
        wait_until(lambda: self._step() or condition())

    def _step(self):
        self.member.step()
        self.plain += self.other.receive()
        for _, frame in self.gateway.receive():
            self.bytes += frame
            try:
                self.messages.append(message := self.channel.open(frame))
            except Refused as refused:
                self.gateway.publish(self.enrolment.topics.down("wrist"), refused.greeting)
                continue
            if isinstance(message, Heartbeat):
                self.tell(Orders(message.beat, sample_every=self.sample_every))
            elif isinstance(message, Upload):
                self.tell(Ack(message.session_id, message.windows[-1].sequence))


def test_by_default_unlabelled_signal_leaves_only_on_request(broker, snapshot):
    with Tap(broker, snapshot) as tap:
        assert tap.shown() == {"walk": 20, "still": 0, "spin": 0}
        beat = tap.all(Heartbeat)[-1]
        assert beat.guess.label == "unknown"
        assert not tap.ask(Fetch(1, beat.unknowns[-1])).error
        assert tap.shown() == {"walk": 20, "still": 0, "spin": 20}
        assert not [topic for topic, _ in tap.plain if "predictions" in topic]


def test_sampling_sends_its_share_and_no_more(broker, snapshot):
    with Tap(broker, snapshot, sample_every=5) as tap:
        assert tap.shown() == {"walk": 20, "still": 4, "spin": 4}


def test_a_private_device_sends_statistics_alone_whatever_it_is_asked(broker, snapshot):
    with Tap(broker, snapshot, sample_every=1, private=True) as tap:
        assert "private" in tap.ask(Fetch(1, tap.device.recent)).error
        assert tap.ask(Label(2, tap.device.recent, "a secret")).windows == 60
        tap.device.hear(Block(tap.samples["spin"]), motions.SIGNAL)
        tap.settle()
        assert tap.shown() == {"walk": 0, "still": 0, "spin": 0}
        assert b"a secret" not in tap.bytes
        assert {type(message) for message in tap.messages} == {Heartbeat, Done}
        fields = {field for beat in tap.all(Heartbeat) for field in msgspec.to_builtins(beat)}
        assert fields == {
            "type",
            "beat",
            "recent",
            "signal",
            "statistics",
            "spent",
            "windows",
            "unknown",
            "private",
            "commands",
            "costs",
            "settling_s",
            "silent_s",
        }
        assert not any(block.signature for beat in tap.all(Heartbeat) for block in beat.statistics)
        assert {block.windows for beat in tap.all(Heartbeat) for block in beat.statistics} == {8}


@pytest.mark.parametrize("header", ["p,q", ",".join(motions.SIGNAL.channels)])
def test_a_runner_says_why_it_ends(broker, snapshot, tmp_path, header):
    def runner():
        with open_source(path, rate_hz=50) as source:
            run(source, lambda *_: None, model=snapshot, enrolment=tap.enrolment)

    is_wrong, row = header == "p,q", ",".join("1" * len(header.split(",")))
    (path := tmp_path / "a.csv").write_text(f"{header},label\n" + f"{row},walk\n" * 200)
    with Tap(broker, snapshot) as tap, ThreadPoolExecutor() as pool:
        tap.member.step = lambda: None  # Its own device falls silent.
        ending = pool.submit(runner)
        tap.until(lambda: ending.done() and tap.all(Heartbeat)[-1].ended)
    last = tap.all(Heartbeat)[-1]
    assert (last.ended, last.failed) == (str(ending.exception() or "Its source has ended."), is_wrong)
    assert [row.operation for row in last.costs] == ([] if is_wrong else ["lesson"])


def test_announced_predictions_are_where_home_assistant_is_told_to_look(broker, snapshot):
    with Tap(broker, snapshot, announce=True) as tap:
        tap.until(lambda: len(tap.plain) > 60)
        notice = json.loads(dict(tap.plain)[tap.enrolment.topics.discovery("wrist")])
        predictions = [json.loads(payload) for topic, payload in tap.plain if topic == notice["state_topic"]]
        assert [prediction["label"] for prediction in predictions[::20]] == ["walk", "still", "unknown"]
        assert set(predictions[0]) == {"label", "nearest", "confidence", "anomaly", "alert", "state"}
        assert [each["state"] for each in predictions[::20]] == ["walk", "still", "unknown"]
        assert [each["anomaly"] >= 1 for each in predictions[39:44]] == [False, True, True, True, True]
        assert [each["alert"] for each in predictions[39:44]] == [False, False, False, True, True]
        shown = {
            name: (entity["p"], Template(entity["value_template"]).render(value_json=predictions[-1]))
            for name, entity in notice["cmps"].items()
        }
        assert shown["anomaly"] == ("sensor", str(predictions[-1]["anomaly"]))
        assert shown["alert"] == ("binary_sensor", "ON")
        assert notice["cmps"]["alert"]["device_class"] == "problem"
        assert tap.shown() == {"walk": 20, "still": 0, "spin": 0}


def test_gestures_are_announced_as_events_that_home_assistant_knows(broker, tmp_path):
    model = state_of("gesture").snapshot
    with Tap(broker, model, topics=["cila/+/events/+"], played={}, announce=True) as tap:
        perform(tap.device, tmp_path, 5 * ["zigzag"], label="zigzag")
        perform(tap.device, tmp_path, ["left", "zigzag"], seed=2)
        tap.until(lambda: sum("/events/" in topic for topic, _ in tap.plain) == 7)
        notice = json.loads(dict(tap.plain)[tap.enrolment.topics.discovery("wrist")])
        events = [json.loads(payload) for topic, payload in tap.plain if topic == notice["state_topic"]]
        assert [event["event_type"] for event in events] == [*5 * ["unknown"], "left", "zigzag"]
        [entity] = notice["cmps"].values()
        assert entity["p"] == "event"
        assert entity["event_types"] == ["circle", "left", "right", "unknown", "zigzag"]

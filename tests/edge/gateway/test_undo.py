"""After an undo, the fleet and its real devices are as if the label had never been given."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from cila.errors import StateError
from cila.head import Head
from cila.messages import Span, Undo
from cila_edge.learning.candidates import BLANK_LABEL
from cila_edge.store.commands import MAX_PENDING_COMMANDS
from station import SIGNAL, WINDOW_S, Station

QUICK = {
    "trains": True,
    "learning": {"steps": 4, "replay_windows": 60},
    "rollout": {"canaries": 0},
    "triggers": {"quiet_s": 1},
}


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path / "fleet", **QUICK) as station:
        yield station


@pytest.fixture
def anna(station, tmp_path):
    with station.runner("anna", tmp_path / "anna") as anna:
        yield anna


def teach(runner, label, motion=None):
    """Through the label column of its stream. Returns the batch, once the fleet has dealt with it."""
    runner.sense(motion or label, 12, label)
    runner.station.run(6)
    return runner.station.fleet.batches()[0]


def test_a_second_name_leaves_quarantine_once_the_first_is_undone(station, anna):
    teach(anna, "walk")
    typo = teach(anna, "wvae", "wave")
    assert typo.span.stop_s - typo.span.start_s == pytest.approx(12 * WINDOW_S)
    assert teach(anna, "wave").windows == {"quarantined": 12}
    assert station.status("anna").concerns == ["Still uses labels that are in quarantine: wave"]
    station.fleet.withdraw(typo.id)
    station.run(6)
    assert station.status().labels == ("walk", "wave") and not station.fleet.quarantine()
    assert set(anna.sense("wave")) == {"wave"}
    station.run(1)
    assert not station.status("anna").concerns


def test_undoing_the_only_label_empties_the_fleet_and_frees_its_channels(station, anna):
    batch = teach(anna, "wave")
    assert set(anna.sense("wave")) == {"wave"}
    assert station.fleet.withdraw(batch.id)
    station.run(6)
    assert (station.status().labels, station.status().signal) == ((), None)
    assert set(anna.sense("wave")) == {"unknown"}
    with pytest.raises(StateError, match="no model"):
        station.fleet.snapshot()

    ben, other = station.device("ben"), replace(SIGNAL, channels=tuple("abcdef"))
    ben.upload(ben.windows("walk", 12, signal=other))
    station.run(4)
    assert (station.status().labels, station.status().signal) == (("walk",), other)


def test_a_rollback_and_a_discard_reach_the_device(station, anna):
    teach(anna, "walk"), teach(anna, "shake"), teach(anna, "oops", "spin")
    assert "oops" in anna.sense("spin")
    station.fleet.rollback()
    station.run(4)
    assert "oops" not in anna.sense("spin") and not station.status("anna").concerns

    stroll = teach(anna, "stroll", "walk")
    assert stroll.windows == {"quarantined": 12} and "stroll" in anna.sense("walk", 30)
    station.fleet.withdraw(stroll.id)
    station.run(4)
    assert "stroll" not in anna.sense("walk", 30)


def test_a_class_whose_learned_batch_is_undone_is_learned_from_its_held_one(station):
    anna = station.device("anna")
    for command, count in (1, 2), (2, 2), (3, 2), (4, 2), (5, 2), (6, 5):
        anna.upload(anna.windows("walk", count, command=command))
    station.run(3)
    learned = [batch.id for batch in station.fleet.batches() if "learned" in batch.windows]
    assert len(learned) == 5
    station.fleet.withdraw(*learned)
    station.run(4)
    assert station.status().labels == ("walk",) and station.status().windows["learned"] == 2


def test_a_rollback_undoes_more_labels_than_a_device_may_have_commands(tmp_path):
    with Station(tmp_path) as station:
        station.plant()
        anna, commands = station.device("anna"), range(1, MAX_PENDING_COMMANDS + 6)
        anna.upload([anna.windows("walk", 1, command=command)[0] for command in commands])
        station.plant()
        station.fleet.rollback()
        assert [undo.target for undo in station.store.commands.pending()["anna"]] == list(commands)
        station.run(1)
        assert sum(isinstance(message, Undo) for message in anna.beat()) == MAX_PENDING_COMMANDS


MOTION_OF = {"walk": "walk", "shake": "shake", "wave": "wave", "wvae": "wave"}


@dataclass
class Given:
    """One label, and what should have become of it."""

    device: str
    label: str
    withdrawn: bool = False
    rolled_back: bool = False  # And not overruled since.
    on_device: bool = True


class FleetMachine(RuleBasedStateMachine):
    """The gate is statistical, so the model lets it pass or stop a second name, and nothing else."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        lenient = {"class_loss": 1, "mean_loss": 1}
        self.station = self.stack.enter_context(Station(folder / "fleet", **QUICK, gate=lenient))
        self.fleet = self.station.fleet
        self.runners = {
            name: self.stack.enter_context(self.station.runner(name, folder / name))
            for name in ("anna", "ben")
        }
        self.given = {}  # By batch.
        self.learned_by = {}  # For each model, the batches that the fleet had learned when it was released.
        train = self.station.gateway.trainer.start
        self.train_and_note = lambda: (train(), self.note_model())
        self.station.gateway.trainer.start = self.train_and_note

    def note_model(self):
        if model := self.fleet.running():
            learned = {batch.id for batch in self.fleet.batches() if "learned" in batch.windows}
            self.learned_by.setdefault(model.id, learned)

    @initialize(labels=st.permutations(["wvae", "wave", "walk"]))
    def first_labels(self, labels):
        """One of the two names for a wave is then in quarantine."""
        for label in labels:
            self.label("anna", label, by_command=True, settles=True)

    @rule(
        name=st.sampled_from(["anna", "ben"]),
        label=st.sampled_from(["wvae", "wave", "walk", "shake"]),
        by_command=st.booleans(),
        settles=st.booleans(),
    )
    def label(self, name, label, by_command, settles):
        runner = self.runners[name]
        self.station.now += 100  # So that the label starts a new bout.
        runner.sense(MOTION_OF[label], 8, None if by_command else label)
        runner.beat()
        if by_command:
            stop_s = runner.device.recent.stop_s
            self.fleet.label(
                name, label, Span(runner.device.session_id, stop_s - 8 * WINDOW_S - 0.01, stop_s)
            )
        self.station.run(1)
        self.given[self.fleet.batches()[0].id] = Given(name, label)
        if settles:
            self.check()

    @precondition(lambda self: any(not given.withdrawn for given in self.given.values()))
    @rule(pick=st.integers(0, 9), settles=st.booleans())
    def undo(self, pick, settles):
        standing = [batch for batch, given in self.given.items() if not given.withdrawn]
        self.fleet.withdraw(batch := standing[pick % len(standing)])
        self.given[batch].withdrawn, self.given[batch].on_device = True, False
        if settles:
            self.check()

    @precondition(lambda self: self.fleet.quarantine())
    @rule(pick=st.integers(0, 9))
    def overrule(self, pick):
        entries = self.fleet.quarantine()
        entry = entries[pick % len(entries)]
        self.fleet.overrule(entry.model.id)
        for batch in entry.batches:
            self.given[batch.id].rolled_back = False
        self.check()
        assert all("learned" in self.station.store.batches.get(batch.id).windows for batch in entry.batches)

    @precondition(lambda self: self.fleet.fallbacks())
    @rule()
    def rollback(self):
        learned = {batch.id for batch in self.fleet.batches() if "learned" in batch.windows}
        for batch in learned - self.learned_by[self.fleet.rollback().id]:
            self.given[batch].rolled_back, self.given[batch].on_device = True, False
        self.check()

    @rule(name=st.sampled_from(["gateway", "anna", "ben"]))
    def restart(self, name):
        self.runners.get(name, self.station).restart()
        self.station.gateway.trainer.start = self.train_and_note

    def check(self):
        self.station.run(8)
        status, quarantined = self.fleet.status(), {b.id for e in self.fleet.quarantine() for b in e.batches}
        standing = {batch: given for batch, given in self.given.items() if not given.withdrawn}
        assert quarantined <= standing.keys() and "waiting" not in status.windows
        assert set(status.labels) == {standing[batch].label for batch in standing.keys() - quarantined}
        for batch, given in standing.items():
            rivals = {label for label in status.labels if MOTION_OF[label] == MOTION_OF[given.label]}
            if given.rolled_back or not rivals - {given.label}:
                assert (batch in quarantined) == given.rolled_back

        for device in status.devices:
            runner = self.runners[device.name]
            own = {batch: it for batch, it in standing.items() if it.device == device.name and it.on_device}
            assert set(device.quarantined_labels) == {own[batch].label for batch in own.keys() & quarantined}
            if snapshot := runner.device.updates.snapshot:
                assert set(snapshot.metadata.labels) == set(status.labels or [BLANK_LABEL])
                runner.device.rest()
                lessons = (
                    Head.load(path, snapshot).lessons if (path := runner.folder / "head").exists() else []
                )
                assert {lesson.label for lesson in lessons} == {given.label for given in own.values()}
            else:
                assert not status.labels

    def teardown(self):
        with self.stack:
            self.check()


TestFleetMachine = FleetMachine.TestCase
TestFleetMachine.settings = settings(max_examples=6, stateful_step_count=12, phases=[Phase.generate])

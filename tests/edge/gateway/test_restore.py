"""A restored gateway, with its real broker and a real runner that has moved on since the backup."""

import shutil
from contextlib import ExitStack, contextmanager

import motions
from cila.signal import Block
from cila_device.engine import HeadEngine
from cila_device.runner.device import Device
from cila_device.runner.member import Member
from cila_device.runner.settings import Settings as RunnerSettings
from cila_device.runner.store import Store as RunnerStore
from cila_edge.fleet import Fleet
from cila_edge.gateway import Gateway
from cila_edge.settings import Dashboard, Learning, Rollout, Settings, Triggers
from station import InlineTrainer
from waiting import wait_until

SETTINGS = Settings(
    learning=Learning(steps=10),
    triggers=Triggers(quiet_s=1e6),
    rollout=Rollout(trial_s=0.5),
    dashboard=Dashboard(enabled=False),
)


def test_a_runner_that_is_ahead_of_the_backup_loses_nothing_and_takes_the_next_release(tmp_path):
    fleet = Fleet(tmp_path / "fleet")
    enrolment = fleet.enrol("anna")

    @contextmanager
    def serving():
        with Gateway.open(fleet.folder, SETTINGS) as gateway:
            gateway.trainer = InlineTrainer(fleet.folder, SETTINGS, works=True)
            yield lambda condition: wait_until(lambda: gateway.step(0.01) or anna.step() or condition())

    def sense(label):
        anna.device.hear(Block(motions.segment(label, 8).samples, label), motions.SIGNAL)

    def learn(until, label):
        until(lambda: not anna.device.outbox.waiting)
        fleet.train()
        until(lambda: label in knows())

    def knows():
        snapshot = anna.device.updates.snapshot
        return snapshot.metadata.labels if snapshot else ()

    with ExitStack() as stack:
        store = stack.enter_context(RunnerStore(tmp_path / "runner.sqlite"))
        device = Device(store, HeadEngine(), RunnerSettings(heartbeat_s=0.2), enrolment.release_key)
        stack.enter_context((anna := Member(device, enrolment)).link)
        with serving() as until:
            sense("still"), sense("walk"), learn(until, "walk")
            fleet.backup(tmp_path / "backup.zip")
            sense("shake"), learn(until, "shake")
        shutil.rmtree(fleet.folder)
        sense("wave")  # While there is no gateway.

        Fleet.restore(tmp_path / "backup.zip", fleet.folder)
        with serving() as until:
            until(lambda: fleet.status().devices[0].release == 2 and not device.outbox.waiting)
            assert knows() == ("still", "walk", "shake")
            assert fleet.status().windows == {"learned": 16, "waiting": 8}
            learn(until, "wave")
            until(lambda: fleet.status().devices[0].release == fleet.status().release == 3)
        # The fleet never heard of shake, but the device's own lesson stands.
        assert knows() == ("still", "walk", "wave")
        [(_, guess)] = device.hear(Block(motions.segment("shake", 1, seed=9).samples), motions.SIGNAL)
        assert guess.label == "shake"

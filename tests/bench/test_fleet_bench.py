import numpy as np

from cila_bench.fleet import faults, motion, rehearsal
from cila_bench.fleet.rehearsal import Plan, rehearse


def test_a_small_fleet_loses_nothing_to_faults_and_the_audit_can_tell(monkeypatch):
    def cook_the_books(stage, _):
        """One window that never arrives, and one that is stored twice."""
        stage.sent.add(motion.identity(np.zeros(1)))
        [window] = stage.store.windows.load("learned", limit=1)
        stage.store.windows.add(window[:1], 1, "spare")

    chosen = faults.cut_links, faults.kill_runners, faults.clone_device, faults.kill_gateway, cook_the_books
    monkeypatch.setattr(rehearsal, "FAULTS", chosen)
    figures = rehearse(Plan(devices=6, faults=5, backlog=120, period_s=0.5, steady_s=1, steps=10))
    assert (figures["windows_lost"], figures["windows_duplicated"]) == (1, 1)
    assert (figures["devices_on_latest"], figures["faults_injected"]) == (6, 5)
    assert figures["windows_sent"] > 120
    assert figures["runner_mb"] < 150

import json
from dataclasses import replace

import numpy as np
import pytest

from cila.messages import Alert, Span
from cila_bench.fleet import faults, motion, rehearsal
from cila_bench.fleet.audit import Entry
from cila_bench.fleet.rehearsal import failures, rehearse
from cila_cli.main import main


def cook_the_books(stage, _):
    """A window and an alert that never arrive, one of each that is stored twice, and no real fault."""
    stage.audit.enter(Entry(motion.identity(np.zeros(1)), dropped=True, alert="never stored"))
    [window] = stage.store.windows.load("learned", limit=1)
    stage.store.windows.add(window[:1], 1, "spare")
    with stage.store.db.transaction():
        for key in 1, 2:
            stage.store.alerts.record("device-0", Alert(key, Span(1, 0, 1), 2, 0, ended=True))
    return False


def test_a_small_fleet_loses_nothing_to_faults_and_the_audit_can_tell(monkeypatch, capsys, caplog):
    caplog.set_level("NOTSET", "cila.link")  # The command quietens this logger, and pytest now restores it.
    chosen = faults.cut_links, faults.kill_runners, faults.fill_runner_disks, faults.clone_device
    monkeypatch.setattr(rehearsal, "FAULTS", (*chosen, faults.kill_gateway, cook_the_books))
    small = {"backlog": 360, "speed": 10, "steady_s": 1, "steps": 10}
    monkeypatch.setattr(rehearsal, "rehearse", lambda plan: rehearse(replace(plan, **small)))
    with pytest.raises(SystemExit, match="failed its audit: windows_lost is 1"):
        main(["bench", "fleet", "--devices", "6", "--faults", "6", "--json"])

    figures = json.loads(capsys.readouterr().out)
    cooked = "windows_lost", "windows_duplicated", "alerts_lost", "alerts_duplicated", "faults_missed"
    assert failures(figures) == [f"{name} is 1" for name in cooked]
    dropped = figures["windows_dropped_on_full_disks"]
    assert dropped > 0 and figures["windows_sent"] == figures["windows_stored"] + dropped + 1
    assert figures["alerts_raised"] > 1 and figures["events_raised"] > figures["events_missed"]
    assert figures["release_s"] >= figures["release_trial_s"] > 0
    assert figures["runner_mb"] < 150
    assert "events_missed is 3" in failures(figures | {"faults_called_for": 0, "events_missed": 3})

"""The segments that a device offers for labelling."""

import numpy as np
import pytest
from msgspec.structs import replace

import motions
from cila.centres import distances_to
from cila.messages import MAX_UNFAMILIAR, Dismiss, Fetch, Label, MarkNormal
from rig import Rig

WINDOW_S = 2.56


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path, snapshot, recent_s=120) as rig:
        rig.run(1)
        yield rig


def stream(rig, motion, windows, seed=0):
    for window in motions.windows(motion, windows, seed):
        rig.hear(window.T, continues=True)


def test_alike_segments_have_near_signatures_and_a_change_parts_them(rig, snapshot):
    for seed, motion in enumerate(["spin", "wave", "walk", "spin"]):
        stream(rig, motion, 10, seed)
    beat = rig.run(5)
    spin, wave, again = beat.unfamiliar
    assert beat.unknowns == (spin.span, wave.span, again.span)
    assert [each.span.start_s / WINDOW_S for each in beat.unfamiliar] == pytest.approx([0, 10, 30])
    assert [each.windows for each in beat.unfamiliar] == [10] * 3
    signatures = np.array([np.frombuffer(each.signature, "<f4") for each in beat.unfamiliar])
    statistics = snapshot.run(motions.windows("spin", 10)).statistics
    np.testing.assert_allclose(signatures[0], statistics.mean(0), atol=1e-4)
    spread = distances_to(statistics, signatures[:1], snapshot.deviations).mean()
    _, to_wave, to_again = distances_to(signatures[:1], signatures, snapshot.deviations)[0]
    assert to_again < spin.spread == pytest.approx(spread, rel=1e-3) and to_wave > 4 * spread


def test_a_lone_window_and_a_labelled_stream_are_not_offered(rig):
    for motion, windows in ("spin", 1), ("walk", 1), ("spin", 1), ("walk", 3):
        stream(rig, motion, windows)
    rig.play("wave", label="wave")
    assert rig.run(5).unfamiliar == ()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("action", ["label", "mark"])
def test_an_excerpt_outlasts_the_recent_signal(rig, restarts, action):
    stream(rig, "spin", 60)
    stream(rig, "walk", 60)
    if restarts:
        rig.device.rest()
        rig.restart()
    [segment] = rig.run(5).unfamiliar
    assert segment.windows == 60
    shown = rig.command(Fetch(1, segment.span)).samples
    assert np.array_equal(shown.array, motions.segment("spin", 60).samples[: 32 * 128][-4000:])
    command = Label(2, segment.span, "spin") if action == "label" else MarkNormal(2, segment.span)
    assert rig.command(command).windows == 32
    stream(rig, "spin", 6, seed=1)
    assert (rig.run(5).unfamiliar, rig.store.read("SELECT id FROM excerpts")) == ((), [])
    assert {session for session, _ in rig.windows} == (
        {segment.span.session_id} if action == "label" else set()
    )


@pytest.mark.parametrize("later_windows", [2, 60])
def test_labelling_part_of_a_segment_leaves_the_rest(rig, later_windows):
    stream(rig, "spin", 12)
    stream(rig, "walk", later_windows)
    [whole] = rig.run(5).unfamiliar
    middle = replace(whole.span, start_s=4 * WINDOW_S, stop_s=7 * WINDOW_S)
    assert rig.command(Label(1, middle, "spin")).windows == 3
    before, after = rig.run(2).unfamiliar
    assert (before.id, before.windows, after.windows) == (whole.id, 4, 5) and after.id != whole.id
    assert (before.span.stop_s, after.span.start_s) == (middle.start_s, middle.stop_s)
    shown = rig.command(Fetch(2, after.span)).samples
    assert np.array_equal(shown.array, motions.segment("spin", 12).samples[7 * 128 :])


def test_a_dismissed_segment_stays_away_while_it_goes_on(rig):
    stream(rig, "spin", 6)
    [offered] = rig.run(5).unfamiliar
    stream(rig, "spin", 3, seed=1)
    rig.command(Dismiss(1, offered.span))
    stream(rig, "spin", 6, seed=2)
    assert (rig.run(5).unfamiliar, rig.taught) == ((), [])
    stream(rig, "wave", 6)
    assert [each.windows for each in rig.run(5).unfamiliar] == [6]


def test_a_segment_leaves_once_a_release_knows_it(rig, later_snapshot):
    stream(rig, "wave", 6)
    stream(rig, "spin", 6)
    _, spin = rig.run(5).unfamiliar
    rig.offer(1, later_snapshot.data)
    assert [each.id for each in rig.run().unfamiliar] == [spin.id]


def test_brief_segments_do_not_crowd_out_a_long_one(rig):
    for windows in [10] + [2] * 2 * MAX_UNFAMILIAR:
        stream(rig, "spin", windows)
        stream(rig, "walk", 3)
    assert [each.windows for each in rig.run(35).unfamiliar] == [10] + [2] * (MAX_UNFAMILIAR - 1)
    assert rig.store.read("SELECT count(*) FROM excerpts") == [(MAX_UNFAMILIAR,)]


def test_a_private_device_logs_its_alerts_and_stores_no_excerpt(tmp_path, snapshot, caplog):
    with Rig(tmp_path, snapshot, private=True) as rig:
        stream(rig, "spin", 40)
        beat = rig.run(35)
        assert (beat.alerts, beat.unfamiliar, rig.store.read("SELECT id FROM excerpts")) == ((), (), [])
    assert "An alert has begun" in caplog.text

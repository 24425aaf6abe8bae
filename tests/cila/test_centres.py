"""Online clustering against slow, obvious sums, and alerts against cases worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cila.centres import Centres, distances_to
from cila.monitor import Monitor

ONES = np.ones(20, np.float32)


def windows(place, count, seed=0):
    return np.float32(place + np.random.default_rng([seed, count]).normal(0, 0.5, (count, 20)))


def learned(statistics, capacity, continues=True):
    centres = Centres(ONES, capacity)
    for each in statistics:
        centres.learn(each, continues=continues)
    return centres


@given(st.integers(0, 99), st.integers(1, 60), st.integers(1, 8), st.booleans())
def test_the_centres_are_bounded_and_lose_no_window(seed, count, capacity, continues):
    statistics = windows(3, count, seed)
    centres = learned(statistics, capacity, continues)
    mean = statistics.mean(0, keepdims=True)
    between = distances_to(centres.means, mean, ONES)[:, 0] @ centres.counts
    assert len(centres.counts) <= capacity
    assert sum(centres.counts) == count
    assert between + sum(centres.scatters) == pytest.approx(
        np.square(statistics - mean).mean(1).sum(), abs=1e-3
    )


def test_one_centre_learned_online_is_the_one_around_all_windows():
    online, whole = learned(windows(1, 9), 1), Centres.around(windows(1, 9), ONES)
    assert online.radii == pytest.approx(whole.radii)


def test_what_lies_between_two_modes_is_not_normal():
    centres = learned(np.vstack([windows(0, 200), windows(4, 200)]), 8)
    assert centres.scores(np.vstack([windows(0, 50), windows(4, 50)])).max() < 2.9
    assert centres.scores(windows(2, 50)).min() > 8


def test_a_brief_new_mode_gets_a_centre_after_a_long_past():
    centres = learned(np.vstack([windows(0, 3000), windows(2, 12)]), 32)
    assert centres.scores(windows(2, 50)).mean() < 2
    assert centres.scores(windows(1, 50)).mean() > 3


@pytest.mark.parametrize("spread", [1, 10, 1000])
def test_a_short_period_is_enough_however_much_the_signal_varies(spread):
    centres = learned(spread * windows(0, 16), 32)
    assert centres.scores(spread * windows(0, 50)).max() < 2.9
    assert centres.scores(spread * windows(2, 50)).min() > 5


def alerts(anomalies, smooth=False):
    monitor, states = Monitor(), ""
    for anomaly in anomalies:
        monitor.see(anomaly, smooth=smooth)
        states += "!" if monitor.is_alerting else "."
    return states


def test_an_alert_needs_several_windows_to_begin_and_more_to_end():
    assert alerts([2, 2, 0, 0, 2, 0, 2, 0]) == "........"
    assert alerts(7 * [2] + [0, 2, 0] + 6 * [0]) == "..!!!!!!!!!!!!.."


def test_one_violent_window_raises_the_smoothed_score_but_no_alert():
    monitor = Monitor()
    assert [round(monitor.see(each, smooth=True), 3) for each in (0.5, 8, 2)] == [0.5, 2, 2]
    assert "!" not in alerts([0.4, 1e6] + 20 * [0.4], smooth=True)

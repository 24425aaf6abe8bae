from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from cila.signal import find_triads
from cila_train.signals.motion import MotionFrontend, MotionViews, band_edges, rotations
from motions import SIGNAL, windows


def test_triads_are_found_as_loggers_name_them():
    assert find_triads(["X (m/s^2)", "Y (m/s^2)", "Z (m/s^2)"]) == [[0, 1, 2]]
    assert find_triads(["gyro_x", "acc_x", "gyro_y", "acc_y", "gyro_z", "acc_z"]) == [[0, 2, 4], [1, 3, 5]]
    assert find_triads(["humidity", "oxygen", "ozone", "x", "y"]) == []


@given(st.integers(1, 14))
def test_bands_cover_every_bin_but_the_mean_once(power):
    edges = band_edges(2**power)
    assert edges == sorted(set(edges))
    assert (edges[0], edges[-1]) == (1, 2**power // 2 + 1)


def test_lengths_and_vertical_parts_do_not_change_when_the_sensor_is_turned():
    walking, frontend = torch.tensor(windows("walk", 4)), MotionFrontend(SIGNAL)
    turn = rotations(4, 60, torch.Generator().manual_seed(0))[:, None]
    turned = (turn @ walking.unflatten(1, (2, 3))).flatten(1, 2)
    assert_close(frontend.trace(turned)[:, 6:], frontend.trace(walking)[:, 6:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("gain", [0, 1e-6, 1e6])
def test_the_networks_input_is_bounded_and_statistics_are_finite(gain):
    statistics, trace = MotionFrontend(SIGNAL)(gain * torch.tensor(windows("shake", 4)))
    assert trace.abs().max() < 1
    assert statistics.isfinite().all()


def test_gravity_is_found_wherever_its_sensor_is_listed():
    frontend = MotionFrontend(SIGNAL)
    frontend.calibrate(torch.tensor(windows("walk")).roll(3, 1))
    assert frontend.gravity.tolist() == [3, 4, 5]


def test_views_differ_and_leave_the_window_and_gravitys_strength_alone():
    still = torch.tensor(windows("still"))
    kept, views = still.clone(), MotionViews(find_triads(SIGNAL.channels))(still, torch.Generator())
    assert still.equal(kept)
    assert not views.isclose(still).all(2).any()
    assert_close(views[:, :3].mean(2).norm(dim=1), torch.full((20,), 9.81), atol=0.05, rtol=0)


def test_a_stuck_channel_is_exactly_still_however_large():
    batch = torch.tensor(windows("walk", 20))[:, :, :119].clone()
    batch[:, 3] = 1013.3 + torch.arange(20)[:, None]
    assert not MotionFrontend(replace(SIGNAL, window=119)).trace(batch)[:, 3].any()

"""Renaming, merging and removing a class among a board's stored lessons."""

import numpy as np
import pytest

import tones
from boards import assert_agrees
from cila.head import Head

PROBES = tones.windows("slow fast between fault", 2, seed=7)
LESSONS = {"betwen": tones.windows("between", 3), "fault": tones.windows("fault", 2)}


def taught(learner):
    for number, (label, windows) in enumerate(LESSONS.items()):
        learner.teach(windows, label, number)
    return learner


def relabelled(snapshot, old, new):
    return Head.restore(taught(Head(snapshot)).stored().relabelled(old, new), snapshot, "")


def holds(host, window):
    return window.T[:4].tobytes() in host.store.tobytes()


@pytest.mark.parametrize("lesson_pages", [48, 5], ids=["with room", "full"])
@pytest.mark.parametrize("new", ["between", "BETWEN", "fault", "slow", None])
def test_a_class_is_edited_as_in_a_head(start, small_snapshot, new, lesson_pages):
    board, head = taught(start(lesson_pages=lesson_pages)), relabelled(small_snapshot, "Betwen", new)
    board.relabel("Betwen", new)
    assert_agrees(board, head, PROBES)
    assert_agrees(board := start(lesson_pages=lesson_pages), head, PROBES)
    board.forget(0)
    assert_agrees(board, head.without(0), PROBES)


def test_a_removed_class_leaves_no_window_even_half_written(host, start):
    board, torn = taught(start()), tones.windows("between", 1, seed=5)
    host.cut_at.value = host.operations.value + 20
    with pytest.raises(OSError, match="power"):
        board.teach(torn, "betwen")
    windows = np.concatenate([LESSONS["betwen"], torn])
    assert all(holds(host, window) for window in windows)
    start().relabel("betwen", None)
    assert not any(holds(host, window) for window in windows)
    assert start().report().lessons == 2


@pytest.mark.parametrize("new", ["between", None])
def test_power_cut_in_every_flash_operation_of_an_edit(host, start, small_snapshot, new):
    taught(start())
    before, head = host.store.copy(), relabelled(small_snapshot, "betwen", new)
    start().relabel("betwen", new)
    for cut_at in range(1, host.operations.value + 1):
        host.store[:] = before
        board = start()
        host.cut_at.value = cut_at
        with pytest.raises(OSError, match="power"):
            board.relabel("betwen", new)
        (board := start()).relabel("betwen", new)
        assert board.report().lessons == len(head.lessons)
        assert_agrees(board, head, PROBES[4:6])

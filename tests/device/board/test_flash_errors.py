"""Flash that reports an error in each erase and write in turn, and that works again afterwards."""

from contextlib import contextmanager

import numpy as np
import pytest

import tones
from boards import assert_agrees, edited
from cila.errors import StateError
from cila.head import Head
from cila.microcontroller import CHUNK_BYTES, Image, Kind
from cila_device.board.flashing import CHECK_IMAGE

PROBES = tones.windows("between fault", 1, seed=7)
OLD = {"between": tones.windows("between", 2), "fault": tones.windows("fault", 1)}
NEW = tones.windows("fault", 1, seed=3)


def taught(learner):
    for number, (label, windows) in enumerate(OLD.items()):
        learner.teach(windows, label, number)
    return learner


def checksum(image):
    return Image.from_buffer_copy(image).checksum


def answers(board):
    return board.report().lessons, board.predict(PROBES)[0]


@pytest.fixture
def failures(host, start):
    """From the flash as it is, a board after each way in which `change` can fail. Each must be reported."""

    def failures(change, prepare=lambda board: None, **config):
        before = host.store.copy()
        prepare(board := start(**config))
        first = host.operations.value + 1
        change(board)
        operations = range(first, host.operations.value + 1)
        assert operations
        for operation in operations:
            host.store[:] = before
            prepare(board := start(**config))
            with failing(host, operation):
                change(board)
            yield board

    return failures


@contextmanager
def failing(host, operation):
    host.survives.value, host.cut_at.value = True, operation
    with pytest.raises(StateError, match="could not write its flash"):
        yield
    assert host.operations.value == operation  # Nothing is written after an error.
    host.cut_at.value = 0


@pytest.mark.parametrize("lesson_pages", [48, 3], ids=["with room", "full"])
def test_a_lesson_that_fails_leaves_the_board_as_a_reset_would(start, failures, lesson_pages):
    taught(start(lesson_pages=lesson_pages))
    for board in failures(lambda board: board.teach(NEW, "fault", 5), lesson_pages=lesson_pages):
        assert answers(board) == answers(board := start(lesson_pages=lesson_pages))
        assert board.report().lessons >= min(3, lesson_pages - 1)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda board: board.forget(0), lambda stored: stored.relabelled("between", None)),
        (lambda board: board.relabel("between", None), lambda stored: stored.relabelled("between", None)),
        (lambda board: board.relabel("between", "odd"), lambda stored: stored.relabelled("between", "odd")),
    ],
    ids=["undo", "remove", "rename"],
)
def test_an_edit_that_fails_is_finished_by_asking_again(start, failures, small_snapshot, change, expected):
    taught(start())
    head = Head.restore(expected(taught(Head(small_snapshot)).stored()), small_snapshot, "")
    for board in failures(change):
        change(board)
        assert_agrees(board, head, PROBES)
        assert start().report().lessons == len(head.lessons)


def test_an_update_that_fails_leaves_a_whole_model(host):
    old, new = (edited(CHECK_IMAGE.read_bytes(), snapshot=number) for number in range(2))
    host.boot().keep(old)
    before = host.store.copy()
    host.boot().keep(new)
    operations = host.operations.value
    assert operations > len(new) / 16
    for operation in range(1, operations + 1):
        host.store[:] = before
        board = host.boot()
        with failing(host, operation):
            board.keep(new)
        report = board.report()
        assert report.image == checksum(old) or (operation, report.image) == (operations, checksum(new))
        assert not report.on_trial and host.boot().report().image == report.image
        if operation % 100 == 1:
            board.keep(new)
            assert host.boot().report().image == checksum(new)


def test_a_normal_that_cannot_be_stored_still_works(start, failures, small_snapshot):
    def learn(learner):
        learner.learn_normal(OLD["between"])

    start()
    learn(head := Head(small_snapshot))
    for board in failures(lambda board: board.store(), learn):
        assert_agrees(board, head, PROBES)
        board.store()
        assert_agrees(start(), head, PROBES)


def test_no_trial_begins_while_it_would_lose_the_normal(host, start, small_image):
    board = start()
    for offset in range(0, len(small_image), CHUNK_BYTES):
        board.link.ask(Kind.WRITE, offset.to_bytes(4, "little") + small_image[offset : offset + CHUNK_BYTES])
    board.learn_normal(OLD["between"])
    centres = board.report().normal_centres
    with failing(host, host.operations.value + 1):
        board.link.ask(Kind.TRY)
    assert (board.report().on_trial, board.report().normal_centres) == (False, centres)


def test_a_normal_that_cannot_be_erased_is_forgotten_by_asking_again(start, failures):
    (board := start()).learn_normal(OLD["between"])
    board.store()
    for board in failures(lambda board: board.forget_normal()):
        board.forget_normal()
        assert start().report().normal_centres == 0


def test_a_settling_board_still_answers_when_its_flash_fails(host, start):
    start(settle_s=0.1)
    host.survives.value, host.cut_at.value = True, host.operations.value + 1
    host.feed(np.concatenate(tones.windows("between", 4).transpose(0, 2, 1)))
    assert host.operations.value >= host.cut_at.value and host.predictions.value == 4


def test_an_erase_that_silently_does_nothing_is_noticed(host, start):
    board = taught(start())
    host.stuck.value = True
    with pytest.raises(StateError, match="worn"):
        board.forget(1)
    assert board.report().lessons == 3

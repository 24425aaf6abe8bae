"""Model slots and stored lessons, under refusals and power cuts."""

import gzip
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

import motions
from boards import assert_agrees, edited
from cila.errors import InputError, StateError
from cila.head import Head
from cila.microcontroller import Image, Kind
from cila.signal import Signal
from cila_device.board.flashing import CHECK_IMAGE
from cila_export.image import build_image


def checksum(image):
    return Image.from_buffer_copy(image).checksum


def test_a_trial_ends_with_a_reset_or_a_revert_unless_confirmed(host, board, image, later_image):
    board.try_out(later_image)
    assert (board.report().image, board.report().on_trial) == (checksum(later_image), True)
    board.revert()
    assert board.report().image == checksum(image)
    board.try_out(later_image)
    assert host.boot().report().image == checksum(image)
    for each in later_image, image, later_image:  # A rollback is an update like any other.
        board.keep(each)
        assert host.boot().report().image == checksum(each)


def test_installing_what_runs_writes_nothing(host, board, snapshot, image):
    host.boot().install(snapshot, image)
    assert host.operations.value == 0


def test_a_refused_image_changes_nothing(host, board, snapshot, later_image, mixed):
    head = Head(snapshot)
    for learner in board, head:
        learner.teach(motions.windows("spin", 2), "spin")
    for bad, complaint in [
        (later_image[:999] + bytes([later_image[999] ^ 1]) + later_image[1000:], "damaged"),
        (later_image[:-16], "damaged"),
        (edited(later_image, format=3), "another version"),
        (edited(later_image, layers=3), "damaged"),
        (edited(later_image, pool_floor=1.0), "known window"),
        (later_image + bytes(65536), "bytes of flash and the board"),
    ]:
        with pytest.raises(StateError, match=complaint):
            board.try_out(bad)
        assert not board.report().on_trial
    assert_agrees(board, head, mixed)


def test_too_little_memory_or_worn_flash_is_named(host, image):
    with pytest.raises(StateError, match="too little RAM"):
        host.boot(memory_bytes=6000).keep(image)
    with pytest.raises(StateError, match=r"bytes of RAM and the board .* has 3,000"):
        host.boot(memory_bytes=3000).keep(image)
    assert host.operations.value == 0  # That one was refused before it was sent.
    host.worn.value = 1
    with pytest.raises(StateError, match="worn"):
        host.boot().keep(image)


def test_a_model_past_the_limits_gets_no_image(snapshot):
    metadata = replace(snapshot.metadata, signal=Signal(tuple(map(str, range(65))), ("",) * 65, 1.0, 8))
    with pytest.raises(InputError, match="65 channels and a microcontroller takes at most 64"):
        build_image(SimpleNamespace(metadata=metadata))


def test_a_slot_that_decays_gives_way_to_the_other(host, board, image, later_image):
    board.keep(later_image)
    host.store[host.store.tobytes().index(later_image) + 5000] ^= 4
    assert host.boot().report().image == checksum(image)


def test_power_cut_in_every_flash_operation_of_an_update(host):
    small = CHECK_IMAGE.read_bytes()
    oldest, old, new = (edited(small, snapshot=number) for number in range(3))
    for image in oldest, old:
        (board := host.boot()).keep(image)
    board.teach(np.random.default_rng(0).random((1, 3, 32), np.float32), "mine")
    before = host.store.copy()
    host.written.clear()
    host.boot().keep(new)
    update, operations = b"".join(host.written), host.operations.value
    assert operations > len(new) / 16

    for cut_at in range(1, operations + 1):
        host.store[:] = before
        host.boot()
        host.cut_at.value = cut_at
        host.library.receive(update, len(update))
        report = host.boot().report()  # A model boots only if it gets its known window right.
        assert report.image == checksum(old) or (cut_at, report.image) == (operations, checksum(new))
        assert report.lessons == 1
        if cut_at % 100 == 1 or cut_at == operations:
            host.boot().keep(new)
            assert host.boot().report().image == checksum(new)


def test_power_cut_in_every_flash_operation_of_a_lesson(host):
    image, windows = CHECK_IMAGE.read_bytes(), np.random.default_rng(0).random((4, 3, 32), np.float32)
    (board := host.boot()).keep(image)
    board.teach(windows[:1], "first", 1, "a")
    before = host.store.copy()
    (board := host.boot()).keep(image)
    board.teach(windows[1:], "second", 2, "b")
    operations, expected = host.operations.value, board.predict(windows)[0]

    for cut_at in range(1, operations + 1):
        host.store[:] = before
        board = host.boot()
        host.cut_at.value = cut_at
        with pytest.raises(OSError, match="power"):
            board.teach(windows[1:], "second", 2, "b")
        (board := host.boot()).keep(image)
        if board.idempotency_key != "b":  # As the runner does.
            board.teach(windows[1:], "second", 2, "b")
        assert (board.idempotency_key, board.report().lessons, board.predict(windows)[0]) == (
            "b",
            4,
            expected,
        )


def test_a_board_that_lost_its_model_gets_it_again(host, board, snapshot, mixed):
    host.store[:] = 0xFF
    host.boot()
    assert_agrees(board, Head(snapshot), mixed[:1])


def test_a_reset_in_the_middle_of_a_window_is_worth_a_retry(host, board):
    board.link.ask(Kind.WINDOW, bytes(4 + 24))
    host.boot()
    with pytest.raises(OSError, match="was reset"):
        board.link.ask(Kind.WINDOW, b"\1" + bytes(3 + 24))


def test_flash_written_by_format_1_still_boots(host):
    host.store[:] = list(
        gzip.decompress((Path(__file__).parents[2] / "samples" / "board-1.flash.gz").read_bytes())
    )
    board = host.boot()
    assert (board.report().lessons, board.idempotency_key) == (2, "sample")
    host.feed(np.sin(0.6 * np.arange(96).reshape(32, 3)))
    assert host.last_label == "taught"

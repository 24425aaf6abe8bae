"""A head that was taught on Linux, in a board, in an image and in an ONNX file."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import motions
import tones
from boards import assert_agrees
from cila.head import LESSONS_KEPT, Head
from cila.head_lessons import lessons_in_use
from cila.snapshot import Snapshot
from cila_cli.main import main
from cila_device.board.flashing import HeadForBoard, teach_head
from cila_export.image import build_image
from cila_export.with_head import with_head

PROBES = tones.windows("slow fast between fault", 3, seed=7)


@pytest.fixture(params=[False, True], ids=["lessons", "lessons and a normal"])
def head(request, small_snapshot):
    head = Head(small_snapshot)
    head.teach(tones.windows("between", LESSONS_KEPT), "between", 1)
    head.teach(tones.windows("slow", 3), "slow", 2)
    head.teach(tones.windows("between", 2, seed=3), "Between", 3)
    if request.param:
        head.learn_normal(tones.windows("slow", 12, seed=4))
    return head


def test_a_head_that_is_built_in_answers_as_on_linux_and_learns_on(host, head, small_snapshot):
    (board := host.boot(centres=0)).keep(image := build_image(small_snapshot, head))
    assert lessons_in_use(head)[0][1][0, :4].tobytes() not in image
    assert_agrees(board, head, PROBES)
    for learner in board, head:
        learner.teach(tones.windows("fault", 2), "fault")
    assert_agrees(board, head, PROBES)


def test_a_board_that_is_taught_a_head_keeps_it_under_a_later_model(host, head, small_snapshot, small_image):
    carrier = build_image(small_snapshot, Head(small_snapshot, normal=head.normal)) if head.normal else None
    (board := host.boot()).keep(small_image)
    for _ in range(2):
        teach_head(board, HeadForBoard(lessons_in_use(head), carrier))
    assert board.report().lessons == LESSONS_KEPT + 3
    assert_agrees(board, head, PROBES)
    (board := host.boot()).keep(build_image(later := tones.snapshot("slow fast fault")))
    assert_agrees(board, head.on(later), PROBES)


def test_stock_onnxruntime_gives_the_heads_classes_and_anomalies(host, head):
    snapshot, expected = with_head(head), head.classify(PROBES)
    session = onnxruntime.InferenceSession(snapshot.data)
    scores, anomalies = session.run(["scores", "anomaly"], {"windows": PROBES})
    labels = np.where(anomalies < 1, np.array(snapshot.metadata.labels)[scores.argmax(1)], "unknown")
    assert list(labels) == [each.label for each in expected]
    assert list(labels[::3]) == ["slow", "fast", "between", "unknown"]
    if head.normal:
        [anomalies] = session.run(["normal_anomaly"], {"windows": PROBES})
        assert anomalies == pytest.approx([each.anomaly for each in expected], rel=1e-3)
    (board := host.boot()).keep(build_image(snapshot))
    assert_agrees(board, Head(snapshot), PROBES)


def test_a_file_with_a_head_takes_another(head):
    (second := Head(with_head(head))).learn_normal(tones.windows("fast", 12))
    session = onnxruntime.InferenceSession(with_head(second).data)
    [anomalies] = session.run(["normal_anomaly"], {"windows": PROBES})
    assert anomalies == pytest.approx([each.anomaly for each in second.classify(PROBES)], rel=1e-3)


def test_flash_takes_a_head_without_torch(tmp_path, small_snapshot):
    (head := Head(small_snapshot)).teach(tones.windows("between", 3), "between")
    head.learn_normal(tones.windows("slow", 8))
    small_snapshot.save(tmp_path / "model.onnx")
    head.save(tmp_path / "my.head")
    script = "import sys; sys.modules['torch'] = None; from cila_cli.main import main; main(sys.argv[1:])"
    words = ["flash", "--board", "qemu-m4", "--model", "model.onnx", "--head", "my.head"]
    printed = subprocess.check_output([sys.executable, "-c", script, *words], cwd=tmp_path, text=True)
    assert "Lessons: 3 of" in printed and f"Normal: {len(head.normal.counts)} of 32" in printed


def test_export_takes_a_head(tmp_path, state_folder, snapshot):
    (head := Head(snapshot)).teach(motions.windows("spin", 4), "spin")
    head.save(path := tmp_path / "my.head")
    main(["export", str(model := tmp_path / "my.onnx"), "--state", str(state_folder), "--head", str(path)])
    assert Head(Snapshot.load(model)).classify(motions.windows("spin", 1, seed=5))[0].label == "spin"

from dataclasses import replace

import numpy as np
import pytest
import torch

from cila.errors import InputError, StateError
from cila.head import CONTRAST_RATE, LESSONS_KEPT, Head
from motions import windows


def labels(head, label):
    return {each.label for each in head.classify(windows(label, 10, seed=5))}


def test_five_windows_teach_a_new_class_and_cost_the_others_nothing(snapshot):
    head = Head(snapshot)
    assert labels(head, "spin") == {"unknown"}
    head.teach(windows("spin", 5), "spin")
    assert [labels(head, each) for each in head.labels] == [{"still"}, {"walk"}, {"shake"}, {"spin"}]


def test_lessons_outlive_a_swap_and_meet_the_fleets_class_by_label(snapshot, later_snapshot, tmp_path):
    head = Head(snapshot, idempotency_key="7")
    head.teach(windows("wave", 5), "WAVE ")
    head.teach(windows("spin", 5), "spin")
    head.on(later_snapshot).save(tmp_path / "head")
    later, back = (Head.load(tmp_path / "head", each) for each in (later_snapshot, snapshot))
    assert (later.labels, later.idempotency_key) == (["still", "walk", "shake", "wave", "spin"], "7")
    assert (labels(later, "wave"), labels(later, "spin"), labels(back, "wave")) == (
        {"wave"},
        {"spin"},
        {"WAVE"},
    )


def test_the_contrastive_step_descends_infonce(snapshot):
    head, temperature = Head(snapshot), snapshot.metadata.temperature
    rival, own = np.float32(np.random.default_rng(0).normal(20, 0.3, (2, 32)))
    lesson = (rival + own) / 2
    head.update(rival, "rival")
    head.update(own, "own")
    expected = torch.tensor(head._prototypes)
    expected[-1] = torch.tensor((own + lesson) / 2)
    expected.requires_grad_()
    loss = -(-(torch.tensor(lesson) - expected).square().sum(1) / temperature).log_softmax(0)[-1]
    expected = expected - CONTRAST_RATE * temperature / 2 * torch.autograd.grad(loss, expected)[0]
    head.update(lesson, "own")
    assert loss > 0.1
    np.testing.assert_allclose(head._prototypes, expected.detach(), atol=1e-4)


def test_a_lesson_can_be_undone(snapshot):
    head = Head(snapshot)
    head.teach(windows("spin", 5), "spin", lesson=1)
    head.teach(windows("wave", 5), "oops", lesson=2)
    assert head.without(2).labels == ["still", "walk", "shake", "spin"]


def test_lessons_are_bounded_for_each_class(snapshot):
    head = Head(snapshot)
    head.teach(windows("wave", 2), "wave")
    for seed in range(3):
        head.teach(windows("spin", 20, seed), "spin")
    assert [each.label for each in head.lessons] == 2 * ["wave"] + LESSONS_KEPT * ["spin"]


def test_a_bad_lesson_changes_nothing(snapshot):
    head = Head(snapshot)
    for batch, label in (windows("spin", 2) * np.float32("nan"), "spin"), (windows("spin", 2), "Unknown"):
        with pytest.raises(InputError):
            head.teach(batch, label)
    assert (head.lessons, head.labels) == ([], ["still", "walk", "shake"])


def test_a_head_refuses_a_snapshot_of_another_signal(snapshot):
    head, other = Head(snapshot), type(snapshot)(snapshot.data)
    head.teach(windows("spin", 1), "spin")
    other.metadata = replace(other.metadata, signal=replace(other.metadata.signal, rate_hz=25.0))
    with pytest.raises(StateError, match=r"at 50 Hz, but .* at 25 Hz"):
        head.on(other)

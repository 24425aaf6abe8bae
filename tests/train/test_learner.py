from dataclasses import replace

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from cila_bench.methods.variants import Variant
from cila_train.examples import Examples
from cila_train.held_out import HeldOut
from cila_train.learner import CILA
from cila_train.sensors import cut, sensor_learner
from cila_train.settings import Settings
from motions import SIGNAL, segment, windows

LABELS = ["still", "walk", "shake", "wave"]
QUICK = Settings(steps=6, replay_windows=20, prototype_views=100, carry_views=400)


def examples(*labels, seed=0):
    return cut([segment(label, 10, seed) for label in labels], LABELS, SIGNAL.window)


def answers(learner, label):
    return {LABELS[number] for number in learner.distances(torch.tensor(windows(label, 5, seed=9))).argmin(1)}


def through_four_increments(settings, strategy=CILA):
    learner = sensor_learner(SIGNAL, settings, strategy)
    for increment in examples("still"), examples("walk"), examples("shake", "wave"), examples("walk", seed=1):
        learner.learn(increment)
    assert [answers(learner, label) for label in LABELS] == [{label} for label in LABELS]
    assert len(learner.replay.examples) == settings.replay_windows
    return learner


def weights(learner):
    return parameters_to_vector(learner.encoder.parameters())


@pytest.fixture(scope="module")
def default():
    return through_four_increments(QUICK)


def test_one_class_alone_trains_nothing_until_there_is_another():
    learner = sensor_learner(SIGNAL, QUICK)
    untrained = weights(learner)
    learner.learn(examples("walk"))
    assert weights(learner).equal(untrained)
    learner.learn(examples("shake"))
    assert not weights(learner).equal(untrained)


def test_with_no_replay_nothing_is_forgotten_and_the_encoder_keeps_learning():
    first = sensor_learner(SIGNAL, settings := replace(QUICK, replay_windows=0))
    first.learn(examples("still"))
    assert not weights(through_four_increments(settings)).equal(weights(first))


@pytest.mark.parametrize(
    "change",
    [
        {"replay_policy": "hard-negative"},
        {"replay_share": None},
        {"replay_anchors": False},
        {"optimiser": "sgd"},
        {"instance_weight": 1.0},
        {"embedding_weight": 1.0},
        {"ewc_weight": 10.0},
        {"teacher_batch_statistics": True},
    ],
    ids=str,
)
def test_each_variant_trains_another_encoder_and_forgets_nothing(default, change):
    variant = Variant(**vars(QUICK), **change)
    assert not weights(through_four_increments(variant, variant.strategy())).equal(weights(default))


def test_the_benchmarks_parts_reduce_to_the_products(default):
    variant = Variant(**vars(QUICK), first_steps=QUICK.steps)
    assert variant.strategy() != CILA == Variant(**vars(QUICK)).strategy()
    assert weights(through_four_increments(variant, variant.strategy())).equal(weights(default))


def test_training_lowers_the_contrastive_loss():
    short, long = (sensor_learner(SIGNAL, replace(QUICK, steps=steps)) for steps in (2, 40))
    assert long.learn(examples(*LABELS)).contrastive < short.learn(examples(*LABELS)).contrastive - 0.3


def test_the_weight_adapts_from_the_third_increment():
    learner, used = (
        sensor_learner(SIGNAL, QUICK, replace(CILA, weight=Variant(weight_rule="pure").weight)),
        [],
    )
    for label in LABELS[:2]:
        used.append(learner.weight)
        losses = learner.learn(examples(label))
    assert used == [1, 1]
    assert learner.weight == pytest.approx(losses.distillation / losses.contrastive)


def test_unlabelled_windows_train_the_encoder_but_make_no_class():
    learner = sensor_learner(SIGNAL, QUICK)
    learner.learn(examples("still", "walk"))
    before = learner.encoder.blocks[0][0].weight.clone()
    learner.learn(cut([replace(segment("shake"), label=None)], LABELS, SIGNAL.window))
    assert not learner.encoder.blocks[0][0].weight.equal(before)
    assert len(learner.prototypes.counts) == 2
    assert answers(learner, "walk") == {"walk"}


def test_a_long_recording_is_cut_evenly_and_boundedly():
    long = segment("walk", 1000)
    found = cut([long, segment("still", 1)], LABELS, SIGNAL.window)
    assert found.classes.bincount().tolist() == [1, 1500]
    assert found.inputs[1499].equal(torch.tensor(long.samples[-128:].T))


def test_training_tells_a_left_swipe_from_a_right_one():
    """Their statistics are the same, so only the network can."""

    def swipes(direction, seed):
        generator = torch.Generator().manual_seed(seed)
        time = torch.linspace(-6, 6, 128) + 2 * torch.rand(30, 1, generator=generator) - 1
        batch = 0.1 * torch.randn(30, 6, 128, generator=generator) + torch.eye(6)[2, :, None] * 9.81
        batch[:, 0] += direction * 5 * time * (-time.square()).exp()
        return batch

    def accuracy(steps):
        variant, classes = Variant(**vars(QUICK), first_steps=steps), torch.arange(60) // 30
        learner = sensor_learner(SIGNAL, variant, variant.strategy())
        learner.learn(Examples(torch.cat([swipes(1, 0), swipes(-1, 1)]), classes, classes))
        found = learner.distances(torch.cat([swipes(1, 2), swipes(-1, 3)])).argmin(1)
        return (found == classes).float().mean()

    assert accuracy(steps=100) == 1
    assert accuracy(steps=0) < 0.85


@pytest.mark.parametrize(
    ("accuracies", "rounds"),
    [
        ([0.9, 0.9], [(1, 30)]),
        ([0.5, 0.7, 0.7], [(1, 30), (2, 30)]),
        ([0.5, 0.7, 0.8], [(1, 30), (2, 30), (4, 36)]),
    ],
)
def test_training_goes_on_only_while_held_out_windows_gain(monkeypatch, accuracies, rounds):
    learner, taken = sensor_learner(SIGNAL, QUICK), []
    learner.settings = replace(learner.settings, rounds=(1, 2, 4))
    monkeypatch.setattr(HeldOut, "accuracy", lambda *_: accuracies.pop(0))
    monkeypatch.setattr(learner, "train", lambda new, _, length: taken.append((length, len(new) // 10)))
    learner.learn(Examples(torch.randn(360, 6, 128), torch.arange(360) % 2, torch.zeros(360)))
    assert taken == rounds


def test_held_out_windows_are_each_class_s_last_and_show_a_wrong_label():
    new, learner = (
        cut([segment(label, 20) for label in LABELS[:3]], LABELS, SIGNAL.window),
        sensor_learner(SIGNAL, QUICK),
    )
    held = HeldOut.of(new, new[:0], learner.generator)
    assert held.rest[held.rest.classes == 1].inputs.equal(new[new.classes == 1].inputs[:65])
    wrong = replace(held, windows=replace(held.windows, classes=(held.windows.classes + 1) % 3))
    assert wrong.accuracy(learner.encoder, 0) < 0.1 < 0.9 < held.accuracy(learner.encoder, 0)

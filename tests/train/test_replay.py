import torch

from cila_bench.methods.policies import POLICIES, by_crowding
from cila_train.examples import Examples
from cila_train.replay import Replay


def offer(replay, classes, sources=None):
    classes = torch.tensor(classes)
    new = Examples(torch.zeros(len(classes), 1), classes, torch.tensor(sources or len(classes) * [0]))
    generator = torch.Generator().manual_seed(int(classes.sum()))
    return (replay or Replay(new[:0], torch.empty(0))).offered(new, generator)


def ranked(replay, policy, distances=None):
    return POLICIES[policy](replay, lambda _: distances).argsort()


def test_classes_share_the_buffer_and_a_small_one_keeps_all_it_has():
    replay = offer(None, 500 * [0] + 100 * [1] + 4 * [2])
    assert replay[ranked(replay, "class-balanced")[:44]].examples.classes.bincount().tolist() == [20, 20, 4]


def test_a_uniform_buffer_samples_all_increments_evenly():
    replay = None
    for number in range(1, 5):
        replay = offer(replay, 1000 * [number])
        replay = replay[ranked(replay, "uniform")[:400]]
    assert all(70 < count < 130 for count in replay.examples.classes.bincount()[1:])


def test_a_talkative_device_gets_no_more_room_than_a_quiet_one():
    replay = offer(None, 330 * [0], 300 * [7] + 30 * [8])
    assert replay[ranked(replay, "device-balanced")[:40]].examples.sources.bincount()[7:].tolist() == [20, 20]


def test_two_classes_in_one_place_get_the_room_of_one():
    replay = offer(None, 100 * [0, 1, 2, 3])
    prototypes = torch.tensor([[0.0], [0.0], [10.0], [20.0]])
    kept = replay[by_crowding(replay, prototypes).argsort()[:60]]
    assert kept.examples.classes.bincount().tolist() == [10, 10, 20, 20]


def test_hard_negatives_are_likelier_to_be_kept():
    replay, margins = offer(None, 1000 * [0]), torch.arange(1000.0)
    assert (
        margins[ranked(replay, "hard-negative", torch.stack([0 * margins, margins], 1))[:50]].median() < 200
    )

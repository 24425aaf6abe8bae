"""Each loss against a slow, obvious version and a case solved by hand."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cila_bench.methods.consolidation import elastic_penalty, importance
from cila_bench.methods.variants import Variant, embedding_distillation
from cila_train.losses import (
    feature_distillation,
    instance_contrast,
    prototype_contrast,
    relation_distillation,
    supervised_contrast,
)
from cila_train.objective import Losses, adaptive_weight

cases = given(st.integers(0, 1000), st.integers(1, 6), st.floats(0.05, 1))


def unit_vectors(seed, count):
    vectors = torch.randn(count, 5, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return vectors / vectors.norm(dim=1, keepdim=True)


def chance(vectors, i, j, temperature):
    odds = {k: math.exp(vectors[i] @ vectors[k] / temperature) for k in range(len(vectors)) if k != i}
    return odds[j] / sum(odds.values())


@settings(max_examples=20)
@cases
def test_supervised_contrast_is_the_papers_sum(seed, windows, temperature):
    vectors, classes = unit_vectors(seed, 2 * windows), 2 * [i % 3 for i in range(windows)]
    expected = []
    for i, own in enumerate(classes):
        positives = [j for j, other in enumerate(classes) if j != i and other == own]
        expected.append(
            -sum(math.log(chance(vectors, i, j, temperature)) for j in positives) / len(positives)
        )
    assert supervised_contrast(vectors, torch.tensor(classes), temperature).tolist() == pytest.approx(
        expected
    )


@settings(max_examples=20)
@cases
def test_instance_contrast_pairs_each_view_with_its_twin(seed, windows, temperature):
    vectors, views = unit_vectors(seed, 2 * windows), 2 * windows
    expected = -sum(math.log(chance(vectors, i, (i + windows) % views, temperature)) for i in range(views))
    assert instance_contrast(vectors, temperature).item() == pytest.approx(expected / views)


@settings(max_examples=20)
@cases
def test_relation_distillation_is_the_papers_sum(seed, windows, temperature):
    views = 2 * windows
    student, teacher = unit_vectors(seed, views), unit_vectors(seed + 1, views)
    pairs = [(i, j) for i in range(views) for j in range(views) if i != j]
    expected = -sum(
        chance(teacher, i, j, 0.3) * math.log(chance(student, i, j, temperature)) for i, j in pairs
    )
    found = relation_distillation(student, teacher, temperature, 0.3)
    assert found.item() == pytest.approx(expected / views)


def test_two_classes_at_right_angles():
    vectors = torch.eye(2).repeat(2, 1)
    found = supervised_contrast(vectors, torch.tensor([0, 1, 0, 1]), 1.0)
    assert found.tolist() == pytest.approx(4 * [math.log(math.e + 2) - 1])


def test_relation_distillation_is_blind_to_rotations():
    vectors, turn = unit_vectors(0, 8), torch.linalg.qr(unit_vectors(1, 5)).Q
    same = relation_distillation(vectors, vectors, 0.1, 0.1)
    assert relation_distillation(vectors @ turn, vectors, 0.1, 0.1) == pytest.approx(same)
    assert relation_distillation(unit_vectors(2, 8), vectors, 0.1, 0.1) > same


def test_embedding_distillation_is_a_mean_cosine_distance():
    predicted, teacher = torch.tensor([[2.0, 0], [0, 3], [1, 1]]), torch.tensor([[1.0, 0], [1, 0], [-1, -1]])
    assert embedding_distillation(predicted, teacher).item() == pytest.approx((0 + 1 + 2) / 3)


def test_the_elastic_penalty_weighs_each_move_by_its_squared_gradient():
    network, anchor = torch.nn.Linear(2, 1, bias=False), torch.nn.Linear(2, 1, bias=False)
    anchor.weight.data = network.weight.data + torch.tensor([1.0, 2.0])
    weights = importance(network, (network(x).sum() for x in torch.tensor([[1.0, 0], [3, 2]])))
    assert weights.tolist() == [5, 2]
    assert elastic_penalty(network, anchor, weights).item() == pytest.approx(5 * 1 + 2 * 4)


@pytest.mark.parametrize(
    ("rule", "low", "high"), [("max", 1, 3), ("min", 0.5, 1), ("pure", 0.5, 3), ("fixed", 1, 1)]
)
def test_the_weight_follows_the_ratio_of_past_losses(rule, low, high):
    chosen = Variant(weight_rule=rule, kappa=2)
    assert chosen.weight(Losses()) == 1
    assert chosen.weight(Losses(3, 0.5) + Losses(1, 0.5)) == low
    assert chosen.weight(Losses(2, 3)) == high


def test_cila_raises_its_weight_only_when_distillation_lags():
    assert [adaptive_weight(past) for past in (Losses(), Losses(4, 1), Losses(2, 3))] == [1, 1, 1.5]


def test_prototype_contrast_by_hand():
    """The view lies on its own prototype and square to the other; the unlabelled one does not count."""
    loss = prototype_contrast(torch.eye(2), torch.tensor([0, -1]), 3 * torch.eye(2), temperature=1)
    assert loss.item() == pytest.approx(math.log(1 + math.e) - 0.95)


def test_feature_distillation_by_hand():
    teacher = torch.tensor([[0.0, 0], [2, 4]])  # Its variances are 2 and 8.
    assert feature_distillation(teacher + 2, teacher).item() == pytest.approx((4 / 2 + 4 / 8) / 2, rel=1e-3)

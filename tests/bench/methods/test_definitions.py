"""What makes each method the one that its paper describes."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector

from cila_bench.methods.a_gem import deflect
from cila_bench.methods.der import DarkReplay
from cila_bench.methods.ewc import ElasticWeights
from cila_bench.methods.gem import project
from cila_bench.methods.gradients import gradient
from cila_bench.methods.icarl import herd
from cila_bench.methods.variants import Variant, VariantLoss
from cila_bench.paper.streams import Stream
from cila_train import learner
from cila_train.examples import Examples
from cila_train.losses import contrast
from cila_train.sampling import Batch
from pictures import BUFFER, RECIPE, STREAM, pictures, prepared, trained

seeds = st.integers(0, 10_000)


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def without_views(method):
    method.views = lambda inputs, _: inputs
    return method


@given(seeds, st.integers(1, 6), st.sampled_from([0.0, 0.5]))
def test_gem_s_constraints_hold(seed, tasks, margin):
    step, *earlier = normal(seed, 1 + tasks, 12)
    earlier = torch.stack(earlier)
    projected = project(step, earlier, margin)
    assert (earlier @ projected >= -1e-2).all()
    if (earlier @ step >= 0).all():
        assert projected.equal(step)


@pytest.mark.parametrize("seed", range(4))
def test_gem_s_step_is_the_nearest_that_they_allow(seed):
    step, earlier = normal(seed, 6).numpy(), normal(seed + 10, 4, 6).numpy()
    allowed = {"type": "ineq", "fun": lambda x: earlier @ x}
    nearest = minimize(lambda x: np.square(x - step).sum(), step, constraints=allowed).x
    assert project(torch.tensor(step), torch.tensor(earlier), 0.0).numpy() == pytest.approx(nearest, abs=1e-3)


@given(seeds)
def test_a_gem_is_gem_with_one_constraint(seed):
    step, reference = normal(seed, 2, 12)
    torch.testing.assert_close(
        deflect(step, reference), project(step, reference[None], 0.0), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("name", ["gem", "a-gem"])
def test_the_step_that_is_taken_does_not_oppose_the_buffer(name):
    method = without_views(trained(name))
    method.settings = replace(method.settings, replay_batch=BUFFER)
    old = method.recall(slice(None))
    contrary = replace(old, classes=1 - old.classes)

    def slope(examples):
        return gradient(method.error(method.network(examples.inputs), examples.classes), method.network)

    reference = slope(old) / slope(old).norm()
    assert slope(contrary) @ reference < -1
    assert gradient(method.loss(contrary), method.network) @ reference > -1e-2


def test_episodic_memory_is_shared_equally():
    assert trained("a-gem", 3).column("classes").bincount().tolist() == [BUFFER // 6] * 6


def test_the_reservoir_is_a_fair_sample_of_the_stream():
    method = prepared("er")[0]
    method.settings = replace(method.settings, replay_windows=400)
    for numbers in torch.arange(4000).split(50):
        method.offer(Examples(numbers, numbers // 1000, numbers))
    assert method.column("classes").bincount().tolist() == pytest.approx([100] * 4, abs=30)


@pytest.mark.parametrize("seed", range(3))
def test_herding_approaches_the_mean_faster_than_chance(seed):
    features = normal(seed, 400, 8).float()
    rows = herd(features, 40)
    errors = [(features[rows[:count]].mean(0) - features.mean(0)).norm() for count in (2, 10, 40)]
    assert len(set(rows.tolist())) == 40
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < (8 / 40) ** 0.5 / 5  # A fifth of a random sample's error.


def test_icarl_shrinks_a_class_by_dropping_its_last_exemplars():
    method = trained("icarl")
    before = method.recall(method.column("classes") == 0).inputs
    method.learn(STREAM.tasks[1])
    assert method.recall(method.column("classes") == 0).inputs.equal(before[: BUFFER // 4])


@pytest.mark.parametrize(("label_weight", "uses_labels"), [(0.0, False), (0.5, True)])
def test_der_replays_logits_and_only_der_plus_plus_replays_labels(label_weight, uses_labels):
    method = DarkReplay(prepared("der")[1], label_weight=label_weight)
    method.learn(STREAM.tasks[0])

    def loss(**changes):
        other = deepcopy(method)
        other.memory |= {f"replay.{name}": change(method.column(name)) for name, change in changes.items()}
        return other.loss(STREAM.tasks[1][:12]).item()

    assert loss(logits=lambda logits: logits + 5) > loss() + 1
    assert (loss(classes=lambda classes: 1 - classes) > loss()) == uses_labels


def test_der_plus_plus_with_whole_draws_has_the_published_loss():
    method = without_views(trained("der++"))
    method.settings, batch = replace(method.settings, replay_batch=20), STREAM.tasks[1][:12]
    twin = deepcopy(method)
    dark, labelled = twin.draw(20), twin.recall(twin.draw(20))
    expected = (
        cross_entropy(twin.network(batch.inputs), batch.classes)
        + 0.1 * mse_loss(twin.network(twin.recall(dark).inputs), twin.column("logits")[dark])
        + 0.5 * cross_entropy(twin.network(labelled.inputs), labelled.classes)
    )
    assert method.loss(batch).item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize(("all_outputs", "classes"), [(False, 2), (True, 6)])
def test_cross_entropy_spans_the_classes_so_far_or_all_outputs(all_outputs, classes):
    method = prepared("er")[0]
    method.settings, method.seen[:2] = replace(method.settings, all_outputs=all_outputs), True
    assert method.error(torch.zeros(1, 6), torch.tensor([0])).exp().item() == pytest.approx(classes)


@pytest.mark.parametrize(
    ("changes", "moves"),
    [
        ({"optimiser": "plain-sgd"}, [1, 1, 1]),
        ({"optimiser": "sgd", "warm_up_steps": 0}, [1, 1.9, 2.71]),
        ({"optimiser": "sgd", "warm_up_steps": 2}, [0.25, 0.75 * 1.9, 2.71]),
    ],
)
def test_the_first_steps_down_a_slope_of_one(changes, moves):
    settings, weight = Variant(learning_rate=1.0, weight_decay=0.0, **changes), torch.zeros(1)
    optimiser = settings.optimiser_type([weight.requires_grad_()], settings, 1000)
    for move in moves:
        before = weight.item()
        optimiser.step(weight.sum())
        assert before - weight.item() == pytest.approx(move, rel=1e-3)


def test_fdr_s_second_step_is_on_the_mean_distance_from_the_outputs_at_the_task_s_end():
    method, rows = without_views(trained("fdr")), torch.arange(BUFFER)
    assert method.distance(rows).item() == pytest.approx(0, abs=1e-3)
    method.column("outputs")[: BUFFER // 2] += 0.5
    optimiser = Mock()
    method.update(optimiser, STREAM.tasks[0][:12])
    assert optimiser.step.call_count == 2
    assert method.distance(rows).item() == pytest.approx(0.5 * 6**0.5 / 2, abs=1e-3)


def test_hal_replays_a_task_while_it_learns_it():
    method = prepared("hal")[0]
    sizes, method.views = [], lambda inputs, _: sizes.append(len(inputs)) or inputs
    method.learn(STREAM.tasks[0])
    assert sizes[:2] == [12, 24]


def test_co2l_on_digits_compares_projections_as_they_are():
    encoder, batch = prepared("co2l")[1].encoder, STREAM.tasks[0][:8]
    loss = VariantLoss(Variant(normalised=False), encoder, None, 1.0)
    expected = contrast(encoder.projector(encoder(batch.inputs)), batch.classes, 0.1)
    assert loss(Batch(batch.inputs, batch.classes, torch.zeros(8, dtype=torch.bool)))[0] == expected


def test_large_images_get_all_the_views_that_their_recipe_states(monkeypatch):
    monkeypatch.setattr(learner, "SAMPLE_BYTES", 1)
    assert len(prepared("cila")[0].learner.sample(STREAM.tasks[0], 500)) == 500


def test_gss_finds_a_copy_redundant_and_a_contradiction_new():
    method, one = prepared("gss")[0], pictures()[:1]
    method.seen[:2] = True
    method.admit(one, torch.ones(1))
    copy, other = method.likeness(one + replace(one, classes=one.classes + 1))
    assert copy == pytest.approx(2, abs=1e-4)
    assert other < 1


def test_gss_replaces_the_most_redundant_member_and_only_for_a_novel_example():
    method, images = prepared("gss")[0], pictures()
    method.admit(images[:BUFFER], torch.full((BUFFER,), 1e-6).index_fill(0, torch.tensor(7), 2))
    method.admit(images[BUFFER : BUFFER + 2], torch.tensor([1.5, 1e-6]))
    expected = torch.arange(BUFFER).index_fill(0, torch.tensor(7), BUFFER + 1)
    assert method.column("inputs").equal(images.inputs[expected])


def test_hal_keeps_an_anchor_for_each_class_and_charges_for_moving_its_outputs():
    method = trained("hal", 2)
    assert method.memory["anchors"].shape == (4, 1, 8, 8)
    step = normal(0, len(parameters_to_vector(method.network.parameters()))).float()
    still, near, far = (method.anchor_shift(size * step).item() for size in (0, 0.01, 0.1))
    assert still == 0 < near < far


def test_ewc_holds_the_weights_that_mattered():
    def moved(stiffness):
        method = ElasticWeights(prepared("ewc")[1], stiffness)
        method.learn(STREAM.tasks[0])
        before, fisher = parameters_to_vector(method.network.parameters()), method.memory["fisher"]
        method.learn(STREAM.tasks[1])
        return (fisher * (parameters_to_vector(method.network.parameters()) - before).square()).sum()

    assert moved(1e4) < moved(0) / 20


def test_the_weight_rules_differ_from_the_third_task_on():
    weights = {}
    for name in "co2l", "cila-pure", "cila-min", "cila-paper":
        learner = trained(name, 2).learner
        weights[name] = learner.weight
    ratio = learner.past_losses.distillation / learner.past_losses.contrastive
    assert ratio != 1
    assert weights == {"co2l": 1, "cila-pure": ratio, "cila-min": min(1, ratio), "cila-paper": max(1, ratio)}


@pytest.mark.parametrize("name", ["cila", "cila-paper"])
def test_each_domain_trains_its_own_classes_and_answers_with_the_shared_ones(name):
    first = pictures(3)
    domains = [first, replace(first, inputs=255 - first.inputs)]
    method = prepared(name, Stream(domains, domains, 3, 3))[0]
    for domain in domains:
        method.learn(domain)
    assert method.tensors()["replay.classes"].unique().tolist() == [0, 1, 2, 3, 4, 5]
    for domain in domains:
        assert method.scores(domain.inputs).argmax(1).equal(domain.classes)


def test_domains_can_share_their_labels_in_the_loss_and_keep_their_own_prototypes(monkeypatch):
    first = pictures(3)
    domains = [first, replace(first, inputs=255 - first.inputs)]
    recipe = RECIPE.with_settings(partial(replace, shared_classes=True, against_prototypes=True))
    method, labels, contrastive = (
        prepared("cila", Stream(domains, domains, 3, 3), recipe)[0],
        set(),
        VariantLoss.contrastive,
    )

    def noted(loss, batch, *rest):
        labels.update(batch.classes.tolist())
        return contrastive(loss, batch, *rest)

    monkeypatch.setattr(VariantLoss, "contrastive", noted)
    for domain in domains:
        method.learn(domain)
    assert labels == {0, 1, 2}
    assert method.tensors()["replay.classes"].unique().tolist() == [0, 1, 2, 3, 4, 5]
    assert len(method.learner.prototypes.means) == 6
    assert all(method.scores(domain.inputs).argmax(1).equal(domain.classes) for domain in domains)


def test_the_learning_rate_can_fall_from_task_to_task(monkeypatch):
    rates, train = [], learner.Learner.train

    def noted(self, *rest):
        rates.append(self.settings.learning_rate)
        return train(self, *rest)

    monkeypatch.setattr(learner.Learner, "train", noted)
    recipe = RECIPE.with_settings(partial(replace, learning_rate=0.006, rate_decay=1.0, by_crowding=True))
    method = prepared("cila", STREAM, recipe)[0]
    for task in STREAM.tasks[:3]:
        method.learn(task)
    assert rates == pytest.approx([0.006, 0.003, 0.002])


def test_the_probe_draws_as_often_from_a_remembered_domain_as_from_a_large_new_one():
    old = replace(small := pictures(3, 4), inputs=small.inputs | 1)  # Odd levels mark the old domain.
    new = replace(large := pictures(3, 200), inputs=large.inputs & 254)
    method = prepared("cila-paper", Stream([old, new], [old, new], 3, 3))[0]
    method.learn(old)
    drawn = []
    method.learner.views = lambda inputs, _: drawn.append(inputs) or inputs
    method.learn(new)
    assert (drawn[-1] & 1).float().mean() == pytest.approx(0.5, abs=0.1)

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from cila_train.prototypes import Prototypes
from cila_train.space import Space


def clouds(seed, count=600, features=6, classes=3):
    torch.manual_seed(seed)
    labels = torch.arange(count) % classes
    return (torch.randn(count, features) + 5 * torch.randn(classes, features)[labels]).double(), labels


def prototypes(features, labels):
    return Prototypes.of(features, labels, torch.ones(len(labels)))


@settings(max_examples=20)
@given(st.integers(0, 100), st.integers(1, 599))
def test_two_increments_give_the_prototypes_of_one(seed, cut):
    features, labels = clouds(seed)
    labels, order = labels.sort()
    features = features[order]
    whole = prototypes(features, labels)
    joined = prototypes(features[:cut], labels[:cut]) + prototypes(features[cut:], labels[cut:])
    assert_close(vars(joined), vars(whole))


def test_carrying_follows_a_rotation_of_the_features():
    features, labels = clouds(0, 6000)
    turn = torch.linalg.qr(torch.randn(6, 6, dtype=torch.float64)).Q
    before, truth = prototypes(features, labels), prototypes(features @ turn + 1, labels)
    windows = 30 * torch.randn(2000, 6, dtype=torch.float64)
    error = (before.carried(windows, windows @ turn + 1).means - truth.means).norm()
    assert error < (before.means - truth.means).norm() / 5


def test_features_that_did_not_change_stay_put():
    features, labels = clouds(1)
    changed = features.clone()
    changed[:, 3:] = changed[:, 3:].tanh()
    before = prototypes(features, labels)
    after = before.carried(features, changed)
    assert_close(after.means[:, :3], before.means[:, :3])
    assert_close(after.covariance[:3, :3], before.covariance[:3, :3])


def test_the_space_does_not_care_about_a_features_units():
    features, labels = clouds(2, features=50)
    units = torch.logspace(-6, 6, 50, dtype=torch.float64)
    plain = Space(prototypes(features, labels)).distances(features.float())
    scaled = Space(prototypes(features * units, labels)).distances((features * units).float())
    assert_close(scaled, plain, rtol=0.05, atol=0.5)
    assert plain.argmin(1).equal(labels)


def test_every_one_of_a_hundred_classes_gets_its_direction():
    features, labels = clouds(3, 3000, features=150, classes=100)
    space = Space(prototypes(features, labels))
    assert space.prototypes.shape == (100, 108)
    assert space.distances(features.float()).argmin(1).equal(labels)


def test_a_class_that_has_not_come_is_never_nearest():
    features, labels = clouds(4)
    distances = Space(prototypes(features, 2 * labels)).distances(features.float())
    assert distances[:, 1::2].isinf().all()


def test_fresh_measurements_stand_in_for_their_share_of_each_class():
    features, labels = clouds(0)
    old, rows = prototypes(features, labels), (labels == 0) | ((labels == 1) & (torch.arange(600) < 300))
    fresh = prototypes(features[rows] + 1, labels[rows])
    found = old.refreshed(fresh)
    assert_close(
        found.means, torch.stack([fresh.means[0], (old.means[1] + fresh.means[1]) / 2, old.means[2]])
    )
    assert_close(found.covariance, (old.covariance + fresh.covariance) / 2)
    assert found.counts.equal(old.counts)

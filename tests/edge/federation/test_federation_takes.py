"""Sites that share an encoder of gestures, where training does the work."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from cila.errors import InputError
from cila.signal import Segment
from cila_edge.federation import screening
from cila_export import sharing
from cila_export.state import State
from cila_train.settings import Settings
from cila_train.sharing import anchors
from gestures import GESTURE, take

QUICK = Settings(steps=20, batch=16, prototype_views=50, carry_views=400)


@pytest.fixture(scope="module")
def site():
    rng = np.random.default_rng(0)
    takes = [Segment(take(label.lower(), rng), label) for label in ("left", "Right") for _ in range(8)]
    return State.new(GESTURE, QUICK).learned(takes)[0]


@pytest.fixture(scope="module")
def trained(site):
    return sharing.trained(site, site.learner.encoder.state_dict())[0]


def test_a_site_draws_each_class_to_the_place_that_all_sites_use(site, trained):
    learner = site.learner.copy()
    learner.encoder.load_state_dict(trained)
    kept = learner.replay.examples
    elsewhere = normalize(anchors(["left", "right", "lift", "circle"], learner.encoder.projected))
    likeness = learner.encoder.project(learner.encoder(kept.inputs)) @ elsewhere.T
    assert likeness.argmax(1).equal(kept.classes)
    assert (likeness[:, 0] - likeness[:, 1]).abs().min() > 0.25


def test_prototypes_are_measured_anew_where_replay_holds_every_take(site, trained):
    forgetful = site.limited(QUICK.replay_windows)  # A copy.
    prototypes = forgetful.learner.prototypes
    forgetful.learner.prototypes = type(prototypes)(
        0 * prototypes.means, prototypes.counts, prototypes.covariance
    )
    ours, theirs = (sharing.described(each, trained)[0].prototypes.means for each in (site, forgetful))
    assert torch.allclose(ours, theirs, atol=1e-4)


def test_a_variance_may_grow_with_the_square_of_the_weights(trained):
    def scaled(factor):
        return {name: it * factor if name.endswith("running_var") else it for name, it in trained.items()}

    screening.check_weights(scaled(50), trained, trained)
    with pytest.raises(InputError, match="outlier"):
        screening.check_weights(scaled(1000), trained, trained)

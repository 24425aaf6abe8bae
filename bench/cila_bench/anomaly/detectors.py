"""Each detector learns from normal windows alone, and gives a positive score that grows with strangeness."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors

from cila.centres import Centres
from cila.head import NORMAL_CENTRES, Head
from cila.signal import Floats
from cila.snapshot import Snapshot

COMPONENTS = 8  # As many as a model has centres for a class of vibration.
NEIGHBOURS = 5
_LEAST_VARIANCE = 0.01  # In squared deviations. With scikit-learn's default, a steady statistic would rule.
_NUMBER_BYTES = 4

Scores = NDArray[np.float64]


class Detector(NamedTuple):
    score: Callable[[Floats], Scores]
    numbers: int  # How many it must keep in order to score.

    @property
    def bytes(self) -> int:
        return _NUMBER_BYTES * self.numbers


def cila_model(snapshot: Snapshot) -> Detector:
    """What `cila learn` makes. Unlike the others it takes raw windows, and its size is its whole file's."""
    head = Head(snapshot)
    return Detector(
        lambda windows: np.array([each.anomaly for each in head.classify(windows)]),
        len(snapshot.data) // _NUMBER_BYTES,
    )


def cila_normal(recordings: Sequence[Floats], threshold: float) -> Detector:
    """What `cila teach --normal` makes, here from features that are already in units of their deviations."""
    centres = Centres(np.ones(recordings[0].shape[1], np.float32), NORMAL_CENTRES)
    for recording in recordings:
        for index, features in enumerate(recording):
            centres.learn(features, continues=index > 0)
    return Detector(
        lambda rows: centres.scores(rows) / threshold, centres.means.size + 2 * len(centres.counts)
    )


def gaussian_mixture(features: Floats, seed: int, covariance: str) -> Detector:
    """The score is the inverse likelihood for each feature, which is on the scale of a squared distance."""
    model = GaussianMixture(
        COMPONENTS, covariance_type=covariance, reg_covar=_LEAST_VARIANCE, random_state=seed
    )
    model.fit(features.astype(float))
    size = features.shape[1]
    covariances = size * (size + 1) // 2 if covariance == "tied" else model.covariances_.size
    return Detector(
        lambda rows: np.exp(np.minimum(-2 * model.score_samples(rows) / size, 100)),
        model.means_.size + covariances + COMPONENTS,
    )


def k_means(features: Floats, seed: int) -> Detector:
    model = KMeans(NORMAL_CENTRES, random_state=seed).fit(features)
    return Detector(lambda rows: model.transform(rows).min(1) ** 2, model.cluster_centers_.size)


def isolation_forest(features: Floats, seed: int) -> Detector:
    """A node is a feature, a threshold and where its children are."""
    model = IsolationForest(random_state=seed).fit(features)
    return Detector(
        lambda rows: -model.score_samples(rows), sum(3 * tree.tree_.node_count for tree in model.estimators_)
    )


def nearest_neighbours(features: Floats) -> Detector:
    model = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(features)
    return Detector(lambda rows: np.mean(model.kneighbors(rows)[0] ** 2, axis=1), features.size)

"""Cila as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import cila
from cila.labels import label_key

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import unique_labels
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ModuleNotFoundError as error:
    error.add_note("cila.sklearn needs the extra sklearn; run: pip install 'cila[sklearn]'")
    raise


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies windows shaped (count, channels, time). The parameters are those of `cila.Model`.

    As scikit-learn expects, it always answers with the nearest class, and never with `unknown`.
    After fitting, `model_` is the `cila.Model`, which can be exported and saved.
    """

    def __init__(
        self,
        rate_hz: float | None = None,
        *,
        kind: str | None = None,
        channels: Sequence[str] | None = None,
        replay_windows: int = 2000,
        seed: int = 0,
    ) -> None:
        self.rate_hz, self.kind, self.channels = rate_hz, kind, channels
        self.replay_windows, self.seed = replay_windows, seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start again, from these windows alone."""
        return self._learn(cila.Model(**self.get_params()), X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: object = None) -> Self:
        """One more increment. It may bring new classes, so `classes` is accepted but never needed."""
        return self._learn(self.model_, X, y, self.classes_) if hasattr(self, "model_") else self.fit(X, y)

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Shaped (count, classes), in the order of `classes_`."""
        check_is_fitted(self)
        columns = [self.model_.labels.index(str(each).strip()) for each in self.classes_]
        return self.model_.probabilities(X)[:, columns]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        nearest = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[nearest])

    def _learn(self, model: "cila.Model", X: ArrayLike, y: ArrayLike, *known: ArrayLike) -> Self:
        classes: NDArray[Any] = unique_labels(labels := column_or_1d(y), *known)
        if len(set(map(label_key, map(str, classes)))) < len(classes):
            raise ValueError(
                "Cila takes labels that differ only in case or spaces for one class; rename them."
            )
        model.learn(np.asarray(X), labels.astype(classes.dtype), check=False)
        self.model_, self.classes_ = model, classes
        return self

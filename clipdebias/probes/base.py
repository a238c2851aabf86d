"""What the linear heads share: checking their input, and predicting from `coef_`."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from clipdebias.arrays import is_tensor, to_numpy

_FLOATS = (np.float32, np.float64)


class LinearHead(ClassifierMixin, BaseEstimator):
    """As in scikit-learn, two classes share one row of `coef_`, which scores the second."""

    classes_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._rows(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = class_scores(self.decision_function(X)).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(class_scores(self.decision_function(X)).astype(float), axis=1)

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, _plain(X), reset=False, dtype=_FLOATS)

    def _training_rows(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and each one's index in `classes_`, which this sets."""
        X, y = validate_data(self, _plain(X), _plain(y), dtype=_FLOATS)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y must have two classes or more, but has one class: {y[0]!r}")
        return X, codes


def class_scores(decisions: np.ndarray) -> np.ndarray:
    """A column for every class, also where two classes share one score."""
    columns = decisions.reshape(len(decisions), -1)
    return np.hstack([np.zeros_like(columns), columns]) if columns.shape[1] == 1 else columns


def _plain(values: Any) -> Any:
    return to_numpy(values, "X") if is_tensor(values) else values

"""What the heads share: checking their input, and predicting a block of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from clipdebias._utils.arrays import is_tensor, require_finite, to_numpy
from clipdebias._utils.blocks import map_blocks, widened

MOST_CLASSES = 25_000
_FLOATS = (np.float32, np.float64, np.float16)
T = TypeVar("T")


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(cls: type[T]) -> type[T]:
    """Write the `__init__` that scikit-learn asks for, from the annotated class attributes."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


class Head(ClassifierMixin, BaseEstimator):
    """As in scikit-learn, two classes share one decision score, which favours the second."""

    classes_: np.ndarray
    _takes_any_shape: ClassVar[bool] = False

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._from_scores(X, lambda scores: scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._from_scores(X, lambda scores: class_scores(scores).argmax(axis=1))
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._from_scores(X, lambda s: softmax(class_scores(s).astype(float), axis=1))

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        """(n, classes), or (n, 1) for two classes."""
        raise NotImplementedError

    def _from_scores(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, self._plain(X), reset=False, **self._checks())
        require_finite(rows, "X")

        def answer(block: slice) -> np.ndarray:
            return finish(self._scores(widened(rows[block])))

        return np.concatenate(list(map_blocks(answer, len(rows), rows[0].size)))

    def _training_rows(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows, which may be float16, and each one's index in `classes_`, which this sets."""
        labels = y.cpu().numpy() if is_tensor(y) else y
        X, y = validate_data(self, self._plain(X), labels, **self._checks())
        require_finite(X, "X")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y must have two classes or more, but has one class: {y[0]!r}")
        if len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, more than the limit of {MOST_CLASSES:,}"
            )
        return X, codes

    def _plain(self, X: Any) -> Any:
        return to_numpy(X, "X") if is_tensor(X) else X

    def _checks(self) -> dict[str, Any]:
        # scikit-learn's own check for NaN copies a float16 array, and does not name the row.
        return {"dtype": _FLOATS, "ensure_all_finite": False, "allow_nd": self._takes_any_shape}


class LinearHead(Head):
    coef_: np.ndarray
    intercept_: np.ndarray

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.coef_.T + self.intercept_


def class_scores(decisions: np.ndarray) -> np.ndarray:
    """A column for every class, also where two classes share one score."""
    columns = decisions.reshape(len(decisions), -1)
    return np.hstack([np.zeros_like(columns), columns]) if columns.shape[1] == 1 else columns

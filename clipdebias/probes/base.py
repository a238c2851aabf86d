"""The contract that every head keeps: how it checks its input, and how it answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from clipdebias._utils.arrays import is_tensor, require_finite, to_numpy
from clipdebias._utils.blocks import map_blocks, widened
from clipdebias._utils.labels import label_array, require_complete
from clipdebias.probes.docstrings import documented

MOST_CLASSES = 25_000
_FLOATS = (np.float32, np.float64, np.float16)
type Seed = int | np.random.RandomState | None


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator[T](cls: type[T]) -> type[T]:
    """Write the `__init__` that scikit-learn asks for, from the annotated class attributes."""
    return documented(dataclass(kw_only=True, eq=False, repr=False)(cls))


@documented
class Head(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that predicts a block of rows at a time.

    Attributes
    ----------
    classes_ : (classes,) array
        The labels, sorted.
    n_features_in_ : int
        The length of X's second axis.
    """

    classes_: np.ndarray
    _takes_any_shape: ClassVar[bool] = False

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """(n, classes) scores. Two classes share one, of shape (n,), which favours the second."""
        return self._decisions(self._rows(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's class, as one of `classes_`."""
        return self._predictions(self._rows(X))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """(n, classes) probabilities, in the order of `classes_`."""
        return self._probabilities(self._rows(X))

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **given: ArrayLike
    ) -> float:
        """Plain accuracy, which rewards a shortcut. `group_report` gives the worst group's.

        Parameters
        ----------
        sample_weight : (n,) array
            Each row's weight.
        **given
            Whatever else this head's `predict` takes.
        """
        predicted = self.predict(X, **given)
        truth = class_labels(y, len(predicted))
        return float(accuracy_score(truth, predicted, sample_weight=sample_weight))

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        """(n, classes), or (n, 1) for two classes."""
        raise NotImplementedError

    def _decisions(self, rows: np.ndarray) -> np.ndarray:
        scores = self._from_scores(rows, lambda scores: scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _predictions(self, rows: np.ndarray) -> np.ndarray:
        return self.classes_[self._from_scores(rows, lambda s: class_scores(s).argmax(axis=1))]

    def _probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self._from_scores(rows, lambda s: softmax(class_scores(s).astype(float), axis=1))

    def _from_scores(
        self, rows: np.ndarray, finish: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        def answer(block: slice) -> np.ndarray:
            return finish(self._scores(widened(rows[block])))

        return np.concatenate(list(map_blocks(answer, len(rows), rows[0].size)))

    def _rows(self, X: ArrayLike, *, fitting: bool = False) -> np.ndarray:
        """X as an array, which may be float16. Unless `fitting`, it must be like the one fitted."""
        if not fitting:
            check_is_fitted(self)
        rows = validate_data(
            self,
            self._plain(X),
            reset=fitting,
            dtype=_FLOATS,
            ensure_all_finite=False,  # that check copies a float16 array, and names no row
            allow_nd=self._takes_any_shape,
        )
        require_finite(rows, "X")
        return rows

    def _training_rows(self, X: ArrayLike, y: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and each one's index in `classes_`, which this sets."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        rows = self._rows(X, fitting=True)
        self.classes_, codes = np.unique(class_labels(y, len(rows)), return_inverse=True)
        if len(self.classes_) < 2:
            only = self.classes_.tolist()[0]
            raise ValueError(f"y must have two classes or more, but has one class: {only!r}")
        if len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, more than the limit of {MOST_CLASSES:,}"
            )
        return rows, codes

    def _plain(self, X: ArrayLike) -> ArrayLike:
        return to_numpy(X, "X") if is_tensor(X) else X

    def _require_attribute(self, attribute: ArrayLike | None) -> None:
        if attribute is None:
            raise ValueError(f"{type(self).__name__} needs the attribute: fit(X, y, attribute=...)")

    def _refuse_unused(self, *settings: str, when: str) -> None:
        """These settings have no effect, so each must be at its default."""
        for name in settings:
            if getattr(self, name) != getattr(type(self), name):
                raise ValueError(f"{type(self).__name__} would ignore {name}= {when}; leave it out")


class LinearHead(Head):
    """A head whose scores are `X @ coef_.T + intercept_`.

    Attributes
    ----------
    coef_ : (classes, d) array
        The weights. Two classes share one row, which favours the second.
    intercept_ : (classes,) array
        An offset for each row of `coef_`.
    """

    coef_: np.ndarray
    intercept_: np.ndarray

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.coef_.T + self.intercept_


def class_labels(y: ArrayLike, count: int | None = None, name: str = "y") -> np.ndarray:
    """One class for each of `count` rows, from labels, a column of them, or one-hot rows."""
    labels = label_array(y, name)
    require_complete(labels, name, count)
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must have one label for each row, or one-hot rows, not shape {labels.shape}"
        )
    if labels.dtype == object and not isinstance(y, np.ndarray):
        labels = np.array(labels.tolist())  # numbers or text again, as they were given
    labels = column_or_1d(labels, warn=True)
    check_classification_targets(labels)
    return labels


def class_scores(decisions: np.ndarray) -> np.ndarray:
    """A column for every class, also where two classes share one score."""
    columns = decisions.reshape(len(decisions), -1)
    return np.hstack([np.zeros_like(columns), columns]) if columns.shape[1] == 1 else columns

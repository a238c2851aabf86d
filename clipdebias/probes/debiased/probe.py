"""A linear head that ignores a shortcut, with or without labels for it."""

from __future__ import annotations

import warnings
from dataclasses import field
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from clipdebias._utils.blocks import widened
from clipdebias._utils.labels import capped_sample, encode_labels, stratified_folds
from clipdebias.probes.base import LinearHead, Seed, estimator
from clipdebias.probes.debiased.discriminant import Geometry, Moments
from clipdebias.probes.debiased.lean import MOST_INDICATORS, lean_solver
from clipdebias.probes.debiased.margins import balancing_offsets, calibrating_gain
from clipdebias.probes.debiased.shortcuts import Attributes, attribute_columns, background_classes

_SHRINKAGES = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_FEW_ROWS = 10
_CAUTION = 8.0  # with less, an attribute that the rows do not show costs accuracy
_EXCEPTIONS_RIGHT = 2 / 3
_TUNING_ROWS, _TUNING_SCORES = 50_000, 4_000_000  # at most, of rows and of rows by classes
MOST_ATTRIBUTE_VALUES = 1000
MOST_CLASSES, MOST_GROUPS = 5000, 20_000


@estimator
class DebiasedProbe(LinearHead):
    """A linear head, in closed form, that does equally well whichever way the shortcut points.

    Predicting needs the embeddings alone. Probabilities are calibrated for data in which all
    groups are equally common. docs/debiasing.md has the method, and says when it fails.

    Parameters
    ----------
    shrinkage : float or None
        Added to the within-group covariance, in units of its mean eigenvalue. If None, it is
        chosen by the cross-validated worst-group error on the training rows.

    Attributes
    ----------
    attribute_ : (n,) or (n, attributes) array
        The shortcut that each training row was given, labelled or inferred. For `background`,
        it is the class that the background suggests, and comes last.
    groups_ : (n,) array
        Each training row's group, numbered from 0.
    shrinkage_ : float
        The shrinkage that was used.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import DebiasedProbe
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = DebiasedProbe().fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.7
    True

    Without labels for the shortcut, give embeddings that show nothing else:

    >>> head = DebiasedProbe().fit(X, y, background=X[:, 1:])
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    shrinkage: float | None = field(default=None, kw_only=False)
    cv: int = 5
    random_state: Seed = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        attribute: Attributes | None = None,
        background: ArrayLike | None = None,
    ) -> Self:
        """Fit, given the shortcut in either way or both. With neither, only classes are balanced.

        Parameters
        ----------
        attribute : array, dict or list
            A label for each row, or (n, m) for m attributes; None or NaN where it is unknown.
            Or `{value: embeddings}` of prompts or example images, from which it is inferred;
            or a list of attributes of which at least one is such a dictionary.
        """
        if self.shrinkage is not None and not self.shrinkage > 0:
            raise ValueError(f"shrinkage must be positive or None, not {self.shrinkage!r}")
        if self.cv < 2:
            raise ValueError(f"cv must be at least 2, not {self.cv}")
        X, classes = self._training_rows(X, y)
        rng = check_random_state(self.random_state)
        columns = attribute_columns(attribute, X, classes)
        suggested = classes
        if background is not None:
            suggested = background_classes(background, classes, self.cv, rng)
            columns.append(self.classes_[suggested])
        table = np.array(columns, dtype=object).reshape(len(columns), len(X)).T
        self.attribute_ = table[:, 0] if len(columns) == 1 else table

        codes = np.column_stack([classes, *(self._checked_codes(c, classes) for c in columns)])
        joined = np.ravel_multi_index(tuple(codes.T), tuple(codes.max(axis=0) + 1))
        _, first, self.groups_ = np.unique(joined, return_index=True, return_inverse=True)
        if len(first) > MOST_GROUPS or len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"{len(self.classes_):,} classes form {len(first):,} groups, past the limit of "
                f"{MOST_GROUPS:,} groups or {MOST_CLASSES:,} classes; merge rare values"
            )
        head = self._fit_head(X, classes, codes[first], suggested != classes, rng)
        head = (np.diff(head, axis=0) if len(head) == 2 else head).astype(widened(X[:1]).dtype)
        self.coef_, self.intercept_ = head[:, :-1], head[:, -1]
        return self

    def _checked_codes(self, column: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Number an attribute's values, and warn if too few rows go against the shortcut."""
        values, codes = encode_labels(column, "attribute")
        if len(values) > MOST_ATTRIBUTE_VALUES:
            raise ValueError(
                f"attribute has {len(values):,} values, more than the limit of "
                f"{MOST_ATTRIBUTE_VALUES:,}; put a continuous attribute into bins"
            )
        counts = np.zeros((len(self.classes_), len(values)), int)
        np.add.at(counts, (classes, codes), 1)
        if len(thin := np.argwhere(counts < _FEW_ROWS)):
            names = [f"{self.classes_[c]} / {values[v]} ({counts[c, v]})" for c, v in thin[:4]]
            outcome = "their accuracy is not established"
            if ((counts > 0).sum(axis=1) == 1).all():
                outcome = "as no class varies in it, the shortcut cannot be told from the class"
            warnings.warn(
                f"{len(thin)} group(s) have fewer than {_FEW_ROWS} rows, such as "
                f"{', '.join(names)}; {outcome}",
                stacklevel=3,
            )
        return codes

    def _fit_head(
        self,
        X: np.ndarray,
        classes: np.ndarray,
        keys: np.ndarray,
        is_exception: np.ndarray,
        rng: np.random.RandomState,
    ) -> np.ndarray:
        """A row of weights for each class, with the intercept last.

        `is_exception` marks the rows whose background, the last attribute, suggests another class.
        """
        folds = stratified_folds(self.groups_, self.cv, rng)
        origin = widened(X[:: 1 + len(X) // 10_000]).mean(axis=0)
        members = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds)}
        parts = {fold: Moments.of(X, rows, self.groups_, origin) for fold, rows in members.items()}
        total = reduce(add, parts.values())
        shrinkages = _SHRINKAGES if self.shrinkage is None else (self.shrinkage,)
        count, indicators = len(self.classes_), _indicators(keys)

        best, offsets, gain = len(shrinkages) // 2, np.zeros(count), 1.0
        lean = np.zeros((0, count))
        held = capped_sample(self.groups_, min(_TUNING_ROWS, _TUNING_SCORES // count), rng)
        if len(held := held[folds[held] >= 0]):
            scores = np.zeros((len(shrinkages), len(held), count), np.float32)
            sensed = np.zeros((len(held), indicators.shape[1]), np.float32)
            for fold in np.unique(folds[held]):
                geometry = Geometry.of(total - parts[fold], keys)
                heads = np.array([geometry.discriminant(s) for s in shrinkages], origin.dtype)
                its = folds[held] == fold
                rows = widened(X[held[its]]) - origin
                scores[:, its] = rows @ heads[..., :-1].mT + heads[:, None, :, -1]
                sensed[its] = rows @ geometry.sensors(sensed.shape[1]).T.astype(origin.dtype)
            truth = classes[held], self.groups_[held]
            # Chosen before the lean is taken out, whose own noise would sway the choice.
            best = int(np.argmin([balancing_offsets(s, *truth)[1] for s in scores]))
            lean, offsets, upright = _corrected(scores[best], sensed, indicators, *truth)
            # A true exception shows its class in spite of the background. If too few do, they are
            # hard or mislabelled pictures, and the "background" is a glimpse of the subject.
            is_right = (upright.argmax(axis=1) == truth[0])[is_exception[held]]
            if is_right.sum() < _EXCEPTIONS_RIGHT * len(is_right):
                others = _indicators(keys[:, :-1])
                lean, offsets, upright = _corrected(scores[best], sensed, others, *truth)
            gain = calibrating_gain(upright, *truth)

        self.shrinkage_, geometry = shrinkages[best], Geometry.of(total, keys)
        head = geometry.discriminant(self.shrinkage_)
        head[:, :-1] -= lean.T @ geometry.sensors(len(lean))
        head[:, -1] += offsets - head[:, :-1] @ origin
        return gain * head


def _corrected(
    scores: np.ndarray,
    sensed: np.ndarray,
    indicators: np.ndarray,
    classes: np.ndarray,
    groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lean on these indicators, the offsets that go with it, and the scores with both."""
    sensed = sensed[:, : indicators.shape[1]]
    lean = lean_solver(sensed, indicators[groups], classes, _CAUTION) @ scores
    scores = scores - sensed @ lean
    offsets = balancing_offsets(scores, classes, groups)[0]
    return lean, offsets, scores + offsets


def _indicators(keys: np.ndarray) -> np.ndarray:
    """Which value of each attribute each group has, as far as `MOST_INDICATORS` columns go."""
    values = [(codes, value) for codes in keys.T[1:] for value in range(codes.max() + 1)]
    columns = [codes == value for codes, value in values[:MOST_INDICATORS]]
    return np.array(columns).reshape(-1, len(keys)).T

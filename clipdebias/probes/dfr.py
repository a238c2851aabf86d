"""Deep feature reweighting (Kirichenko, Izmailov and Wilson, 2023)."""

from __future__ import annotations

import warnings
from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state

from clipdebias._utils.blocks import widened
from clipdebias._utils.labels import group_codes, group_members, stratified_folds
from clipdebias.probes.base import LinearHead, Seed, class_scores, estimator

_STRENGTHS = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)


@estimator
class DFR(LinearHead):
    """The mean of sparse logistic heads, each fitted on a group-balanced subsample.

    The paper fits it on a group-labelled *validation* set, which is then no longer held out.
    Features are standardised on the rows given to `fit`. With more than two classes, each head
    is one against the rest.

    Parameters
    ----------
    C : float or None
        Inverse L1 strength. If None, it is chosen by fitting on half of the rows and taking the
        best worst-group accuracy on the other half.
    n_subsamples : int
        How many heads are averaged.

    Attributes
    ----------
    C_ : float
        The C that was used.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import DFR
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = DFR().fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    C: float | None = field(default=None, kw_only=False)
    n_subsamples: int = 20
    random_state: Seed = 0

    def fit(self, X: ArrayLike, y: ArrayLike, *, attribute: ArrayLike | None = None) -> Self:
        """Fit the heads. Without `attribute`, this warns and balances only the classes."""
        if self.n_subsamples < 1:
            raise ValueError(f"n_subsamples must be at least 1, not {self.n_subsamples}")
        X, classes = self._training_rows(X, y)
        if attribute is None:  # scikit-learn's protocol requires fit(X, y) to work
            warnings.warn("without attribute=, DFR balances classes only", stacklevel=2)
        groups = classes if attribute is None else group_codes(classes, attribute)
        rng = check_random_state(self.random_state)
        X = widened(X)
        scaler = StandardScaler().fit(X)
        rows = scaler.transform(X)

        self.C_ = _choose_strength(rows, classes, groups, rng) if self.C is None else self.C
        samples = (_balanced_sample(groups, rng) for _ in range(self.n_subsamples))
        head = np.mean([_sparse_head(rows[s], classes[s], self.C_) for s in samples], axis=0)
        if not head[:, :-1].any():
            warnings.warn(
                f"every weight is zero: the smallest group's {np.bincount(groups).min()} row(s) "
                f"are too few for C={self.C_}",
                stacklevel=2,
            )
        self.coef_ = head[:, :-1] / scaler.scale_
        self.intercept_ = head[:, -1] - self.coef_ @ scaler.mean_
        return self


def _choose_strength(
    rows: np.ndarray, classes: np.ndarray, groups: np.ndarray, rng: np.random.RandomState
) -> float:
    held = stratified_folds(groups, 2, rng) == 0
    if not held.any():
        return _STRENGTHS[0]
    sample = np.flatnonzero(~held)[_balanced_sample(groups[~held], rng)]

    def worst_group(strength: float) -> float:
        head = _sparse_head(rows[sample], classes[sample], strength)
        scores = class_scores(rows[held] @ head[:, :-1].T + head[:, -1])
        is_right = scores.argmax(axis=1) == classes[held]
        return min(is_right[groups[held] == group].mean() for group in np.unique(groups[held]))

    return max(_STRENGTHS, key=worst_group)


def _balanced_sample(groups: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """The rows of a subsample in which every group is as large as the smallest."""
    members = group_members(groups)
    size = min(map(len, members))
    return np.concatenate([rng.choice(rows, size, replace=False) for rows in members])


def _sparse_head(rows: np.ndarray, classes: np.ndarray, strength: float) -> np.ndarray:
    """A row of weights for each scored class, with the intercept last."""
    count = classes.max() + 1
    solver = LogisticRegression(alpha=1 / strength, l1_ratio=1)
    fits = (solver.fit(rows, classes == label) for label in ([1] if count == 2 else range(count)))
    return np.array([np.append(fit.coef_, fit.intercept_) for fit in fits])

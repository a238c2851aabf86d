"""Linear heads whose scores on their own training rows are out of fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from clipdebias._utils.blas import one_blas_thread
from clipdebias._utils.labels import capped_sample, stratified_folds
from clipdebias.probes.base import class_scores
from clipdebias.probes.debiased.discriminant import Geometry, Moments
from clipdebias.probes.debiased.probe import MOST_GROUPS
from clipdebias.probes.linear import LinearProbe

FOLDS = 5
ALWAYS_SEEN, NEVER_SEEN = -1, -2  # folds: of a class too small to hold out, and of test rows
_TUNING_ROWS = 4000

Fit = Callable[[np.ndarray], np.ndarray]  # from row numbers to a head: weights, then intercepts


@dataclass(frozen=True, eq=False)
class Fitted:
    head: np.ndarray  # (outputs, d + 1), fitted on all rows that may be seen
    scores: np.ndarray  # of every row, by a head that never saw it


def draw_folds(
    classes: np.ndarray, clusters: np.ndarray, learnt: np.ndarray, seed: int
) -> np.ndarray:
    """Each row's fold, with every class spread evenly and each cluster of copies kept together."""
    folds, rows = np.full(len(classes), NEVER_SEEN), np.flatnonzero(learnt)
    _, first, members = np.unique(clusters[rows], return_index=True, return_inverse=True)
    folds[rows] = stratified_folds(classes[rows[first]], FOLDS, np.random.RandomState(seed))[
        members
    ]
    places = np.unique(np.column_stack([classes[rows], folds[rows]]), axis=0)
    is_lone = np.bincount(places[:, 0], minlength=classes.max() + 1) == 1
    folds[np.isin(clusters, clusters[learnt & is_lone[classes]]) & learnt] = ALWAYS_SEEN
    return folds


def cross_fit(fit: Fit, X: np.ndarray, folds: np.ndarray) -> Fitted:
    learnt = folds != NEVER_SEEN
    head = fit(np.flatnonzero(learnt))
    scores = apply_head(head, X)
    for fold in np.unique(folds[folds >= 0]):
        held = folds == fold
        scores[held] = apply_head(fit(np.flatnonzero(learnt & ~held)), X[held])
    return Fitted(head, scores)


def head_of(model: LinearProbe | LogisticRegression) -> np.ndarray:
    return class_scores(np.column_stack([model.coef_, model.intercept_]).T).T


def apply_head(head: np.ndarray, X: np.ndarray) -> np.ndarray:
    return X @ head[:, :-1].T.astype(np.float32) + head[:, -1].astype(np.float32)


def discriminant(X: np.ndarray, classes: np.ndarray, *attributes: np.ndarray) -> Fit:
    """The nearest class mean, in closed form, blind to the attributes' directions."""
    keys, groups = np.unique(np.column_stack([classes, *attributes]), axis=0, return_inverse=True)
    if len(keys) > MOST_GROUPS:
        return discriminant(X, classes)

    def fit(rows: np.ndarray) -> np.ndarray:
        origin = X[rows[:: 1 + len(rows) // 10_000]].mean(axis=0)
        head = Geometry.of(Moments.of(X, rows, groups.ravel(), origin), keys).discriminant(1.0)
        head[:, -1] -= head[:, :-1] @ origin
        return head

    return fit


class Logistic:
    """Logistic regression at its best strength; or, where that would be slow, the discriminant."""

    def __init__(self, X: np.ndarray, classes: np.ndarray, folds: np.ndarray, seed: int) -> None:
        self.X, self.classes, self.folds, self.strength = X, classes, folds, None
        rows, count = np.flatnonzero(folds != NEVER_SEEN), classes.max() + 1
        if len(rows) * count <= (5_000_000 if count <= 12 else 200_000):
            some = rows[capped_sample(classes[rows], _TUNING_ROWS, np.random.RandomState(seed))]
            self.strength = LinearProbe(cv=3, random_state=seed).fit(X[some], classes[some]).C_

    def plain(self, split: np.ndarray | None = None) -> Fitted:
        """As a user would fit it: unweighted, and not on a given validation split."""
        folds = self.folds if split is None else np.where(split == "train", self.folds, NEVER_SEEN)
        spread = [
            np.unique(self.classes[(folds != f) & (folds != NEVER_SEEN)]) for f in range(FOLDS)
        ]
        is_enough = min(map(len, spread)) == self.classes.max() + 1
        return self._fitted(folds if is_enough else self.folds, None)

    def weighted(self, weights: np.ndarray) -> Fitted:
        return self._fitted(self.folds, weights)

    def _fitted(self, folds: np.ndarray, weights: np.ndarray | None) -> Fitted:
        def fit(rows: np.ndarray) -> np.ndarray:
            shares = None if weights is None else weights[rows] / weights[rows].mean()
            assert self.strength is not None
            model = LogisticRegression(alpha=1 / self.strength, max_iter=2000)
            with one_blas_thread():  # as in LinearProbe
                model.fit(self.X[rows], self.classes[rows], shares)
            return head_of(model)

        chosen = fit if self.strength else discriminant(self.X, self.classes)
        return cross_fit(chosen, self.X, folds)

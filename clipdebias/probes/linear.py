"""Logistic regression on frozen embeddings."""

from __future__ import annotations

from dataclasses import field
from numbers import Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state

from clipdebias._utils.arrays import total_variance
from clipdebias._utils.blas import one_blas_thread
from clipdebias._utils.blocks import widened
from clipdebias._utils.labels import balancing_weights, capped_sample, group_codes, stratified_folds
from clipdebias.probes.base import LinearHead, Seed, class_scores, estimator
from clipdebias.probes.streamed import streamed_logistic

# Candidates for C on rows whose total variance is 1.
_STRENGTHS = np.logspace(-2, 4, 13)
_IN_MEMORY = 30_000_000  # values; more are streamed


@estimator
class LinearProbe(LinearHead):
    """A logistic head: plain (ERM), or with its classes or groups weighted equally.

    Parameters
    ----------
    C : float or None
        Inverse L2 strength: 1 / `alpha` of scikit-learn. If None, it is chosen by the
        cross-validated log loss on the training rows, weighted as the fit is.
    balance : {"classes", "groups"} or None
        `"classes"` weights each row by n / n_class, and `"groups"` by n / n_group, which needs
        `attribute` in `fit`. Weights are scaled to mean 1.
    tol : float
        The gradient at which L-BFGS stops, as in scikit-learn.
    max_iter : int
        The most steps that it takes.

    Attributes
    ----------
    C_ : float
        The C that was used.
    n_iter_ : (1,) array
        The steps that L-BFGS took.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import LinearProbe
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> LinearProbe().fit(X, y).score(X_rare, y_rare) < 0.4
    True
    >>> head = LinearProbe(balance="groups").fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    C: float | None = field(default=None, kw_only=False)
    balance: Literal["classes", "groups"] | None = None
    cv: int = 5
    tol: float = 1e-4
    max_iter: int = 2000
    random_state: Seed = 0

    def fit(self, X: ArrayLike, y: ArrayLike, *, attribute: ArrayLike | None = None) -> Self:
        """Fit the head. `attribute` is for `balance="groups"`, which needs it."""
        if self.balance not in (None, "classes", "groups"):
            raise ValueError(f"balance must be None, 'classes' or 'groups', not {self.balance!r}")
        if self.balance == "groups" and attribute is None:
            raise ValueError("balance='groups' needs the attribute: fit(X, y, attribute=...)")
        if self.balance != "groups" and attribute is not None:
            raise ValueError(
                "LinearProbe would ignore attribute= without balance='groups'; set that, or "
                "leave it out"
            )
        if self.C is not None and not (isinstance(self.C, Real) and self.C > 0):
            raise ValueError(f"C must be a positive number or None, not {self.C!r}")
        if self.cv < 2:
            raise ValueError(f"cv must be at least 2, not {self.cv}")
        if self.C is not None:
            self._refuse_unused("cv", when="when C is given")
        X, classes = self._training_rows(X, y)
        groups = group_codes(classes, attribute) if self.balance == "groups" else classes
        weights = balancing_weights(groups) if self.balance else np.ones(len(X))

        rng = check_random_state(self.random_state)
        sample = capped_sample(groups, _IN_MEMORY // X.shape[1], rng)
        # Each sampled row stands for those of its group that were left out.
        stands_for = np.bincount(groups) / np.bincount(groups[sample])
        rows = widened(X if len(sample) == len(X) else X[sample])
        its_weights = (weights * stands_for[groups])[sample]
        its_weights /= its_weights.mean()

        # L-BFGS alternates between NumPy's and SciPy's BLAS, whose idle threads then fight.
        with one_blas_thread():
            self.C_ = self.C or self._choose_strength(
                rows, classes[sample], groups[sample], its_weights
            )
            head = (
                self._solver().set_params(alpha=1 / self.C_).fit(rows, classes[sample], its_weights)
            )
        self.coef_, self.intercept_, self.n_iter_ = head.coef_, head.intercept_, head.n_iter_
        if len(sample) < len(X):
            self.coef_, self.intercept_, self.n_iter_ = streamed_logistic(
                X, classes, weights, head, rows
            )
        return self

    def _solver(self) -> LogisticRegression:
        return LogisticRegression(
            solver="lbfgs", tol=self.tol, max_iter=self.max_iter, warm_start=True
        )

    def _choose_strength(
        self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> float:
        """Weaken the penalty step by step, until the held-out loss rises."""
        folds = stratified_folds(groups, self.cv, check_random_state(self.random_state))
        heads = {fold: self._solver() for fold in np.unique(folds[folds >= 0])}
        best, lowest = 100.0, np.inf  # the start stands only if no class has two rows
        for strength in _STRENGTHS / total_variance(rows) if heads else ():
            loss = 0.0
            for fold, head in heads.items():
                held = folds == fold
                head.set_params(alpha=1 / strength).fit(rows[~held], classes[~held], weights[~held])
                log_p = log_softmax(class_scores(head.decision_function(rows[held])), axis=1)
                loss -= weights[held] @ log_p[np.arange(len(log_p)), classes[held]]
            if loss < lowest:
                best, lowest = float(strength), loss
            elif loss > 1.02 * lowest:
                break
        return best

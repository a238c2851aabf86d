"""Least-squares concept erasure (Belrose et al., 2023)."""

from __future__ import annotations

from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.covariance import ledoit_wolf
from sklearn.utils import check_random_state

from clipdebias._utils.blocks import widened
from clipdebias._utils.labels import encode_labels, group_codes, group_members
from clipdebias._utils.spectrum import spectrum
from clipdebias.probes.base import LinearHead, Seed, estimator
from clipdebias.probes.linear import LinearProbe

_NEGLIGIBLE = 0.01  # a whitened covariance with the attribute that is not worth a dimension


@estimator
class LEACE(LinearHead):
    """A class-balanced logistic head on rows from which the attribute is linearly erased.

    The eraser is fitted with all groups equally common, or it would erase the class along with
    the attribute. It is folded into `coef_`, and `erase` applies it alone.

    Parameters
    ----------
    C : float or None
        The head's inverse L2 strength, as in `LinearProbe`.

    Attributes
    ----------
    eraser_ : (d, d) array
        An oblique projection. A row x becomes `centre_ + eraser_ @ (x - centre_)`.
    centre_ : (d,) array
        The mean of the groups.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import LEACE
    >>> X, y, attribute = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = LEACE(C=1).fit(X, y, attribute=attribute)
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    C: float | None = field(default=None, kw_only=False)
    random_state: Seed = 0

    def fit(self, X: ArrayLike, y: ArrayLike, *, attribute: ArrayLike | None = None) -> Self:
        """Fit the eraser, and then the head. It needs `attribute`."""
        self._require_attribute(attribute)
        X, classes = self._training_rows(X, y)
        codes = encode_labels(attribute, "attribute", len(X))[1]
        rng = check_random_state(self.random_state)
        members = group_members(group_codes(classes, codes))
        size = min(max(map(len, members)), 4 * len(X) // len(members))
        even = np.concatenate([np.resize(rng.permutation(rows), size) for rows in members])
        rows = X[even].astype(float)
        self.centre_ = rows.mean(axis=0)
        self.eraser_ = _eraser(rows - self.centre_, codes[even])
        head = LinearProbe(self.C, balance="classes", random_state=rng).fit(
            self._erased(X), classes
        )
        self.coef_ = head.coef_ @ self.eraser_
        self.intercept_ = head.intercept_ + (head.coef_ - self.coef_) @ self.centre_
        return self

    def erase(self, X: ArrayLike) -> np.ndarray:
        """The rows, with nothing left that a linear head could tell the attribute by."""
        return self._erased(self._rows(X))

    def _erased(self, X: np.ndarray) -> np.ndarray:
        rows = widened(X)
        return (self.centre_ + (rows - self.centre_) @ self.eraser_.T).astype(rows.dtype)


def _eraser(centred: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The projection that gives every value's rows the same mean, and moves them least."""
    cross = np.array([centred[rows].sum(axis=0) for rows in group_members(codes)]).T / len(codes)
    variances, axes = spectrum(ledoit_wolf(centred, assume_centered=True)[0])
    varies = variances > 1e-12 * variances[-1]
    axes, spreads = axes[:, varies], np.sqrt(variances[varies])
    directions, sizes, _ = np.linalg.svd((axes / spreads).T @ cross, full_matrices=False)
    erased = directions[:, sizes > _NEGLIGIBLE]
    return np.eye(len(axes)) - (axes * spreads) @ erased @ erased.T @ (axes / spreads).T

"""Least-squares concept erasure (Belrose et al., 2023), through the concept-erasure package."""

from __future__ import annotations

from dataclasses import field
from typing import Self

import numpy as np
import torch
from concept_erasure import LeaceEraser
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from clipdebias._utils.blocks import widened
from clipdebias._utils.labels import encode_labels, group_codes, group_members
from clipdebias.probes.base import LinearHead, Seed, estimator
from clipdebias.probes.linear import LinearProbe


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
    eraser_ : concept_erasure.LeaceEraser
        The fitted eraser.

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
        values, codes = encode_labels(attribute, "attribute", len(X))
        rng = check_random_state(self.random_state)
        members = group_members(group_codes(classes, codes))
        size = min(max(map(len, members)), 4 * len(X) // len(members))
        even = np.concatenate([np.resize(rng.permutation(rows), size) for rows in members])
        self.eraser_ = LeaceEraser.fit(
            torch.from_numpy(X[even].astype(float)), torch.eye(len(values))[codes[even]]
        )
        head = LinearProbe(self.C, balance="classes", random_state=rng).fit(
            self._erased(X), classes
        )
        self.coef_ = head.coef_ @ self.eraser_.P.numpy()
        self.intercept_ = head.intercept_ + (head.coef_ - self.coef_) @ self.eraser_.bias.numpy()
        return self

    def erase(self, X: ArrayLike) -> np.ndarray:
        """The rows, with nothing left that a linear head could tell the attribute by."""
        return self._erased(self._rows(X))

    def _erased(self, X: np.ndarray) -> np.ndarray:
        rows = widened(X)
        return self.eraser_(torch.tensor(rows, dtype=torch.float64)).numpy().astype(rows.dtype)

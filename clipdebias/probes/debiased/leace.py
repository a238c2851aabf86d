"""Least-squares concept erasure (Belrose et al., 2023), through the concept-erasure package."""

from typing import Any, Self

import numpy as np
import torch
from concept_erasure import LeaceEraser
from sklearn.utils import check_random_state

from clipdebias._utils.blocks import widened
from clipdebias._utils.labels import encode_labels, group_codes, group_members
from clipdebias.probes.base import LinearHead, estimator
from clipdebias.probes.linear import LinearProbe


@estimator
class LEACE(LinearHead):
    """A class-balanced logistic head on rows from which the attribute is linearly erased.

    The eraser is fitted with all groups equally common, or it would erase the class along with
    the attribute. It is folded into `coef_`, and `erase` applies it alone.

    Parameters
    ----------
    C
        The head's, as in `LinearProbe`.
    """

    C: float | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, *, attribute: Any = None) -> Self:
        if attribute is None:
            raise ValueError("LEACE needs the attribute: fit(X, y, attribute=...)")
        X, classes = self._training_rows(X, y)
        values, codes = encode_labels(attribute, "attribute", len(X))
        rng = check_random_state(self.random_state)
        members = group_members(group_codes(classes, codes))
        size = min(max(map(len, members)), 4 * len(X) // len(members))
        even = np.concatenate([np.resize(rng.permutation(rows), size) for rows in members])
        self.eraser_ = LeaceEraser.fit(
            torch.from_numpy(X[even].astype(float)), torch.eye(len(values))[codes[even]]
        )
        head = LinearProbe(self.C, balance="classes", random_state=rng).fit(self.erase(X), classes)
        self.coef_ = head.coef_ @ self.eraser_.P.numpy()
        self.intercept_ = head.intercept_ + (head.coef_ - self.coef_) @ self.eraser_.bias.numpy()
        return self

    def erase(self, X: np.ndarray) -> np.ndarray:
        rows = widened(X)
        return self.eraser_(torch.tensor(rows, dtype=torch.float64)).numpy().astype(rows.dtype)

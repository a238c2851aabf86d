"""RoboShot (Adila et al., 2024)."""

from __future__ import annotations

from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from clipdebias.probes.base import estimator
from clipdebias.probes.prompted.zero_shot import ZeroShotClassifier
from clipdebias.probes.prompts import Prompts, pair_differences
from clipdebias.projection import project_out


@estimator
class RoboShot(ZeroShotClassifier):
    """Zero-shot classification of images less their harmful directions, with helpful ones doubled.

    Parameters
    ----------
    harmful : (m, 2, d) array
        Pairs of phrases that differ in the shortcut, from `texts(..., normalize=False)`.
    helpful : (m, 2, d) array
        Likewise, pairs that differ in what truly tells the classes apart.

    Attributes
    ----------
    harmful_, helpful_ : (m, d) arrays
        The direction between each pair.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import RoboShot
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> axes = np.eye(16)
    >>> classes = {0: -axes[0] - axes[1], 1: axes[0] + axes[1]}  # which also name the shortcut
    >>> harmful, helpful = [[axes[1], -axes[1]]], [[axes[0], -axes[0]]]
    >>> head = RoboShot(classes, harmful=harmful, helpful=helpful).fit()
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    class_embeddings: Prompts = field(kw_only=False)
    harmful: ArrayLike
    helpful: ArrayLike

    def fit(self, X: ArrayLike | None = None, y: ArrayLike | None = None) -> Self:
        """Take up the prompts. X is only checked, and `y` only names the classes."""
        super().fit(X, y)
        self.harmful_ = pair_differences(self.harmful, "harmful", self.n_features_in_)
        self.helpful_ = pair_differences(self.helpful, "helpful", self.n_features_in_)
        return self

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        harmless = project_out(rows, self.harmful_)
        return super()._scores(2 * harmless - project_out(harmless, self.helpful_))

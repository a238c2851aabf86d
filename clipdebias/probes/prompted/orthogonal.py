"""Orth-Proj and Orth-Cali (Chuang et al., 2023)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width
from clipdebias.probes.base import estimator
from clipdebias.probes.prompted.zero_shot import ZeroShotClassifier
from clipdebias.probes.prompts import Prompts, pair_differences
from clipdebias.projection import project_out
from clipdebias.projection.zero_shot import class_prototypes


@estimator
class OrthProj(ZeroShotClassifier):
    """Zero-shot classification by class prompts from which the spurious ones are projected out.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import OrthProj
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> axes = np.eye(16)
    >>> classes = {0: -axes[0] - axes[1], 1: axes[0] + axes[1]}  # which also name the shortcut
    >>> head = OrthProj(classes, spurious=axes[[1]]).fit()
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    class_embeddings: Prompts = field(kw_only=False)
    spurious: Prompts

    def _corrected(self, prototypes: np.ndarray) -> np.ndarray:
        if isinstance(self.spurious, Mapping):
            directions = class_prototypes(list(self.spurious.values()), "spurious")
        else:
            directions = as_matrix(self.spurious, "spurious")
        require_same_width(class_embeddings=prototypes.shape, spurious=directions.shape)
        require_finite(directions, "spurious")
        return project_out(prototypes, directions, normalize=True)


@estimator
class OrthCali(OrthProj):
    """`OrthProj`, after shrinking the directions in which prompts for one class differ.

    Parameters
    ----------
    pairs : (m, 2, d) array
        Pairs of prompts with the same class and different spurious words.
    strength : float
        λ, the weight of the pairs. At 0, this is `OrthProj`.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import OrthCali
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> axes = np.eye(16)
    >>> classes = {0: -axes[0] - axes[1], 1: axes[0] + axes[1]}  # which also name the shortcut
    >>> pairs = [[axes[0] + axes[1], axes[0] - axes[1]]]
    >>> head = OrthCali(classes, spurious=axes[[2]], pairs=pairs).fit()
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    pairs: ArrayLike
    strength: float = 1000.0

    def _corrected(self, prototypes: np.ndarray) -> np.ndarray:
        gaps = pair_differences(self.pairs, "pairs", prototypes.shape[1])
        stiffness = np.eye(gaps.shape[1]) + self.strength * gaps.T @ gaps / len(gaps)
        return super()._corrected(np.linalg.solve(stiffness, prototypes.T).T)

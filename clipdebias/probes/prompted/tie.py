"""Text-guided image embedding translation (Lu et al., 2025)."""

from __future__ import annotations

from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import require_same_width, unit
from clipdebias._utils.labels import encode_labels
from clipdebias.probes.base import estimator
from clipdebias.probes.prompted.zero_shot import ZeroShotClassifier
from clipdebias.probes.prompts import Prompts, named_prototypes
from clipdebias.projection.zero_shot import zero_shot


@estimator
class TIE(ZeroShotClassifier):
    """Zero-shot classification of images that have moved against their attribute's prompt.

    Given `attribute` in `fit` and in `predict`, this is TIE. Without it, this is TIE*, which takes
    each row's value to be the nearest of `spurious`.

    Attributes
    ----------
    values_ : list
        The attribute's values, sorted.
    prompts_ : (values, d) array
        A unit vector for each.
    shifts_ : (values,) array
        How far each value's rows move: their mean cosine to its prompt.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import TIE
    >>> X, _, _ = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> axes = np.eye(16)
    >>> classes = {0: -axes[0] - axes[1], 1: axes[0] + axes[1]}  # which also name the shortcut
    >>> head = TIE(classes, spurious={"land": -axes[1], "water": axes[1]}).fit(X)
    >>> head.score(X_rare, y_rare) > 0.65
    True
    """

    class_embeddings: Prompts = field(kw_only=False)
    spurious: Prompts

    def fit(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        attribute: ArrayLike | None = None,
    ) -> Self:
        """Measure how far X's rows lie along their prompts. `y` only names the classes."""
        if X is None:
            raise ValueError("TIE needs X, the unlabelled rows on which it measures its shifts")
        super().fit(X, y)
        rows = unit(self._rows(X))
        seen = [] if attribute is None else encode_labels(attribute, "attribute")[0]
        self.values_, self.prompts_ = named_prototypes(self.spurious, seen, "spurious")
        require_same_width(X=rows.shape, spurious=self.prompts_.shape)
        codes, count = self._codes(rows, attribute), len(self.values_)
        cosines = np.einsum("nd,nd->n", rows, self.prompts_[codes])
        self.shifts_ = np.bincount(codes, cosines, count) / np.bincount(codes, None, count).clip(1)
        return self

    def decision_function(self, X: ArrayLike, *, attribute: ArrayLike | None = None) -> np.ndarray:
        """The moved rows' scores."""
        return self._decisions(self._moved(X, attribute))

    def predict(self, X: ArrayLike, *, attribute: ArrayLike | None = None) -> np.ndarray:
        """The moved rows' classes."""
        return self._predictions(self._moved(X, attribute))

    def predict_proba(self, X: ArrayLike, *, attribute: ArrayLike | None = None) -> np.ndarray:
        """The moved rows' probabilities."""
        return self._probabilities(self._moved(X, attribute))

    def _moved(self, X: ArrayLike, attribute: ArrayLike | None) -> np.ndarray:
        rows = unit(self._rows(X))
        return rows - (self.shifts_[:, None] * self.prompts_)[self._codes(rows, attribute)]

    def _codes(self, rows: np.ndarray, attribute: ArrayLike | None) -> np.ndarray:
        if attribute is None:
            return zero_shot(rows, self.prompts_)
        values, codes = encode_labels(attribute, "attribute", len(rows))
        if unknown := [value for value in values if value not in self.values_]:
            raise ValueError(f"spurious has no prompt for the attribute's value {unknown[0]!r}")
        return np.array([self.values_.index(value) for value in values])[codes]

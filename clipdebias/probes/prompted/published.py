"""Published ways to debias zero-shot classification with prompts alone."""

from dataclasses import field
from typing import Any, Self

import numpy as np

from clipdebias._utils.arrays import as_matrix, require_same_width, to_numpy, unit
from clipdebias._utils.labels import encode_labels
from clipdebias.probes.base import estimator
from clipdebias.probes.zero_shot import ZeroShotClassifier, named_prototypes
from clipdebias.projection import project_out
from clipdebias.projection.zero_shot import zero_shot


@estimator
class OrthProj(ZeroShotClassifier):
    """Chuang et al. (2023): the class prompts, with the (k, d) `spurious` prompts projected out."""

    class_embeddings: Any = field(kw_only=False)
    spurious: Any

    def _adopt_prompts(self, y: Any) -> np.ndarray:
        prototypes = self._calibrated(super()._adopt_prompts(y))
        return project_out(prototypes, self.spurious, normalize=True)

    def _calibrated(self, prototypes: np.ndarray) -> np.ndarray:
        return prototypes


@estimator
class OrthCali(OrthProj):
    """`OrthProj`, after shrinking the directions in which prompts for one class differ.

    Parameters
    ----------
    pairs
        (m, 2, d): pairs of prompts with the same class and different spurious words.
    strength
        λ. At 0, this is `OrthProj`.
    """

    pairs: Any
    strength: float = 1000.0

    def _calibrated(self, prototypes: np.ndarray) -> np.ndarray:
        gaps = _differences(self.pairs, "pairs", prototypes)
        stiffness = np.eye(gaps.shape[1]) + self.strength * gaps.T @ gaps / len(gaps)
        return np.linalg.solve(stiffness, prototypes.T).T


@estimator
class RoboShot(ZeroShotClassifier):
    """Adila et al. (2024): each image loses its harmful directions, and doubles its helpful ones.

    `harmful` and `helpful` are (m, 2, d) pairs of phrases, from `texts(..., normalize=False)`.
    """

    class_embeddings: Any = field(kw_only=False)
    harmful: Any
    helpful: Any

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        harmless = project_out(rows, _differences(self.harmful, "harmful", rows))
        unhelpful = project_out(harmless, _differences(self.helpful, "helpful", rows))
        return super()._scores(2 * harmless - unhelpful)


@estimator
class TIE(ZeroShotClassifier):
    """Lu et al. (2025): each image moves against its attribute's prompt, by their mean cosine.

    Given `attribute` in `fit` and in `predict`, this is TIE. Without it, this is TIE*, which takes
    the nearest of `attribute_embeddings`, a `{value: prompt vectors}`. It never uses `y`.
    """

    class_embeddings: Any = field(kw_only=False)
    attribute_embeddings: Any

    def fit(self, X: Any = None, y: Any = None, *, attribute: Any = None) -> Self:
        rows = unit(as_matrix(X, "X"))
        super().fit(rows, y)
        seen = [] if attribute is None else encode_labels(attribute, "attribute")[0]
        self.values_, self.prompts_ = named_prototypes(self.attribute_embeddings, seen)
        codes, count = self._codes(rows, attribute), len(self.values_)
        cosines = np.einsum("nd,nd->n", rows, self.prompts_[codes])
        self.shifts_ = np.bincount(codes, cosines, count) / np.bincount(codes, None, count).clip(1)
        return self

    def decision_function(self, X: Any, *, attribute: Any = None) -> np.ndarray:
        return super().decision_function(self._moved(X, attribute))

    def predict(self, X: Any, *, attribute: Any = None) -> np.ndarray:
        return super().predict(self._moved(X, attribute))

    def predict_proba(self, X: Any, *, attribute: Any = None) -> np.ndarray:
        return super().predict_proba(self._moved(X, attribute))

    def _moved(self, X: Any, attribute: Any) -> np.ndarray:
        rows = unit(as_matrix(X, "X"))
        return rows - (self.shifts_[:, None] * self.prompts_)[self._codes(rows, attribute)]

    def _codes(self, rows: np.ndarray, attribute: Any) -> np.ndarray:
        if attribute is None:
            return zero_shot(rows, self.prompts_)
        values, codes = encode_labels(attribute, "attribute", len(rows))
        if unknown := [value for value in values if value not in self.values_]:
            raise ValueError(f"attribute_embeddings has no prompt for {unknown[0]!r}")
        return np.array([self.values_.index(value) for value in values])[codes]


def _differences(pairs: Any, name: str, like: np.ndarray) -> np.ndarray:
    pairs = to_numpy(pairs, name)
    if pairs.ndim != 3 or pairs.shape[1] != 2:
        raise ValueError(f"{name} must have shape (m, 2, d), not {pairs.shape}")
    require_same_width(**{name: pairs.shape, "the classes": like.shape})
    return pairs[:, 0] - pairs[:, 1]

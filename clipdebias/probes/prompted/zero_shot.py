"""Zero-shot classification as an estimator."""

from __future__ import annotations

from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from clipdebias._utils.arrays import require_same_width, unit
from clipdebias.probes.base import LinearHead, class_labels, estimator
from clipdebias.probes.prompts import Prompts, named_prototypes


@estimator
class ZeroShotClassifier(LinearHead):
    """Predicts the class whose prompts are nearest by cosine.

    With `class_embeddings`, `fit` learns nothing and needs no data. Without them, it takes the
    mean of each class's rows, for few-shot classification.

    Parameters
    ----------
    logit_scale : float
        What cosines are multiplied by before the softmax. CLIP's is 100.

    Examples
    --------
    >>> from clipdebias.probes import ZeroShotClassifier
    >>> head = ZeroShotClassifier({"ant": [1.0, 0.0], "bee": [0.0, 1.0]}).fit()
    >>> head.predict([[0.9, 0.2], [0.1, 0.3]]).tolist()
    ['ant', 'bee']
    """

    class_embeddings: Prompts | None = field(default=None, kw_only=False)
    logit_scale: float = 100.0

    def fit(self, X: ArrayLike | None = None, y: ArrayLike | None = None) -> Self:
        """Take up the prompts. X is then only checked, and `y` only names the classes."""
        if self.class_embeddings is not None:
            prototypes = self._adopt_prompts(self.class_embeddings, X, y)
        elif X is not None:
            X, codes = self._training_rows(X, y)
            means = [unit(X[codes == code]).mean(axis=0) for code in range(len(self.classes_))]
            prototypes = unit(np.stack(means))
        else:
            raise ValueError(f"{type(self).__name__} needs class_embeddings, or X and y in fit")
        self.coef_ = self.logit_scale * self._corrected(prototypes)
        if len(prototypes) == 2:
            self.coef_ = np.diff(self.coef_, axis=0)
        self.intercept_ = np.zeros(len(self.coef_), self.coef_.dtype)
        return self

    def _adopt_prompts(
        self, prompts: Prompts, X: ArrayLike | None, y: ArrayLike | None
    ) -> np.ndarray:
        """Set `classes_`, and return their prototypes."""
        rows = None if X is None else self._rows(X, fitting=True)
        count = None if rows is None else len(rows)
        seen = [] if y is None else np.unique(class_labels(y, count)).tolist()
        labels, prototypes = named_prototypes(prompts, seen)
        if rows is not None:
            require_same_width(X=rows.shape, class_embeddings=prototypes.shape)
        self.classes_, self.n_features_in_ = np.array(labels), prototypes.shape[1]
        return prototypes

    def _corrected(self, prototypes: np.ndarray) -> np.ndarray:
        return prototypes

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        return super()._scores(unit(rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.class_embeddings is None
        return tags

"""Zero-shot classification as an estimator."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from clipdebias._utils.arrays import as_matrix, require_same_width, unit
from clipdebias._utils.labels import encode_labels
from clipdebias.probes.base import LinearHead, estimator
from clipdebias.projection.zero_shot import class_prototypes


@estimator
class ZeroShotClassifier(LinearHead):
    """Predicts the class whose prompts are nearest by cosine.

    Parameters
    ----------
    class_embeddings
        `{label: prompt vectors}`, or what `zero_shot` takes, with the classes in the sorted
        order of their labels. `fit` then learns nothing, and needs no data. If None, `fit`
        takes the mean of each class's rows, for few-shot classification.
    logit_scale
        What cosines are multiplied by before the softmax. CLIP's is 100.
    """

    class_embeddings: Any = field(default=None, kw_only=False)
    logit_scale: float = 100.0

    def fit(self, X: Any = None, y: Any = None, *, attribute: Any = None) -> Self:
        """`attribute` is accepted for the sake of a common interface, and not used."""
        if self.class_embeddings is None:
            X, codes = self._training_rows(X, y)
            means = [unit(X[codes == code]).mean(axis=0) for code in range(len(self.classes_))]
            prototypes = unit(np.stack(means))
        else:
            prototypes = self._adopt_prompts(y)
            self.n_features_in_ = prototypes.shape[1]
            if X is not None:
                require_same_width(X=as_matrix(X, "X").shape, class_embeddings=prototypes.shape)
        self.coef_ = self.logit_scale * prototypes
        if len(prototypes) == 2:
            self.coef_ = np.diff(self.coef_, axis=0)
        self.intercept_ = np.zeros(len(self.coef_), self.coef_.dtype)
        return self

    def _adopt_prompts(self, y: Any) -> np.ndarray:
        """Set `classes_`, and return their prototypes."""
        seen = [] if y is None else encode_labels(y, "y")[0]
        labels, prototypes = named_prototypes(self.class_embeddings, seen)
        self.classes_ = np.array(labels)
        return prototypes

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        return super()._scores(unit(rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.class_embeddings is None
        return tags


def named_prototypes(prompts: Any, seen: list) -> tuple[list, np.ndarray]:
    """The sorted labels that `class_embeddings` stands for, and a unit vector for each."""
    if isinstance(prompts, Mapping):
        labels = sorted(prompts)
        prompts = [prompts[label] for label in labels]
    else:
        labels = seen if len(seen) == len(prompts) else list(range(len(prompts)))
    if len(labels) < 2 or not set(seen) <= set(labels):
        raise ValueError(
            f"class_embeddings has {len(labels)} class(es), but needs two or more and each of "
            f"y's {seen[:10]}; give it as {{label: prompt vectors}}"
        )
    return labels, class_prototypes(prompts)

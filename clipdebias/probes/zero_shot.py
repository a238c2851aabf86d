"""Zero-shot classification as an estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from clipdebias.arrays import as_matrix, require_same_width, unit
from clipdebias.labels import encode_labels
from clipdebias.probes.base import LinearHead
from clipdebias.similarity import class_prototypes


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

    def __init__(self, class_embeddings: Any = None, *, logit_scale: float = 100.0) -> None:
        self.class_embeddings = class_embeddings
        self.logit_scale = logit_scale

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
        prompts = self.class_embeddings
        seen = [] if y is None else encode_labels(y, "y")[0]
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
        self.classes_ = np.array(labels)
        return class_prototypes(prompts)

    def _rows(self, X: Any) -> np.ndarray:
        return unit(super()._rows(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.class_embeddings is None
        return tags

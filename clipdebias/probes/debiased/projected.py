"""The protocol of Dai and Joshi (2024): fit on raw embeddings, project at test time."""

from dataclasses import field
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from clipdebias._utils.arrays import as_matrix, to_numpy
from clipdebias._utils.labels import encode_labels
from clipdebias.probes.base import class_scores, estimator
from clipdebias.probes.debiased.margins import balancing_offsets
from clipdebias.probes.linear import LinearProbe
from clipdebias.projection import (
    matched_backgrounds,
    nearest_backgrounds,
    project_out,
    random_backgrounds,
)

_SOURCES = ("random", "nearest", "matched", "all", "own")


def _head_has(method: str) -> Any:
    return available_if(lambda self: self.head is None or hasattr(self.head, method))


@estimator
class ProjectedProbe(ClassifierMixin, BaseEstimator):
    """A head fitted on raw embeddings, which projects backgrounds out of each row it predicts.

    The order matters: a head fitted on projected rows relearns the background from what is left.

    Parameters
    ----------
    head
        Any classifier. The default is `LinearProbe()`.
    pool
        (m, d) embeddings of background photos, or of prompts that name backgrounds.
    source
        Which vectors leave each row: k `"random"` ones of the pool, the k `"nearest"`, k
        `"matched"` to the `attribute` given when predicting, `"all"` of the pool, or the row's
        `"own"`, given as `background` when predicting.
    pool_labels
        Each pool vector's attribute value, for `"matched"`.
    normalize
        Scale projected rows back to length 1, as a head with an intercept needs.
    random_state
        A whole number that seeds the draws.
    """

    head: Any = field(default=None, kw_only=False)
    pool: Any = None
    source: Literal["random", "nearest", "matched", "all", "own"] = "random"
    k: int = 3
    pool_labels: Any = None
    normalize: bool = True
    random_state: int = 0

    def fit(self, X: Any, y: Any, *, attribute: Any = None, background: Any = None) -> Self:
        """Fit the head on X as it is. `attribute`, if given, goes to the head.

        Projecting shrinks a linear head's scores but not its intercepts. With the rows' own
        `background`, the intercepts are set again, to treat the projected classes alike.
        """
        if self.source not in _SOURCES:
            raise ValueError(f"source must be one of {_SOURCES}, not {self.source!r}")
        if self.source != "own" and self.pool is None:
            raise ValueError(f"source={self.source!r} needs pool=, embeddings of backgrounds")
        if self.source == "matched" and self.pool_labels is None:
            raise ValueError("source='matched' needs pool_labels=")
        head = LinearProbe() if self.head is None else clone(self.head)
        X = as_matrix(X, "X")
        self.head_ = head.fit(X, y, **({} if attribute is None else {"attribute": attribute}))
        self.classes_ = self.head_.classes_
        self.n_features_in_ = X.shape[1]
        if background is not None:
            scores = class_scores(self.decision_function(X, background=background))
            classes = encode_labels(y, "y")[1]
            offsets = balancing_offsets(scores, classes, classes)[0]
            self.head_.intercept_ += np.diff(offsets) if len(offsets) == 2 else offsets
        return self

    def project(self, X: Any, *, attribute: Any = None, background: Any = None) -> np.ndarray:
        """The rows that the head is shown. `background` is (n, d) or (n, k, d)."""
        check_is_fitted(self)
        for name, value, source in (
            ("attribute", attribute, "matched"),
            ("background", background, "own"),
        ):
            if (value is None) == (self.source == source):
                raise ValueError(f"{name}= is needed with source={source!r}, and only with it")
        X, seed = as_matrix(X, "X"), self.random_state
        directions = self.pool
        if self.source == "random":
            directions = random_backgrounds(X, self.pool, self.k, seed=seed)
        elif self.source == "nearest":
            directions = nearest_backgrounds(X, self.pool, self.k)
        elif self.source == "matched":
            directions = matched_backgrounds(
                X, self.pool, self.k, labels=attribute, pool_labels=self.pool_labels, seed=seed
            )
        elif self.source == "own":
            own = to_numpy(background, "background")
            directions = own if own.ndim == 3 else np.atleast_2d(own)[:, None]
        return project_out(X, directions, normalize=self.normalize)

    def predict(self, X: Any, *, attribute: Any = None, background: Any = None) -> np.ndarray:
        rows = self.project(X, attribute=attribute, background=background)
        return self.head_.predict(rows)

    @_head_has("predict_proba")
    def predict_proba(self, X: Any, *, attribute: Any = None, background: Any = None) -> np.ndarray:
        rows = self.project(X, attribute=attribute, background=background)
        return self.head_.predict_proba(rows)

    @_head_has("decision_function")
    def decision_function(
        self, X: Any, *, attribute: Any = None, background: Any = None
    ) -> np.ndarray:
        rows = self.project(X, attribute=attribute, background=background)
        return self.head_.decision_function(rows)

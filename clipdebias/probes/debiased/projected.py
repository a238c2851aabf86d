"""The protocol of Dai and Joshi (2024): fit on raw embeddings, project at test time."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import field
from numbers import Integral
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from clipdebias._utils.arrays import to_numpy
from clipdebias._utils.labels import encode_labels
from clipdebias.probes.base import Head, Seed, class_scores, estimator
from clipdebias.probes.debiased.margins import balancing_offsets
from clipdebias.probes.linear import LinearProbe
from clipdebias.projection import (
    PoolRows,
    matched_backgrounds,
    nearest_backgrounds,
    project_out,
    random_backgrounds,
)

_SOURCES = ("random", "nearest", "matched", "all", "own")


def _head_has(probe: ProjectedProbe, method: str) -> bool:
    return probe.head is None or hasattr(probe.head, method)


@estimator
class ProjectedProbe(Head):
    """A head fitted on raw embeddings, which projects backgrounds out of each row it predicts.

    The order matters: a head fitted on projected rows relearns the background from what is left.

    Parameters
    ----------
    head : classifier or None
        A copy is fitted. None is `LinearProbe()`.
    pool : (m, d) array
        Embeddings of background photos, or of prompts that name backgrounds.
    source : {"random", "nearest", "matched", "all", "own"}
        Which vectors leave each row: k `"random"` ones of the pool, the k `"nearest"`, k
        `"matched"` to the `attribute` given when predicting, `"all"` of the pool, or the row's
        `"own"`, given as `background` when predicting. Each source takes what it needs of `pool`,
        `k` and `pool_labels`, so that a search can vary it alone.
    k : int
        How many of the pool's vectors leave each row.
    pool_labels : (m,) array
        Each pool vector's attribute value, for `"matched"`.
    normalize : bool
        Scale projected rows back to length 1, as a head with an intercept needs.

    Attributes
    ----------
    head_ : classifier
        The fitted head.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import LinearProbe, ProjectedProbe
    >>> X, y, _ = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> pool = np.eye(16)[[1]]  # the shortcut's direction
    >>> head = ProjectedProbe(LinearProbe(C=1), pool=pool, source="all").fit(X, y)
    >>> head.score(X_rare, y_rare) > 0.7
    True
    """

    head: BaseEstimator | None = field(default=None, kw_only=False)
    pool: ArrayLike | None = None
    source: Literal["random", "nearest", "matched", "all", "own"] = "random"
    k: int = 3
    pool_labels: Iterable[Hashable] | None = None
    normalize: bool = True
    random_state: Seed = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        attribute: ArrayLike | None = None,
        background: ArrayLike | None = None,
    ) -> Self:
        """Fit the head on X as it is. `attribute`, if given, goes to the head, which must use it.

        Projecting shrinks a linear head's scores but not its intercepts. With the rows' own
        `background`, the intercepts are set again, to treat the projected classes alike.
        """
        self._check_source()
        if self.source != "own" and background is not None:
            raise ValueError("ProjectedProbe would ignore background= without source='own'")
        X, classes = self._training_rows(X, y)
        head = LinearProbe() if self.head is None else clone(self.head)
        given = {} if attribute is None else {"attribute": attribute}
        self.head_ = head.fit(X, self.classes_[classes], **given)
        self._drawn_seed = int(check_random_state(self.random_state).randint(2**31))
        if background is not None:
            if not hasattr(self.head_, "intercept_"):
                raise ValueError("background= sets the head's intercept_, and this head has none")
            scores = self.head_.decision_function(self._projected(X, None, background))
            offsets = balancing_offsets(class_scores(scores), classes, classes)[0]
            self.head_.intercept_ += np.diff(offsets) if len(offsets) == 2 else offsets
        return self

    def project(
        self,
        X: ArrayLike,
        *,
        attribute: ArrayLike | None = None,
        background: ArrayLike | None = None,
    ) -> np.ndarray:
        """The rows that the head is shown.

        `attribute` is for `source="matched"`. `background` is for `"own"`, and may be (n, k, d).
        """
        return self._projected(self._rows(X), attribute, background)

    def predict(
        self,
        X: ArrayLike,
        *,
        attribute: ArrayLike | None = None,
        background: ArrayLike | None = None,
    ) -> np.ndarray:
        """The head's class for each row of `project`."""
        rows = self.project(X, attribute=attribute, background=background)
        return self.head_.predict(rows)

    @available_if(lambda self: _head_has(self, "predict_proba"))
    def predict_proba(
        self,
        X: ArrayLike,
        *,
        attribute: ArrayLike | None = None,
        background: ArrayLike | None = None,
    ) -> np.ndarray:
        """The head's probabilities for each row of `project`."""
        rows = self.project(X, attribute=attribute, background=background)
        return self.head_.predict_proba(rows)

    @available_if(lambda self: _head_has(self, "decision_function"))
    def decision_function(
        self,
        X: ArrayLike,
        *,
        attribute: ArrayLike | None = None,
        background: ArrayLike | None = None,
    ) -> np.ndarray:
        """The head's scores for each row of `project`."""
        rows = self.project(X, attribute=attribute, background=background)
        return self.head_.decision_function(rows)

    def _check_source(self) -> None:
        if self.source not in _SOURCES:
            raise ValueError(f"source must be one of {_SOURCES}, not {self.source!r}")
        if self.source != "own" and self.pool is None:
            raise ValueError(f"source={self.source!r} needs pool=, embeddings of backgrounds")
        if self.source == "matched" and self.pool_labels is None:
            raise ValueError("source='matched' needs pool_labels=")

    def _projected(
        self, X: np.ndarray, attribute: ArrayLike | None, background: ArrayLike | None
    ) -> np.ndarray:
        self._check_source()  # again, as the source may be changed without fitting again
        for name, value, source in (
            ("attribute", attribute, "matched"),
            ("background", background, "own"),
        ):
            if (value is None) == (self.source == source):
                raise ValueError(f"{name}= is needed with source={source!r}, and only with it")
        return project_out(X, self._directions(X, attribute, background), normalize=self.normalize)

    def _directions(
        self, X: np.ndarray, attribute: ArrayLike | None, background: ArrayLike | None
    ) -> ArrayLike | PoolRows:
        if self.source == "own" or self.pool is None:
            own = to_numpy(background, "background")
            return own if own.ndim == 3 else np.atleast_2d(own)[:, None]
        if self.source == "all":
            return self.pool
        if self.source == "nearest":
            return nearest_backgrounds(X, self.pool, self.k)
        # A generator was drawn from once, in `fit`, so that predictions repeat.
        seed = (
            int(self.random_state) if isinstance(self.random_state, Integral) else self._drawn_seed
        )
        if self.source == "random" or self.pool_labels is None:
            return random_backgrounds(X, self.pool, self.k, seed=seed)
        values, codes = encode_labels(attribute, "attribute", len(X))
        labels = np.fromiter(values, object)[codes]
        return matched_backgrounds(
            X, self.pool, self.k, labels=labels, pool_labels=self.pool_labels, seed=seed
        )

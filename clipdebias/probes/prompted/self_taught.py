"""Zero-shot classification that learns from unlabelled images."""

from __future__ import annotations

import warnings
from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils import Tags

from clipdebias._utils.arrays import unit
from clipdebias.probes.base import LinearHead, Seed, class_scores, estimator
from clipdebias.probes.debiased.probe import DebiasedProbe
from clipdebias.probes.debiased.shortcuts import Attributes
from clipdebias.probes.prompted.zero_shot import ZeroShotClassifier
from clipdebias.probes.prompts import Prompts

_CLEAREST = 0.04  # of an even share of the rows: those that each prompt fits best
_MIXTURE_STEPS = 50


@estimator
class DebiasedZeroShot(LinearHead):
    """Class prompts, corrected on unlabelled images in which every class occurs.

    Some prompts lie nearer to all images than others, so each is measured against the images
    that it fits best. Its answers then teach a `DebiasedProbe`, the two are averaged, and the
    boundaries move to between the clusters of their scores. It takes unit rows, at best
    `Parts.debiased`.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.probes import DebiasedZeroShot, ZeroShotClassifier
    >>> X = np.random.default_rng(0).normal([0, 1, 0], 0.05, (200, 3))
    >>> X[:, 0] += np.repeat([-0.2, 0.2], 100)
    >>> y = np.repeat(["ant", "bee"], 100)
    >>> classes = {"ant": [-1, 1, 0], "bee": [1, 0, 0]}  # the first is near to every row
    >>> ZeroShotClassifier(classes).fit().score(X, y)
    0.5
    >>> DebiasedZeroShot(classes).fit(X).score(X, y)
    1.0
    """

    class_embeddings: Prompts = field(kw_only=False)
    random_state: Seed = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        attribute: Attributes | None = None,
        background: ArrayLike | None = None,
    ) -> Self:
        """Correct the prompts on X. `y` only names the classes: which row has which is not used.

        Parameters
        ----------
        attribute : array, dict or list
            The shortcut, in any form that `DebiasedProbe.fit` takes.
        """
        rows = unit(self._rows(X, fitting=True))
        prompted = ZeroShotClassifier(self.class_embeddings).fit(rows, y)
        self.classes_ = prompted.classes_
        scores = _centred(prompted.decision_function(rows))
        clearest = max(1, round(_CLEAREST * len(rows) / len(self.classes_)))
        offsets = -np.sort(scores, axis=0)[-clearest:].mean(axis=0)
        head = np.column_stack([class_scores(prompted.coef_.T).T, offsets])

        answers = (scores + offsets).argmax(axis=1)
        if np.bincount(answers, minlength=len(self.classes_)).min() < 2:
            raise ValueError("X must have a few images of every class; otherwise use zero_shot")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of small groups, which are guesses
            pupil = DebiasedProbe(1.0, random_state=self.random_state)
            pupil.fit(rows, answers, attribute=attribute, background=background)
        gain = (scores + offsets).std() / (_centred(pupil.decision_function(rows)).std() or 1)
        taught = class_scores(np.column_stack([pupil.coef_, pupil.intercept_]).T).T
        head = head + gain * taught
        head -= head.mean(axis=0)
        mixing, offsets = _mixture_discriminant(rows @ head[:, :-1].T + head[:, -1])
        head = mixing @ head
        head[:, -1] += offsets
        head = np.diff(head, axis=0) if len(head) == 2 else head
        self.coef_, self.intercept_ = head[:, :-1], head[:, -1]
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _mixture_discriminant(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a Gaussian for each class, with one covariance, by EM from the highest scores.

    Returns the weights and offsets that score them as if all were equally common.
    """
    count, size = scores.shape
    shares, scatter = np.eye(size)[scores.argmax(axis=1)], scores.T @ scores / count
    ridge = 1e-3 * np.trace(scatter) / size * np.eye(size)
    for _ in range(_MIXTURE_STEPS):
        sizes = shares.sum(axis=0) + 1e-6
        means = shares.T @ scores / sizes[:, None]
        weights = np.linalg.solve(scatter - means.T * sizes @ means / count + ridge, means.T).T
        offsets = -(weights * means).sum(axis=1) / 2
        shares = softmax(scores @ weights.T + offsets + np.log(sizes), axis=1)
    return weights, offsets


def _centred(decisions: np.ndarray) -> np.ndarray:
    scores = class_scores(decisions)
    return scores - scores.mean(axis=1, keepdims=True)

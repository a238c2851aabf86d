"""Zero-shot classification that learns from unlabelled images."""

import warnings
from dataclasses import field
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from clipdebias._utils.arrays import as_matrix, unit
from clipdebias.probes.base import LinearHead, class_scores, estimator
from clipdebias.probes.debiased.probe import DebiasedProbe
from clipdebias.probes.zero_shot import ZeroShotClassifier

_CLEAREST = 0.04  # of an even share of the rows: those that each prompt fits best
_MIXTURE_STEPS = 50


@estimator
class DebiasedZeroShot(LinearHead):
    """Class prompts, corrected on unlabelled images in which every class occurs.

    Some prompts lie nearer to all images than others, so each is measured against the images
    that it fits best. Its answers then teach a `DebiasedProbe`, the two are averaged, and the
    boundaries move to between the clusters of their scores. It takes unit rows, at best
    `Parts.debiased`.

    Parameters
    ----------
    class_embeddings
        As for `ZeroShotClassifier`.
    """

    class_embeddings: Any = field(kw_only=False)
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, *, attribute: Any = None, background: Any = None) -> Self:
        """`y` is never used. `attribute` and `background` are as for `DebiasedProbe`."""
        rows = unit(as_matrix(X, "X"))
        prompted = ZeroShotClassifier(self.class_embeddings).fit(rows)
        self.classes_, self.n_features_in_ = prompted.classes_, rows.shape[1]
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

"""Zero-shot classification that learns from unlabelled images."""

from __future__ import annotations

import warnings
from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils import Tags

from clipdebias._utils.arrays import as_matrix, unit
from clipdebias._utils.blocks import widened
from clipdebias.probes.base import LinearHead, Seed, class_scores, estimator
from clipdebias.probes.debiased.probe import DebiasedProbe
from clipdebias.probes.debiased.shortcuts import Attributes, attribute_columns
from clipdebias.probes.prompted.boundaries import Contests, supported_offsets
from clipdebias.probes.prompted.zero_shot import ZeroShotClassifier
from clipdebias.probes.prompts import Prompts

_CLEAREST = 0.04  # of an even share of the rows: those that each prompt fits best
_MIXTURE_STEPS = 50
_FEWEST_TO_TEACH = 30  # rows of a class
_PUPIL_SHARE = 0.4  # at most: under half, as it also learns the prompts' mistakes
_HALF_TAUGHT = 100  # rows a class, at which the pupil gets half of that share


@estimator
class DebiasedZeroShot(LinearHead):
    """Class prompts, corrected as far as unlabelled images support it.

    Some prompts lie nearer to all images than others, so a boundary that cuts through one of two
    clusters moves to between them. Given a shortcut, the answers then teach a `DebiasedProbe`,
    which is averaged in. Classes may be rare or absent: without evidence, the prompts stand.

    Parameters
    ----------
    every_class : bool
        Your word that every class occurs in X, in fair numbers. All prompts are then corrected
        without evidence, which mends worse ones, but is harmful if a class is rare or absent.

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
    every_class: bool = False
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
        rows = unit(widened(self._rows(X, fitting=True)))
        prompted = ZeroShotClassifier(self.class_embeddings).fit(rows, y)
        self.classes_ = prompted.classes_
        prompts = class_scores(prompted.coef_.T).T
        correct = self._with_every_class if self.every_class else self._with_any_classes
        head = correct(rows, prompts - prompts.mean(axis=0), attribute, background)
        head = np.diff(head, axis=0) if len(head) == 2 else head
        self.coef_, self.intercept_ = head[:, :-1], head[:, -1]
        return self

    def _with_any_classes(
        self,
        rows: np.ndarray,
        prompts: np.ndarray,
        attribute: Attributes | None,
        background: ArrayLike | None,
    ) -> np.ndarray:
        """A row of weights for each class, with the intercept last."""
        has_shortcut = attribute is not None or background is not None
        head = np.column_stack([prompts, supported_offsets(rows, prompts, has_shortcut)])
        if not has_shortcut:  # a pupil that is not told of the shortcut would learn it
            return head
        scores = _applied(head, rows)
        contests = Contests.of(scores)
        answers = contests.first
        is_common = np.bincount(answers, minlength=len(head)) >= _FEWEST_TO_TEACH
        shown = is_common[answers]
        columns = attribute_columns(attribute, rows, answers)
        attribute = np.array(columns, object).T[shown] if columns else None
        if background is not None:
            background = as_matrix(background, "background")
            if len(background) != len(rows):
                raise ValueError(f"background has {len(background)} rows, but X has {len(rows)}")
            background = background[shown]
        if is_common.sum() < 2:
            return head

        own = head[is_common] - head[is_common].mean(axis=0)
        pupil = self._pupil(own, rows[shown], answers[shown], attribute, background)
        each = shown.sum() / is_common.sum()
        head[is_common] += _PUPIL_SHARE * each / (each + _HALF_TAUGHT) * (pupil - own)
        # The pupil takes its classes to be equally common, so it may turn boundaries but not
        # move them.
        head[:, -1] += contests.offsets(contests.leads(scores - _applied(head, rows)))
        return head

    def _with_every_class(
        self,
        rows: np.ndarray,
        prompts: np.ndarray,
        attribute: Attributes | None,
        background: ArrayLike | None,
    ) -> np.ndarray:
        """Likewise, with each prompt measured against the rows that it fits best."""
        clearest = max(1, round(_CLEAREST * len(rows) / len(prompts)))
        offsets = -np.sort(rows @ prompts.T, axis=0)[-clearest:].mean(axis=0)
        head = np.column_stack([prompts, offsets])
        answers = _applied(head, rows).argmax(axis=1)
        if np.bincount(answers, minlength=len(head)).min() < 2:
            raise ValueError("every_class=True needs a few images of every class in X")
        head = head + self._pupil(head, rows, answers, attribute, background)
        head -= head.mean(axis=0)
        mixing, offsets = _mixture_discriminant(_applied(head, rows))
        head = mixing @ head
        head[:, -1] += offsets
        return head

    def _pupil(
        self,
        teacher: np.ndarray,
        rows: np.ndarray,
        answers: np.ndarray,
        attribute: Attributes | None,
        background: ArrayLike | None,
    ) -> np.ndarray:
        """The weights of a `DebiasedProbe` of the teacher's answers, on the teacher's scale."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of small groups, which are guesses
            pupil = DebiasedProbe(1.0, random_state=self.random_state)
            pupil.fit(rows, answers, attribute=attribute, background=background)
        head = class_scores(np.column_stack([pupil.coef_, pupil.intercept_]).T).T
        head = head - head.mean(axis=0)
        return head * _applied(teacher, rows).std() / (_applied(head, rows).std() or 1)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        return super()._scores(unit(rows))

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


def _applied(head: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows @ head[:, :-1].T.astype(rows.dtype) + head[:, -1]

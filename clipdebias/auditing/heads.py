"""Fitting the audit's classifier, and the simpler ones that it is compared with."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import has_fit_parameter

from clipdebias import probes
from clipdebias._utils.classes import Classes
from clipdebias._utils.labels import capped_sample, trust
from clipdebias.auditing.blend import PROMPTS, SUBJECT, WHOLE, Blend, fit_blend
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.folds import (
    NEVER_SEEN,
    Fitted,
    Logistic,
    cross_fit,
    discriminant,
)
from clipdebias.discovery.merging import indicators
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.probes.base import class_scores
from clipdebias.probes.debiased.lean import MOST_INDICATORS
from clipdebias.probes.debiased.shortcuts import completed

BLEND, PLAIN = "blend", "plain"
# Those of the package's heads that are linear, and need no more than labels and groups.
PROBES = ("DebiasedProbe", "DFR", "LEACE", "GroupDRO", "JTT", "AFR")
METHODS = (BLEND, PLAIN, WHOLE, SUBJECT, PROMPTS, *PROBES)
_ALIASES = {"linearprobe": PLAIN, "zeroshotclassifier": PROMPTS, "zero-shot": PROMPTS}
_TUNING_ROWS, _TUNING_SCORES = 30_000, 3_000_000  # at most, of rows and of rows by classes


@dataclass(frozen=True, eq=False)
class Head:
    name: str
    linear: np.ndarray  # (classes, d + 1), or 2d + 1 if it reads the subject too
    answers: np.ndarray  # for each row, by a fit that never saw it
    weights: dict[str, float] = field(default_factory=dict)  # of its parts
    whole_only: np.ndarray | None = None  # its stand-in where only the whole image is at hand
    certainty: np.ndarray | None = None  # the probability that it gives each of `answers`


def method_named(name: str) -> str:
    """The name as `METHODS` spells it."""
    known = {method.casefold(): method for method in METHODS} | _ALIASES
    if name.strip().casefold() not in known:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {name!r}")
    return known[name.strip().casefold()]


def groups_of(
    clues: Clues, shortcuts: Sequence[Shortcut], learnt: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """The two strongest shortcuts' values, and a code for their crossing with the class."""
    values = [_completed(shortcut.values, clues, learnt) for shortcut in shortcuts[:2]]
    keys = np.column_stack([clues.classes, *values])
    return values, np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def fit_heads(
    clues: Clues,
    logistic: Logistic,
    plain: Fitted,
    shortcuts: Sequence[Shortcut],
    method: str,
    seed: int,
) -> dict[str, Head]:
    """The plain probe, each part of the blend, the blend, and `method` if it is another."""
    X, classes, folds = clues.whole, clues.classes, logistic.folds
    learnt = folds != NEVER_SEEN
    values, groups = groups_of(clues, shortcuts, learnt)
    sizes = np.bincount(groups[learnt], minlength=groups.max() + 1).clip(1)

    parts = {WHOLE: logistic.weighted((trust(sizes) / sizes)[groups])}
    if clues.parts is not None:
        subject = clues.parts.foreground
        parts[SUBJECT] = cross_fit(discriminant(subject, classes, *values), subject, folds)
    if clues.class_words is not None:
        prompts = np.pad(clues.class_words, ((0, 0), (0, 1)))
        parts[PROMPTS] = Fitted(prompts, X @ clues.class_words.T)
    if method in (SUBJECT, PROMPTS) and method not in parts:
        need = {SUBJECT: "images, and a model that can find their subject"}
        raise ValueError(
            f"the method {method!r} needs {need.get(method, 'a model, and words as labels')}"
        )

    columns = [indicators(f, learnt)[:, 1:] for shortcut in shortcuts for f in shortcut.factors]
    known = np.hstack([np.empty((len(X), 0), np.float32), *columns])[:, :MOST_INDICATORS]
    blender = _Blender(
        parts, _sensors(X, classes, known, folds), known, classes, groups, folds, seed
    )
    heads = {PLAIN: Head(PLAIN, plain.head, plain.scores.argmax(axis=1))}
    heads |= {name: blender.head(name, [name]) for name in parts}
    heads[BLEND] = blender.head(BLEND, list(parts))
    if method in PROBES:
        heads[method] = _probe(method, X, classes, values, folds, seed)
    return heads


@dataclass(frozen=True, eq=False)
class _Blender:
    parts: dict[str, Fitted]
    sensors: Fitted
    known: np.ndarray
    classes: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    seed: int

    def head(self, name: str, members: list[str]) -> Head:
        """Its weights too are fitted without the rows that it answers for."""
        learnt = self.folds != NEVER_SEEN
        final = self._blend(members, learnt)
        answers, certainty = np.empty(len(learnt), int), np.empty(len(learnt))
        for fold in np.unique(self.folds):
            its = self.folds == fold
            blend = self._blend(members, learnt & ~its) if fold >= 0 else final
            scores = blend.scores(self._scores(members, its), self.sensors.scores[its])
            answers[its], certainty[its] = scores.argmax(axis=1), softmax(scores, 1).max(axis=1)
        whole_only = None
        if SUBJECT in final.weights:
            others = [member for member in members if member != SUBJECT] or [WHOLE]
            whole_only = self._linear(self._blend(others, learnt))
        return Head(name, self._linear(final), answers, final.weights, whole_only, certainty)

    def _scores(self, members: list[str], rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: self.parts[name].scores[rows] for name in members}

    def _blend(self, members: list[str], seen: np.ndarray) -> Blend:
        rows, most = np.flatnonzero(seen), _TUNING_SCORES // (self.classes.max() + 1)
        rng = np.random.RandomState(self.seed)
        rows = rows[capped_sample(self.groups[rows], min(most, _TUNING_ROWS), rng)]
        given = self.sensors.scores, self.known, self.classes, self.groups
        return fit_blend(self._scores(members, rows), *(array[rows] for array in given))

    def _linear(self, blend: Blend) -> np.ndarray:
        scaled = {name: gain * self.parts[name].head for name, gain in blend.gains.items()}
        on_subject = scaled.pop(SUBJECT, None)
        head = sum(scaled.values()) - blend.lean.T.astype(float) @ self.sensors.head
        head[:, -1] += blend.offsets
        if on_subject is None:
            return head
        return np.column_stack([head[:, :-1], on_subject[:, :-1], head[:, -1] + on_subject[:, -1]])


def _sensors(X: np.ndarray, classes: np.ndarray, known: np.ndarray, folds: np.ndarray) -> Fitted:
    """A ridge regression for each indicator, within classes so that it cannot read the class."""

    def fit(rows: np.ndarray) -> np.ndarray:
        if not known.shape[1]:
            return np.empty((0, X.shape[1] + 1))
        rows = rows[capped_sample(classes[rows], 50_000, np.random.RandomState(0))]
        members = Classes(classes[rows])
        within = members.centred(X[rows])
        scatter = (within.T @ within).astype(float)
        scatter += (np.trace(scatter) / len(scatter) + 1e-9) * np.eye(len(scatter))
        weights = np.linalg.solve(scatter, within.T @ members.centred(known[rows])).T
        return np.column_stack([weights, -weights @ X[rows].mean(axis=0)])

    return cross_fit(fit, X, folds)


def _completed(values: np.ndarray, clues: Clues, learnt: np.ndarray) -> np.ndarray:
    """An empty cell is inferred from the training rows that have one."""
    if (values >= 0).all():
        return values
    rows, filled = learnt | (values < 0), values.copy()
    cells = np.where(values < 0, np.nan, values)[rows]
    filled[rows] = completed(cells, clues.whole[rows], clues.classes[rows])
    return filled


def _probe(
    name: str,
    X: np.ndarray,
    classes: np.ndarray,
    values: list[np.ndarray],
    folds: np.ndarray,
    seed: int,
) -> Head:
    attribute = np.column_stack(values or [np.zeros(len(X), int)])

    def fit(rows: np.ndarray) -> np.ndarray:
        head = getattr(probes, name)(random_state=seed)
        given = {"attribute": attribute[rows]} if has_fit_parameter(head, "attribute") else {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of small groups, which the report lists
            head.fit(X[rows], classes[rows], **given)
        # A linear head is known by its scores at the origin and one step along each axis.
        scores = class_scores(head.decision_function(np.eye(X.shape[1] + 1, X.shape[1])))
        return np.column_stack([(scores[:-1] - scores[-1]).T, scores[-1]])

    fitted = cross_fit(fit, X, folds)
    return Head(name, fitted.head, fitted.scores.argmax(axis=1))

"""Each image's value of the suspected shortcut, and whether a classifier leans on it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from clipdebias._utils.labels import balancing_weights, capped_sample, stratified_folds, trust
from clipdebias.auditing.findings import Evidence, Verdict
from clipdebias.metrics.intervals import weighted_shares
from clipdebias.probes.debiased.shortcuts import background_classes, completed, firm_probe

_FOLDS = 5
_FEWEST = 10  # held-out images, in all for a class or against the shortcut, that can tell anything
_WEAK_CLUE = 0.25  # of the way from chance to perfect
_SMALL_GAP = 0.15


@dataclass(frozen=True, eq=False)
class Shortcut:
    """An entry for each image."""

    source: Literal["attribute", "prompts", "background"]
    values: np.ndarray
    suggests: np.ndarray  # the class, as a code, that the shortcut alone points to
    estimated: bool  # whether any value was inferred

    @property
    def name(self) -> str:
        return "prompted concept" if self.source == "prompts" else self.source


def from_labels(
    labels: np.ndarray, X: np.ndarray, classes: np.ndarray, train: np.ndarray, seed: int
) -> Shortcut:
    """Where a label is "", it is inferred from the training rows that have one."""
    gaps, values = labels == "", labels.copy()
    if gaps.any():
        rows = train | gaps
        known = labels.astype(object)
        known[gaps] = None
        values[rows] = completed(known[rows], X[rows], classes[rows])
    return Shortcut("attribute", values, _suggested(values, classes, train, seed), bool(gaps.any()))


def from_prompts(
    prompts: dict[str, np.ndarray], X: np.ndarray, classes: np.ndarray, train: np.ndarray, seed: int
) -> Shortcut:
    """The nearest prompt; or, with only one, whether an image is nearer to it than most."""
    names, cosines = np.array(list(prompts)), X @ np.array(list(prompts.values())).T
    if len(names) == 1:
        is_near = cosines[:, 0] > np.median(cosines[train, 0])
        values = np.where(is_near, names[0], f"not {names[0]}")
    else:
        values = names[cosines.argmax(axis=1)]
    return Shortcut("prompts", values, _suggested(values, classes, train, seed), True)


def from_backgrounds(
    backgrounds: np.ndarray, names: np.ndarray, classes: np.ndarray, train: np.ndarray, seed: int
) -> Shortcut:
    """The class whose training backgrounds each background is most like."""
    rng, seen = np.random.RandomState(seed), np.flatnonzero(train)
    sample = seen[capped_sample(classes[seen], 50_000, rng)]
    head = firm_probe(backgrounds[sample], "classes").fit(backgrounds[sample], classes[sample])
    suggests = head.predict(backgrounds)
    suggests[seen] = background_classes(backgrounds[seen], classes[seen], _FOLDS, rng)
    values = np.array([f"{name}-like background" for name in names])[suggests]
    return Shortcut("background", values, suggests, True)


def weigh_evidence(
    shortcut: Shortcut,
    classes: np.ndarray,
    train: np.ndarray,
    held: np.ndarray,
    is_right: np.ndarray,
) -> Evidence:
    """A shortcut must predict the label, and the plain head must do worse where it misleads."""
    count, agrees = classes.max() + 1, shortcut.suggests == classes
    sizes, hits = np.bincount(classes[train]), np.bincount(classes[train], agrees[train])
    strength = weighted_shares(hits, sizes, np.full(count, 1 / count))

    cells = (2 * classes + agrees)[held]
    seen = np.bincount(cells, minlength=2 * count).reshape(count, 2)
    right = np.bincount(cells, is_right[held], 2 * count).reshape(count, 2)
    gap = None
    if (compared := seen.min(axis=1) > 0).any():
        weights = trust(seen.min(axis=1)[compared])
        signed = np.outer(weights / weights.sum(), [-1, 1])
        gap = weighted_shares(right[compared].ravel(), seen[compared].ravel(), signed.ravel())
    chance, against = 1 / count, int(seen[:, 0].sum())

    verdict: Verdict = "too few"
    if np.median(seen.sum(axis=1)) >= _FEWEST:
        if strength[1] <= chance:
            verdict = "no shortcut" if strength[2] < chance + _WEAK_CLUE * (1 - chance) else verdict
        elif gap and against >= _FEWEST // 2 and gap[1] > 0:
            verdict = "shortcut"
        elif gap and against >= _FEWEST and gap[2] < _SMALL_GAP:
            verdict = "no shortcut"
    return Evidence(verdict, float(chance), strength, gap, against)


def _suggested(values: np.ndarray, classes: np.ndarray, train: np.ndarray, seed: int) -> np.ndarray:
    """The class in which each row's value is most usual, judged without the row's own fold."""
    codes, folds = pd.factorize(values)[0], np.full(len(values), _FOLDS)
    folds[train] = stratified_folds(classes[train], _FOLDS, np.random.RandomState(seed)) % _FOLDS
    votes = np.zeros((_FOLDS + 1, codes.max() + 1, classes.max() + 1))
    places = folds[train], codes[train], classes[train]
    np.add.at(votes, places, balancing_weights(classes[train]))
    return (votes.sum(axis=0) - votes).argmax(axis=2)[folds, codes]

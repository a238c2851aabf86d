"""Combining heads by their out-of-fold scores, with the shortcuts' pull taken out."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit

from clipdebias._utils.classes import Classes
from clipdebias._utils.labels import trust
from clipdebias.discovery.evidence import margins_of
from clipdebias.probes.debiased.lean import lean_solver
from clipdebias.probes.debiased.margins import balancing_offsets, calibrating_gain

WHOLE, SUBJECT, PROMPTS = "whole", "subject", "prompts"
_STEPS = 5  # of the grid of weights
_PULL = 0.9  # of the lean that the folds show: a head that saw every row leans a little less
_TOLERANCE = 0.003  # of error, beyond chance, within which two blends are much alike
# Prompts learn nothing from the data, and so no shortcut that nothing in it goes against. Among
# blends that do about as well, those that give them more weight are preferred this strongly.
_TASTE_FOR_PROMPTS = 6.0
_LEAST_WEIGHT = 0.08  # below which a head is not worth keeping
_MOST_BALANCED = 100  # classes, beyond which each has too few rows to tune an offset


@dataclass(frozen=True, eq=False)
class Blend:
    """Class scores are the sum of gains[name] * scores[name], less sensed @ lean, plus offsets."""

    weights: dict[str, float]  # which sum to 1
    gains: dict[str, float]
    lean: np.ndarray  # (indicators, classes)
    offsets: np.ndarray

    def scores(self, heads: Mapping[str, np.ndarray], sensed: np.ndarray) -> np.ndarray:
        total = sum(gain * heads[name] for name, gain in self.gains.items())
        return total - sensed @ self.lean + self.offsets


def fit_blend(
    heads: Mapping[str, np.ndarray],
    sensed: np.ndarray,
    known: np.ndarray,
    classes: np.ndarray,
    groups: np.ndarray,
) -> Blend:
    """`known` holds the shortcuts' indicators, and `sensed` a linear guess at each, out of fold."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    shares = (trust(sizes) / sizes)[groups].astype(np.float32)
    shares /= shares.sum()
    solve = lean_solver(sensed, known, classes)
    leans = {name: solve @ scores for name, scores in heads.items()}
    spreads = {name: _spread(heads[name] - _PULL * sensed @ leans[name], shares) for name in heads}

    def blend(weights: np.ndarray, pull: float) -> Blend:
        kept = {name: float(w) for name, w in zip(heads, weights, strict=True) if w}
        gains = {name: weight / spreads[name] for name, weight in kept.items()}
        lean = pull * np.sum([gain * leans[name] for name, gain in gains.items()], axis=0)
        uncentred = Blend(kept, gains, lean, np.zeros(1, np.float32)).scores(heads, sensed)
        return Blend(kept, gains, lean, -shares @ uncentred)

    steps = [w for w in product(range(_STEPS + 1), repeat=len(heads)) if sum(w) == _STEPS]
    grid = np.array(steps) / _STEPS

    def errors_with(pull: float) -> np.ndarray:
        return np.array(
            [_error(blend(w, pull).scores(heads, sensed), classes, groups) for w in grid]
        )

    pull, errors = _PULL, errors_with(_PULL)
    importance, least = trust(sizes) / trust(sizes).sum(), errors.min()
    chance = np.sqrt((importance**2 / sizes).sum() * max(least, 0.01) * (1 - least))
    # The correction costs more than it gives where the guess is poor.
    if sensed.shape[1] and (without := errors_with(0)).min() < least - chance:
        pull, errors = 0, without
    # Every blend has a vote, which fades with its error. Picking the best would follow the noise.
    taste = _TASTE_FOR_PROMPTS * grid @ (np.array(list(heads)) == PROMPTS)
    votes = np.exp(taste - (errors - errors.min()) / (_TOLERANCE + chance / 4))
    mean = votes @ grid / votes.sum()
    mean[mean < _LEAST_WEIGHT] = 0
    chosen = blend(mean / mean.sum(), pull)

    scores, offsets = chosen.scores(heads, sensed), np.zeros(1)
    if scores.shape[1] <= _MOST_BALANCED:
        offsets = balancing_offsets(scores, classes, groups)[0]
    gain = calibrating_gain(scores + offsets, classes, groups)
    gains = {name: gain * own for name, own in chosen.gains.items()}
    return Blend(chosen.weights, gains, gain * chosen.lean, gain * (chosen.offsets + offsets))


def _spread(scores: np.ndarray, shares: np.ndarray) -> float:
    centred = scores - shares @ scores
    return float(np.sqrt(shares @ centred.var(axis=1))) or 1.0


def _error(scores: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> float:
    """The groups' soft error rates, with more weight on the worst and little on the tiny."""
    margins, members = margins_of(scores, classes), Classes(groups)
    width = members.centred(margins).std() / 6 + 1e-9
    errors = members.means(expit(-margins / width))
    return float(np.sqrt(np.average(errors**2, weights=trust(members.sizes))))

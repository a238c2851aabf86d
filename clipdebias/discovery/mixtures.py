"""Hidden two-valued attributes: x = class mean + v·a + noise, with a share of a for each class.

v is learnt from the variation within classes, which is what tells an attribute from the class.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from clipdebias._utils.classes import Classes
from clipdebias._utils.spectrum import spectrum

_DRIFT = 0.3  # how far a class may lie from the others along v, as a share of v
_RIDGE = 0.3  # in units of the mean variance of the axes


def whitening(X: np.ndarray, classes: Classes, most: int) -> np.ndarray:
    """The main axes of variation within classes, scaled so that a regression is a product."""
    within = classes.centred(X)
    variances, axes = spectrum(within.T @ within)
    variances, axes = variances[::-1][:most].clip(0), axes[:, ::-1][:, :most]
    return axes / np.sqrt(variances + _RIDGE * variances.mean() + 1e-12)


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The last axis of each array runs over the seeds."""

    has: np.ndarray  # each row's probability of having the attribute
    separation: np.ndarray  # d': the gap between the two sides, in standard deviations
    weights: np.ndarray  # the log odds are rows @ weights + offsets[class]
    offsets: np.ndarray


def fit_mixtures(rows: np.ndarray, classes: Classes, seeds: np.ndarray, steps: int) -> Mixtures:
    """EM on whitened rows, from each column of `seeds`, which guesses who has the attribute."""
    within, has = classes.centred(rows), seeds.astype(np.float32)
    leverage = np.einsum("nd,nd->n", within, within)[:, None].clip(0, 0.95)
    sizes = classes.sizes[:, None].astype(np.float32)
    for _ in range(steps):
        counts, target = classes.sums(has), classes.centred(has)
        weights = within.T @ target
        scores = rows @ weights
        # Each row is scored as if it had been left out, so a split that is only noise dissolves.
        scores -= leverage / (1 - leverage) * (target - classes.centred(scores))
        spread = (counts * (1 - counts / sizes.clip(1))).sum(axis=0) + 1e-6
        gap = (np.einsum("ns,ns->s", target, scores) / spread).clip(1e-6)
        offsets = classes.means(scores - gap * has)
        centre = offsets.mean(axis=0)
        offsets = centre + (offsets - centre).clip(-_DRIFT * gap, _DRIFT * gap)
        scores -= offsets[classes.codes]
        variance = (scores * scores - has * gap * (2 * scores - gap)).mean(axis=0).clip(1e-12)
        slope, prior = gap / variance, logit((counts + 0.5) / (sizes + 1))
        has = expit((slope * (scores - gap / 2) + prior[classes.codes]).clip(-30, 30))
    offsets = prior - slope * (offsets + gap / 2)
    return Mixtures(has, gap / np.sqrt(variance), slope * weights, offsets)

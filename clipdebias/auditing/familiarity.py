"""Learning what the images that a classifier is fitted on look like."""

from dataclasses import replace

import numpy as np

from clipdebias._utils.classes import Classes
from clipdebias._utils.labels import capped_sample, trust
from clipdebias._utils.spectrum import spectrum
from clipdebias.auditing.classifier import Familiarity
from clipdebias.discovery.folds import NEVER_SEEN

_AXES, _ROWS = 128, 20_000
_RIDGE = 5.0  # in units of the mean variance
_FLAGGED = 0.015  # of ordinary images, out of fold; later ones always differ a little more


def fit_familiarity(
    X: np.ndarray, classes: np.ndarray, groups: np.ndarray, folds: np.ndarray
) -> Familiarity:
    """Every group counts alike, so that images which go against a shortcut are ordinary."""
    rows = np.flatnonzero(folds != NEVER_SEEN)
    rows = rows[capped_sample(groups[rows], _ROWS, np.random.RandomState(0))]
    sizes = np.bincount(groups[rows]).clip(1)
    X, classes, folds, weights = (
        X[rows],
        classes[rows],
        folds[rows],
        (trust(sizes) / sizes)[groups[rows]],
    )

    def fit(seen: np.ndarray) -> Familiarity:
        members, shares = Classes(classes[seen]), weights[seen, None].astype(np.float32)
        centres = members.sums(shares * X[seen]) / members.sums(shares).clip(1e-9)
        within = (X[seen] - centres[classes[seen]]) * np.sqrt(shares)
        variances, axes = spectrum(within.T @ within)
        kept, ridge = variances[-_AXES:].clip(0), _RIDGE * variances.mean() + 1e-12
        axes = axes[:, -_AXES:] * np.sqrt(kept / (kept + ridge))
        return Familiarity(centres[members.sizes > 0], axes.astype(np.float32), np.zeros(()))

    final = fit(folds != NEVER_SEEN)
    distances = final.distances(X)
    for fold in np.unique(folds[folds >= 0]):
        distances[folds == fold] = fit(folds != fold).distances(X[folds == fold])
    limit = np.quantile(distances, 1 - _FLAGGED, weights=weights, method="inverted_cdf")
    return replace(final, limit=np.asarray(limit))

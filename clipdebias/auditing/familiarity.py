"""Whether an image is unlike those that a classifier was fitted on."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from clipdebias._utils.blocks import map_blocks, widened
from clipdebias._utils.labels import capped_sample, trust
from clipdebias.discovery.folds import NEVER_SEEN
from clipdebias.discovery.mixtures import Classes

_AXES, _ROWS = 128, 20_000
_RIDGE = 5.0  # in units of the mean variance
_FLAGGED = 0.015  # of ordinary images, out of fold; later ones always differ a little more


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A Mahalanobis distance to the nearest class, in which the usual variation counts little."""

    centres: np.ndarray  # (classes, d)
    axes: np.ndarray  # (d, r); the squared distance is |v|² - |v @ axes|²
    limit: np.ndarray  # () the squared distance past which an image is unfamiliar

    def distances(self, X: np.ndarray) -> np.ndarray:
        origin = self.centres.mean(axis=0)
        centres = self.centres - origin
        weights = centres - centres @ self.axes @ self.axes.T
        offsets = np.einsum("kd,kd->k", centres, weights)

        def measure(block: slice) -> np.ndarray:
            rows = widened(X[block]) - origin
            own = (rows**2).sum(axis=1) - ((rows @ self.axes) ** 2).sum(axis=1)
            return own + (offsets - 2 * rows @ weights.T).min(axis=1)

        return np.concatenate([np.empty(0), *map_blocks(measure, len(X), X.shape[1])])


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
        variances, axes = scipy.linalg.eigh(within.T @ within, driver="evd")
        kept, ridge = variances[-_AXES:].clip(0), _RIDGE * variances.mean() + 1e-12
        axes = axes[:, -_AXES:] * np.sqrt(kept / (kept + ridge))
        return Familiarity(centres[members.sizes > 0], axes.astype(np.float32), np.zeros(()))

    final = fit(folds != NEVER_SEEN)
    distances = final.distances(X)
    for fold in np.unique(folds[folds >= 0]):
        distances[folds == fold] = fit(folds != fold).distances(X[folds == fold])
    limit = np.quantile(distances, 1 - _FLAGGED, weights=weights, method="inverted_cdf")
    return replace(final, limit=np.asarray(limit))

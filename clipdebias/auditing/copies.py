"""Finding copies and near-copies among images."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from clipdebias._utils.arrays import total_variance, unit
from clipdebias._utils.neighbours import nearest

_NEIGHBOURS = 6
# Squared distances between embeddings, as shares of that between two unrelated rows. A copy that
# was only compressed is within the first. A resized one may be as far as a different photo is, so
# up to the second, the pixels decide.
_SURE, _POSSIBLE = 0.12, 0.36
_SAME_PIXELS = 0.98  # the correlation of two thumbnails


def duplicate_clusters(X: np.ndarray, thumbnails: np.ndarray | None = None) -> np.ndarray:
    """A number for each row, which it shares with its near-copies and theirs."""
    rows = unit(X)
    cosines, found = nearest(rows, rows, min(_NEIGHBOURS, len(rows)), exact=False)
    distances = (1 - cosines.clip(-1, 1)) / total_variance(rows)
    is_other = (found >= 0) & (found != np.arange(len(rows))[:, None])
    sources, ranks = np.nonzero(is_other & (distances <= _POSSIBLE))
    pairs, distances = np.stack([sources, found[sources, ranks]]), distances[sources, ranks]
    if thumbnails is not None:
        doubtful = np.flatnonzero(distances > _SURE)
        distances[doubtful[_look_alike(thumbnails, pairs[:, doubtful])]] = _SURE

    for limit in _SURE / np.array([0.999, 2, 4, 12, 1000]):
        linked = pairs[:, distances <= limit]
        links = coo_array((np.ones(linked.shape[1]), tuple(linked)), (len(rows), len(rows)))
        clusters = connected_components(links, directed=False)[1]
        # In a set of look-alikes, such as digits, a loose limit chains different pictures together.
        if np.bincount(clusters).max() <= max(2 * _NEIGHBOURS, len(rows) / 20):
            break
    return clusters


def _look_alike(thumbnails: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    rows, places = np.unique(pairs, return_inverse=True)
    pixels = thumbnails[rows].astype(np.float32)
    pixels -= pixels.mean(axis=(1, 2), keepdims=True)
    shapes = unit(pixels.reshape(len(rows), thumbnails[0].size))
    first, second = places.reshape(pairs.shape)
    return (
        np.array([shapes[a] @ shapes[b] for a, b in zip(first, second, strict=True)]) > _SAME_PIXELS
    )

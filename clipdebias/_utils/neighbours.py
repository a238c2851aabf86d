"""Nearest neighbours by inner product, through faiss."""

import sys

import numpy as np

from clipdebias._utils.blocks import row_blocks

_EXACT_UP_TO = 10**9  # pairs of rows
_PROBED_LISTS = 4


def nearest(
    queries: np.ndarray, rows: np.ndarray, k: int, *, exact: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the k highest inner products with `rows`, best first, and their indices.

    Unless `exact`, a large search looks only at the clusters nearest to each query, and pads
    its indices with -1 where they hold fewer than k rows.
    """
    queries, rows = (np.ascontiguousarray(part, np.float32) for part in (queries, rows))
    if sys.platform == "darwin":  # where faiss's and torch's OpenMP runtimes crash together
        return _with_numpy(queries, rows, k)
    import faiss

    if exact or len(queries) * len(rows) <= _EXACT_UP_TO:
        return faiss.knn(queries, rows, int(k), faiss.METRIC_INNER_PRODUCT)
    lists = int(2 * len(rows) ** 0.5)
    centres = faiss.IndexFlatIP(rows.shape[1])
    index = faiss.IndexIVFFlat(centres, rows.shape[1], lists, faiss.METRIC_INNER_PRODUCT)
    index.nprobe, index.cp.max_points_per_centroid = _PROBED_LISTS, 40
    index.train(rows)
    index.add(rows)
    return index.search(queries, int(k))


def _with_numpy(queries: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    products, indices = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
    for block in row_blocks(len(queries), len(rows) // 64):
        scores = queries[block] @ rows.T
        best = np.argpartition(-scores, k - 1, axis=1)[:, :k]
        order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
        indices[block] = np.take_along_axis(best, order, axis=1)
        products[block] = np.take_along_axis(scores, indices[block], axis=1)
    return products, indices

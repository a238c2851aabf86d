"""Choosing, for each image, the pool vectors to project out of it.

A pool is any (m, d) embeddings: background photos, or prompts that name backgrounds. A random
draw is decided by the seed and the row's own values, so it is fresh for each image and the same
whichever rows come with it.
"""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.blocks import row_blocks
from clipdebias._utils.neighbours import nearest
from clipdebias.projection.subspace import PoolRows


def random_backgrounds(X: ArrayLike, pool: ArrayLike, k: int = 3, *, seed: int = 0) -> PoolRows:
    """For each row of X, k different pool vectors drawn at random.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings.
    pool : (m, d) array or tensor
        Embeddings of background photos, or of prompts that name backgrounds.
    k : int
        How many to choose for each row.
    seed : int
        With the row's own values, it decides the draw. Other rows play no part.

    Returns
    -------
    PoolRows
        The (n, k, d) directions, for `project_out`.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.projection import project_out, random_backgrounds
    >>> X, pool = np.ones((1, 5)), np.eye(5)
    >>> clean = project_out(X, random_backgrounds(X, pool, k=2))
    >>> np.sort(clean)
    array([[0., 0., 1., 1., 1.]])
    """
    rows, pool = _checked(X, pool, k)
    return PoolRows(pool, _draw(_row_seeds(rows, seed), len(pool), k))


def matched_backgrounds(
    X: ArrayLike,
    pool: ArrayLike,
    k: int = 3,
    *,
    labels: Iterable[Hashable],
    pool_labels: Iterable[Hashable],
    seed: int = 0,
) -> PoolRows:
    """For each row of X, k different pool vectors drawn from those that share its label.

    With each test image's true background as its label, this is an oracle.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings.
    pool : (m, d) array or tensor
        Embeddings of background photos, or of prompts that name backgrounds.
    k : int
        How many to choose for each row.
    labels : (n,) labels
        Each row's kind of background.
    pool_labels : (m,) labels
        Each pool vector's kind. Every kind in `labels` needs k of them.
    seed : int
        With the row's own values, it decides the draw. Other rows play no part.

    Returns
    -------
    PoolRows
        The (n, k, d) directions, for `project_out`.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.projection import matched_backgrounds
    >>> X, pool = np.ones((2, 3)), np.eye(3)[:2]
    >>> kinds = ["land", "water"]
    >>> matched_backgrounds(X, pool, 1, labels=["water", "land"], pool_labels=kinds).indices
    array([[1],
           [0]])
    """
    rows, pool = _checked(X, pool, k)
    seeds = _row_seeds(rows, seed)
    offered = _rows_by_label(pool_labels, "pool_labels", len(pool))
    indices = np.empty((len(rows), k), np.intp)
    for label, members in _rows_by_label(labels, "labels", len(rows)).items():
        candidates = np.array(offered.get(label, []), np.intp)
        if len(candidates) < k:
            raise ValueError(
                f"row {members[0]} needs k={k} pool vectors labelled {label!r}, but the pool has "
                f"{len(candidates)}; its labels are {list(offered)[:10]}"
            )
        indices[members] = candidates[_draw(seeds[members], len(candidates), k)]
    return PoolRows(pool, indices)


def nearest_backgrounds(X: ArrayLike, pool: ArrayLike, k: int = 3) -> PoolRows:
    """For each row of X, the k pool vectors with the highest cosine to it, nearest first.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings.
    pool : (m, d) array or tensor
        Embeddings of background photos, or of prompts that name backgrounds.
    k : int
        How many to choose for each row.

    Returns
    -------
    PoolRows
        The (n, k, d) directions, for `project_out`.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.projection import nearest_backgrounds
    >>> nearest_backgrounds([[0.5, 0.1, 0.9]], np.eye(3), k=2).indices
    array([[2, 0]])
    """
    rows, pool = _checked(X, pool, k)
    require_finite(rows, "X")
    candidates, indices = unit(pool), np.empty((len(rows), k), np.intp)
    for block in row_blocks(len(rows), rows.shape[1] // 16):
        indices[block] = nearest(rows[block], candidates, k)[1]
    return PoolRows(pool, indices)


def _checked(X: ArrayLike, pool: ArrayLike, k: int) -> tuple[np.ndarray, np.ndarray]:
    rows, pool = as_matrix(X, "X"), as_matrix(pool, "pool")
    require_same_width(X=rows.shape, pool=pool.shape)
    require_finite(pool, "pool")
    if not isinstance(k, Integral) or not 1 <= k <= len(pool):
        raise ValueError(f"k must be a whole number from 1 to the pool's {len(pool)}, not {k!r}")
    return rows, pool


def _rows_by_label(labels: Iterable[Hashable], name: str, count: int) -> dict[Hashable, list[int]]:
    values = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} labels for {count} rows")
    members = defaultdict(list)
    for row, label in enumerate(values):
        members[label].append(row)
    return members


def _row_seeds(rows: np.ndarray, seed: int) -> np.ndarray:
    contents = [zlib.crc32(row.astype("<f4").tobytes()) for row in rows]
    return np.array(contents, np.uint64) ^ np.random.SeedSequence(seed).generate_state(1, np.uint64)


def _draw(seeds: np.ndarray, size: int, k: int) -> np.ndarray:
    """For each seed, k distinct numbers below `size`, by Floyd's sampling algorithm."""
    chosen = np.empty((len(seeds), k), np.intp)
    for step, top in enumerate(range(size - k, size)):
        # SplitMix64 on all rows at once; a NumPy generator for each row would be 100 times slower.
        seeds = seeds + np.uint64(0x9E3779B97F4A7C15)
        bits = (seeds ^ (seeds >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
        pick = ((bits ^ (bits >> 31)) % (top + 1)).astype(np.intp)
        is_taken = (chosen[:, :step] == pick[:, None]).any(axis=1)
        chosen[:, step] = np.where(is_taken, top, pick)
    return chosen

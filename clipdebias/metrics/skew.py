"""How unevenly a ranking shows an attribute's values (Geyik et al., 2019)."""

from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from clipdebias._utils.arrays import as_matrix
from clipdebias._utils.labels import encode_labels

Shares = Mapping[Hashable, float] | None


def max_skew(ranking: ArrayLike, attribute: ArrayLike, desired: Shares = None) -> float:
    """The log of how far the most over-shown value exceeds its share of a ranking.

    Parameters
    ----------
    ranking : (k,) or (queries, k) array of int
        The rows that were found, best first.
    attribute : (n,) labels
        The value of every row that was searched.
    desired : mapping, optional
        Each value's fair share. By default, its share of the rows that were searched.

    Returns
    -------
    float
        The mean over the queries. 0 is best.

    Examples
    --------
    >>> from clipdebias.metrics import max_skew
    >>> gender = ["man", "man", "woman", "woman"]
    >>> round(max_skew([0, 1], gender), 2), max_skew([0, 2], gender)
    (0.69, 0.0)
    """
    shown, wanted = _running_shares(ranking, attribute, desired)
    return float(np.log((shown[:, -1] / wanted).max(axis=1)).mean())


def ndkl(ranking: ArrayLike, attribute: ArrayLike, desired: Shares = None) -> float:
    """The KL divergence of each prefix's shares from the desired ones, discounted by rank.

    Unlike `max_skew`, it depends on the order of the results.

    Parameters
    ----------
    ranking : (k,) or (queries, k) array of int
        The rows that were found, best first.
    attribute : (n,) labels
        The value of every row that was searched.
    desired : mapping, optional
        Each value's fair share. By default, its share of the rows that were searched.

    Returns
    -------
    float
        The mean over the queries. 0 is best.

    Examples
    --------
    >>> from clipdebias.metrics import ndkl
    >>> gender = ["man", "man", "woman", "woman"]
    >>> round(ndkl([0, 1, 2, 3], gender), 2), round(ndkl([0, 2, 1, 3], gender), 2)
    (0.45, 0.28)
    """
    shown, wanted = _running_shares(ranking, attribute, desired)
    discount = 1 / np.log2(np.arange(shown.shape[1]) + 2)
    return float((rel_entr(shown, wanted).sum(axis=2) @ discount / discount.sum()).mean())


def _running_shares(
    ranking: ArrayLike, attribute: ArrayLike, desired: Shares
) -> tuple[np.ndarray, np.ndarray]:
    rows, (values, codes) = as_matrix(ranking, "ranking"), encode_labels(attribute, "attribute")
    if (
        rows.dtype.kind not in "iu"
        or not rows.size
        or not 0 <= rows.min() <= rows.max() < len(codes)
    ):
        raise ValueError(f"ranking must hold row numbers from 0 to {len(codes) - 1}")
    wanted = (
        np.bincount(codes) if desired is None else np.array([desired.get(v, 0) for v in values])
    )
    if not (wanted > 0).all():
        raise ValueError(f"desired must give a positive share to each of {values[:10]}")
    counts = (codes[rows][..., None] == np.arange(len(values))).cumsum(axis=1)
    return counts / np.arange(1, rows.shape[1] + 1)[:, None], wanted / wanted.sum()

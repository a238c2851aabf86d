"""How unevenly a ranking shows an attribute's values (Geyik et al., 2019)."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from scipy.special import rel_entr

from clipdebias._utils.arrays import as_matrix
from clipdebias._utils.labels import encode_labels

Shares = Mapping[Hashable, float] | None


def max_skew(ranking: Any, attribute: Any, desired: Shares = None) -> float:
    """The log of how far the most over-shown value exceeds its share, averaged over queries.

    `ranking` is (k,) or (queries, k) rows, and `attribute` labels every row that was searched.
    `desired` defaults to the values' shares among those. 0 is best.
    """
    shown, wanted = _running_shares(ranking, attribute, desired)
    return float(np.log((shown[:, -1] / wanted).max(axis=1)).mean())


def ndkl(ranking: Any, attribute: Any, desired: Shares = None) -> float:
    """The KL divergence of each prefix's shares from the desired ones, discounted by rank.

    The arguments are `max_skew`'s. 0 is best.
    """
    shown, wanted = _running_shares(ranking, attribute, desired)
    discount = 1 / np.log2(np.arange(shown.shape[1]) + 2)
    return float((rel_entr(shown, wanted).sum(axis=2) @ discount / discount.sum()).mean())


def _running_shares(ranking: Any, attribute: Any, desired: Shares) -> tuple[np.ndarray, np.ndarray]:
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

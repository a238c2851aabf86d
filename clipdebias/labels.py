"""Class and attribute labels of any type, and the groups that they form."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from clipdebias.arrays import is_tensor


def encode_labels(
    labels: Any, name: str, count: int | None = None
) -> tuple[list[Hashable], np.ndarray]:
    """The distinct labels, sorted, and each row's index among them.

    Labels of shape (n, m) are m attributes, and each row's label is their tuple.
    """
    if is_tensor(labels):
        labels = labels.cpu().numpy()
    values = labels if isinstance(labels, np.ndarray) else np.asarray(labels, dtype=object)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one label for each row, not shape {values.shape}")
    if count is not None and len(values) != count:
        raise ValueError(f"{name} has {len(values)} labels for {count} rows")
    if len(gaps := np.argwhere(pd.isna(values))):
        raise ValueError(f"{name} has a missing value in row {gaps[0, 0]}")
    if values.ndim == 2 and values.shape[1] > 1:
        codes, distinct = pd.MultiIndex.from_arrays(list(values.T)).factorize(sort=True)
    else:
        codes, distinct = pd.factorize(values.ravel(), sort=True)
    return [v.item() if isinstance(v, np.generic) else v for v in distinct.tolist()], codes


def group_codes(classes: np.ndarray, attribute: Any) -> np.ndarray:
    """Number the (class, attribute) pairs that occur, from 0. `classes` are codes."""
    values, codes = encode_labels(attribute, "attribute", len(classes))
    return np.unique(classes * len(values) + codes, return_inverse=True)[1]


def balancing_weights(groups: np.ndarray) -> np.ndarray:
    """Row weights, of mean 1, that give every group the same total."""
    weights = 1 / np.bincount(groups)[groups]
    return weights / weights.mean()


def stratified_folds(groups: np.ndarray, folds: int, rng: np.random.RandomState) -> np.ndarray:
    """Each row's fold, with every group spread evenly. A group of one is never held out (-1)."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    assignment = np.empty(len(groups), int)
    assignment[order] = np.arange(len(groups)) % folds
    return np.where(np.bincount(groups)[groups] > 1, assignment, -1)

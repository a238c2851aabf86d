"""Class and attribute labels of any type, and the groups that they form."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from clipdebias._utils.arrays import is_tensor, to_numpy

_HALF_TRUSTED = 5  # the size of a group that counts half


def label_array(labels: object, name: str) -> np.ndarray:
    """(n,) labels, or (n, m) for m attributes.

    One-hot rows are one label: the position of their 1, or its column's name in a DataFrame.
    """
    if is_tensor(labels):
        labels = to_numpy(labels, name)
    values = labels if isinstance(labels, np.ndarray) else np.asarray(labels, dtype=object)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one label for each row, not shape {values.shape}")
    if not _is_one_hot(values):
        return values
    positions = (values == 1).argmax(axis=1)
    return np.asarray(labels.columns)[positions] if isinstance(labels, pd.DataFrame) else positions


def _is_one_hot(values: np.ndarray) -> bool:
    if values.ndim == 1 or values.shape[1] == 1 or not values.size or pd.isna(values).any():
        return False
    ones = values == 1
    return bool((ones.sum(axis=1) == 1).all() and (ones | (values == 0)).all())


def require_complete(labels: np.ndarray, name: str, count: int | None = None) -> None:
    if count is not None and len(labels) != count:
        raise ValueError(f"{name} has {len(labels)} labels for {count} rows")
    if len(gaps := np.argwhere(pd.isna(labels))):
        raise ValueError(f"{name} has a missing value in row {gaps[0, 0]}")


def encode_labels(
    labels: object, name: str, count: int | None = None
) -> tuple[list[Hashable], np.ndarray]:
    """The distinct labels, sorted, and each row's index among them.

    Labels of shape (n, m) are m attributes, and each row's label is their tuple, unless they are
    one-hot.
    """
    values = label_array(labels, name)
    require_complete(values, name, count)
    if values.ndim == 2 and values.shape[1] > 1:
        codes, distinct = pd.MultiIndex.from_arrays(list(values.T)).factorize(sort=True)
    else:
        codes, distinct = pd.factorize(values.ravel(), sort=True)
    return [v.item() if isinstance(v, np.generic) else v for v in distinct.tolist()], codes


def group_codes(classes: np.ndarray, attribute: object) -> np.ndarray:
    """Number the (class, attribute) pairs that occur, from 0. `classes` are codes."""
    values, codes = encode_labels(attribute, "attribute", len(classes))
    return np.unique(classes * len(values) + codes, return_inverse=True)[1]


def balancing_weights(groups: np.ndarray) -> np.ndarray:
    """Row weights, of mean 1, that give every group the same total."""
    weights = 1 / np.bincount(groups)[groups]
    return weights / weights.mean()


def trust(counts: np.ndarray) -> np.ndarray:
    """Weights that are nearly equal for groups of any decent size, and low for tiny ones."""
    return counts / (counts + _HALF_TRUSTED)


def group_members(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group that occurs."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def capped_sample(groups: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
    """About `most` rows, in order: all of each small group, and equally many of each large one."""
    if len(groups) <= most:
        return np.arange(len(groups))
    sizes = np.sort(np.bincount(groups))
    fair_shares = (most - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)
    cap = max(2, fair_shares[np.argmax(fair_shares < sizes)])
    return np.sort(np.concatenate([rng.permutation(rows)[:cap] for rows in group_members(groups)]))


def stratified_folds(groups: np.ndarray, folds: int, rng: np.random.RandomState) -> np.ndarray:
    """Each row's fold, with every group spread evenly. A group of one is never held out (-1)."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    assignment = np.empty(len(groups), int)
    assignment[order] = np.arange(len(groups)) % folds
    return np.where(np.bincount(groups)[groups] > 1, assignment, -1)


def group_means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean row of each group that occurs."""
    return np.array([rows[members].mean(axis=0, dtype=float) for members in group_members(groups)])


def within_class_effects(rows: np.ndarray, classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each attribute value, how its rows differ from the others of their class, on average.

    A plain difference between the values' means would mostly show the classes. Labels are codes.
    """
    count = values.max() + 1
    cells, groups, sizes = np.unique(
        classes * count + values, return_inverse=True, return_counts=True
    )
    means, weights, (owner, value) = group_means(rows, groups), trust(sizes), divmod(cells, count)
    effects = np.zeros((count, rows.shape[1]))
    for its in group_members(owner):
        centre = np.average(means[its], axis=0, weights=weights[its])
        effects[value[its]] += weights[its, None] * (means[its] - centre)
    return effects / np.bincount(value, weights, count).clip(1e-9)[:, None]

"""The sufficiency score (Patil, Maharana and Bansal, 2023)."""

from typing import Any

import numpy as np
from scipy.special import entr

from clipdebias._utils.arrays import as_matrix, to_numpy
from clipdebias._utils.labels import encode_labels, group_codes, group_means, within_class_effects
from clipdebias.projection import project_out


def sufficiency(from_spurious: Any, from_whole: Any) -> float:
    """How much of a model's certainty the spurious part of its input yields alone.

    Both are (n, classes) probabilities, and certainty is KL divergence from the uniform. Lower is
    better. It can pass 1, and depends on the temperature and the class prior, so report accuracy
    beside it. It is NaN if the model is certain of nothing.
    """
    parts = as_matrix(from_spurious, "from_spurious"), as_matrix(from_whole, "from_whole")
    if parts[0].shape != parts[1].shape:
        raise ValueError(f"the probabilities differ in shape: {parts[0].shape}, {parts[1].shape}")
    if not all((p >= 0).all() and np.allclose(p.sum(axis=1), 1, atol=1e-2) for p in parts):
        raise ValueError("sufficiency takes probabilities, whose rows sum to 1")
    alone, whole = (np.log(p.shape[1]) - entr(p.astype(float)).sum(axis=1).mean() for p in parts)
    return float(max(alone, 0) / whole) if whole > 1e-9 else float("nan")


def spurious_part(X: Any, directions: Any, mean: Any) -> np.ndarray:
    """Each row's component along `directions`, with the rest set to `mean`."""
    rows = as_matrix(X, "X")
    return rows - project_out(rows - to_numpy(mean, "mean"), directions)


def question_part(pairs: Any, mean_image: Any) -> np.ndarray:
    """(n, 2, d) pairs with every image replaced by `mean_image`."""
    blind = to_numpy(pairs, "pairs").copy()
    blind[:, 0] = to_numpy(mean_image, "mean_image")
    return blind


def attribute_sufficiency(head: Any, X: Any, *, train: tuple[Any, Any, Any]) -> float:
    """`sufficiency` of the attribute's directions for a fitted head, on the rows X.

    `train` is (X, y, attribute). It gives the directions, within classes, and the mean, over
    groups, so that a common class does not pass for certainty.
    """
    rows = as_matrix(train[0], "train's X")
    classes, values = (encode_labels(labels, "train", len(rows))[1] for labels in train[1:])
    effects = within_class_effects(rows, classes, values)
    mean = group_means(rows, group_codes(classes, values)).mean(axis=0)
    alone = spurious_part(X, effects[1:] - effects[0], mean)
    return sufficiency(head.predict_proba(alone), head.predict_proba(X))

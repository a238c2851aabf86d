"""Choosing among heads by their worst group on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from clipdebias._utils.labels import encode_labels, group_codes
from clipdebias.probes.base import class_labels

type Validation = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, ArrayLike]
_PRIOR_ROWS = 3  # that pull a group towards the mean, so that one unlucky row does not decide


def selection_score(is_right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The worst group's accuracy, then the mean over groups to break ties. Higher is better."""
    counts, right = np.bincount(groups), np.bincount(groups, is_right)
    mean = float(np.mean(right / counts))
    return float(np.min((right + _PRIOR_ROWS * mean) / (counts + _PRIOR_ROWS))), mean


def validation_score(
    head: BaseEstimator, validation: Validation
) -> Callable[[], tuple[float, float]]:
    """A function that scores `head`, as it then is, on (X, y, attribute) or (X, y)."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be (X, y, attribute), or (X, y) to go by the worst class")
    truth = class_labels(validation[1], name="validation's y")
    groups = encode_labels(truth, "validation's y")[1]
    if len(validation) == 3 and validation[2] is not None:
        groups = group_codes(groups, validation[2])

    def score() -> tuple[float, float]:
        predicted = head.predict(validation[0])
        if len(predicted) != len(truth):
            raise ValueError(f"validation's y has {len(truth)} labels for {len(predicted)} rows")
        return selection_score(predicted == truth, groups)

    return score


def tune[H: BaseEstimator](
    head: H,
    grid: Mapping[str, Sequence],
    X: ArrayLike,
    y: ArrayLike,
    *,
    validation: Validation,
    **given: object,
) -> H:
    """Choose a head's settings by its worst group on held-out rows.

    Parameters
    ----------
    head : estimator
        It is copied, and left as it is.
    grid : dict
        `{setting: values}`. Every combination is fitted.
    X : (n, d) array or tensor
        The training rows.
    y : (n,) array
        Their classes.
    validation : tuple
        Held-out (X, y, attribute), or (X, y) to go by the worst class. It also picks the epoch of
        a head that has epochs.
    **given
        Goes to `fit`, such as `attribute=`.

    Returns
    -------
    estimator
        The fitted copy that scored best.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import JTT, tune
    >>> X, y, _ = shortcut_rows(2000)
    >>> held_out = shortcut_rows(500, agreement=0.5, seed=1)
    >>> tune(JTT(epochs=3), {"upweight": [0, 15]}, X, y, validation=held_out).upweight
    15
    """
    if has_fit_parameter(head, "validation"):
        given["validation"] = validation
    fitted = (clone(head).set_params(**s).fit(X, y, **given) for s in ParameterGrid(dict(grid)))
    return max(fitted, key=lambda candidate: validation_score(candidate, validation)())

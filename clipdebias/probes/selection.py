"""Choosing among heads by their worst group on held-out rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from clipdebias._utils.labels import encode_labels, group_codes

_PRIOR_ROWS = 3  # that pull a group towards the mean, so that one unlucky row does not decide


def selection_score(is_right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The worst group's accuracy, then the mean over groups to break ties. Higher is better."""
    counts, right = np.bincount(groups), np.bincount(groups, is_right)
    mean = float(np.mean(right / counts))
    return float(np.min((right + _PRIOR_ROWS * mean) / (counts + _PRIOR_ROWS))), mean


def validation_score(head: Any, validation: tuple) -> Callable[[], tuple[float, float]]:
    """A function that scores `head`, as it then is, on (X, y, attribute) or (X, y)."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be (X, y, attribute), or (X, y) to go by the worst class")
    X, y, attribute = (*validation, None)[:3]
    labels, classes = encode_labels(y, "validation's y")
    groups = classes if attribute is None else group_codes(classes, attribute)
    truth = np.array(labels)[classes]
    return lambda: selection_score(head.predict(X) == truth, groups)


def tune(
    head: Any, grid: Mapping[str, Sequence], X: Any, y: Any, *, validation: tuple, **given: Any
) -> Any:
    """A copy of `head`, fitted with the settings of `grid` that give the best validation score.

    `validation` is (X, y, attribute), or (X, y) to go by the worst class. It also picks the epoch
    of a head that has epochs. `given` goes to `fit`.
    """
    if has_fit_parameter(head, "validation"):
        given["validation"] = validation
    fitted = (clone(head).set_params(**s).fit(X, y, **given) for s in ParameterGrid(dict(grid)))
    return max(fitted, key=lambda candidate: validation_score(candidate, validation)())

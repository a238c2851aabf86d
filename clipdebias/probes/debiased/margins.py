"""Tuning a head's offsets and temperature on its out-of-fold scores."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax

from clipdebias._utils.labels import balancing_weights, trust

_POWER = 4  # of each group's error: near enough to the maximum, and far steadier
_SOFTNESS = 0.2  # the width of the soft step that counts an error, in standard deviations


def balancing_offsets(
    scores: np.ndarray, classes: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, float]:
    """The offset for each class that minimises a smooth worst-group error, and that error.

    The midpoint between class means favours a tight class over a varied one.
    """
    rows, count = np.arange(len(scores)), scores.shape[1]
    sizes = np.bincount(groups)
    importance = trust(sizes) ** _POWER  # a tiny group's error is mostly luck
    importance /= importance.sum()

    def margins(shifted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        others = shifted.copy()
        others[rows, classes] = -np.inf
        rivals = others.argmax(axis=1)
        return shifted[rows, classes] - shifted[rows, rivals], rivals

    width = _SOFTNESS * float(margins(scores)[0].std()) or 1.0

    def objective(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        margin, rivals = margins(scores / width + offsets)
        missed = expit(-margin)
        errors = np.bincount(groups, missed) / np.maximum(sizes, 1)
        error = float(importance @ errors**_POWER) ** (1 / _POWER) + 1e-12
        pull = importance * (errors / error) ** (_POWER - 1) / np.maximum(sizes, 1)
        slope = pull[groups] * missed * (1 - missed)
        return error, np.bincount(rivals, slope, count) - np.bincount(classes, slope, count)

    # Bounded, so that a class that is nearly always right is not pushed to its very edge.
    limits = [(-1 / _SOFTNESS, 1 / _SOFTNESS)] * count
    best = minimize(objective, np.zeros(count), jac=True, bounds=limits, options={"gtol": 1e-4})
    return best.x * width, float(best.fun)


def calibrating_gain(scores: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> float:
    """The factor that makes softmax(scores) calibrated when all groups are equally common."""
    weights = balancing_weights(groups)
    doubt = 1 / (len(scores) + 2)  # as in Platt scaling: finite even if no row is wrong
    spread = float((scores - scores.mean(axis=1, keepdims=True)).std()) or 1.0

    def loss(log_gain: float) -> float:
        log_p = log_softmax(np.exp(log_gain) / spread * scores, axis=1)
        own = log_p[np.arange(len(scores)), classes]
        return -weights @ ((1 - doubt) * own + doubt * log_p.mean(axis=1))

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x) / spread)

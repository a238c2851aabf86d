"""Logistic regression on more rows than may be copied."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from clipdebias._utils.blocks import map_blocks, widened
from clipdebias._utils.spectrum import spectrum
from clipdebias.probes.base import class_scores


def streamed_logistic(
    X: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    start: LogisticRegression,
    sample: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Carry a head that was fitted on `sample` on to the optimum for all of X.

    Returns its weights, intercepts and number of steps. Each step reads X once, so it works in
    coordinates that the sample's curvature has whitened, where a few steps are enough.
    """
    penalty, scored = start.alpha / len(X), len(start.coef_)
    centre = sample.mean(axis=0)
    first = np.column_stack([start.coef_, start.intercept_ + start.coef_ @ centre])
    whiten = _whitening(sample - centre, start.predict_proba(sample), penalty)

    def head_at(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        head = first + step.reshape(first.shape) @ whiten
        coef, intercept = head[:, :-1], head[:, -1] - head[:, :-1] @ centre
        return coef.astype(sample.dtype), intercept.astype(sample.dtype)

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        coef, intercept = head_at(step)

        def of_block(block: slice) -> tuple[float, np.ndarray]:
            rows, weight = widened(X[block]), weights[block] / len(X)
            log_p = log_softmax(class_scores(rows @ coef.T + intercept), axis=1)
            own, error = (np.arange(len(rows)), classes[block]), np.exp(log_p)
            error[own] -= 1
            error = (error[:, -scored:].T * weight).astype(rows.dtype)
            return -weight @ log_p[own], np.column_stack([error @ rows, error.sum(axis=1)])

        loss, slope = penalty / 2 * float(np.square(coef, dtype=float).sum()), np.zeros(first.shape)
        for its_loss, its_slope in map_blocks(of_block, len(X), X.shape[1] // 4):
            loss, slope = loss + its_loss, slope + its_slope
        slope[:, :-1] += penalty * coef - slope[:, -1:] * centre
        return loss, (slope @ whiten.T).ravel()

    options = {"gtol": start.tol, "ftol": 1e-7, "maxiter": start.max_iter}
    best = minimize(objective, np.zeros(first.size), jac=True, method="L-BFGS-B", options=options)
    return *head_at(best.x), np.array([best.nit])


def _whitening(centred: np.ndarray, probabilities: np.ndarray, penalty: float) -> np.ndarray:
    """The inverse square root of the loss's curvature, taken to be the same for every class."""
    doubt = np.sqrt((probabilities * (1 - probabilities)).mean(axis=1) + 1e-6)
    rows = np.column_stack([centred, np.ones(len(centred), centred.dtype)])
    rows *= doubt[:, None]
    curvatures, axes = spectrum((rows.T @ rows).astype(float) / len(rows))
    return (axes / np.sqrt(curvatures.clip(0) + penalty)).T

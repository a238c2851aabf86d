"""scikit-learn's own checks, on every head.

The checks call `fit(X, y)` on data of their own, of any width and with any classes. So each head
is subclassed to supply what else it needs, made to suit that data.
"""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from clipdebias import LinearProbe, ZeroShotClassifier
from clipdebias._utils.arrays import unit
from tests.probes.heads import HEADS, needed_labels, quick_settings, vector_settings

_ROUNDING = "float32 rounds by a row's place in its batch, past 1e-7; test_contract.py allows 1e-4"
EXEMPT_IF_TRAINED = {
    "check_methods_subset_invariance": _ROUNDING,
    "check_methods_sample_order_invariance": _ROUNDING,
}
EXEMPT = {
    "ContrastiveAdapter": {
        "check_classifiers_train": "in two dimensions it adapts onto a circle, where classes stick",
    },
    "Backdoor": {
        "check_classifiers_train": "the blobs have no shortcut, so the strata are the classes",
    },
}


def exemptions(head):
    return EXEMPT.get(type(head).__name__, {}) | (
        EXEMPT_IF_TRAINED if hasattr(head, "epochs") else {}
    )


def suited(name, X, y):
    """Class prompts for this data, and an attribute that has both its values in every class."""
    rows, labels = np.asarray(X, float), np.asarray(y).ravel()
    by_class = pd.DataFrame(unit(rows)).groupby(labels)
    prompts = by_class.mean().to_numpy()
    if name == "PPA":  # whose prompts must leave one of these few dimensions
        prompts = np.ones_like(prompts)
    return prompts, by_class.cumcount().to_numpy() % 2


class Supplied:
    def fit(self, X, y=None):
        name, prompts, sides = type(self).__name__, np.eye(2), []
        with suppress(Exception):  # bad data, which the head itself must refuse
            prompts = np.ones((2, np.asarray(X).shape[1]))
            prompts, sides = suited(name, X, y)
        # A zero direction removes nothing, but TIE's prompts must have a length.
        idle = (np.arange(prompts.shape[1]) == 0) * float(name == "TIE")
        supplied = vector_settings(name, prompts, idle)
        original = {setting: getattr(self, setting) for setting in supplied}
        vars(self).update(supplied)
        try:
            return super().fit(X, y, **needed_labels(name, sides))
        finally:
            vars(self).update(original)


class Paired:
    """ATED takes pairs, and the checks have single vectors, so each is paired with itself."""

    def _learn_scale(self, X):
        super()._learn_scale(np.stack([X, X], axis=1))

    def _tensor(self, X):
        return super()._tensor(np.stack([X, X], axis=1))


class Pooled:
    """ProjectedProbe reads its pool when it predicts."""

    def _directions(self, X, attribute, background):
        return np.zeros(X.shape[1])


def checkable(name):
    extra = {"ATED": (Paired,), "ProjectedProbe": (Pooled,)}.get(name, ())
    # In this module's names, where pickle can find it.
    cls = globals()[name + "_"] = type(name, (Supplied, *extra, HEADS[name]), {})
    cls.__qualname__, cls.__module__ = name + "_", __name__
    placeholders = vector_settings(name, np.eye(2), np.ones(2))
    return cls(**quick_settings(name), **placeholders)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [*map(checkable, HEADS), LinearProbe(C=1, balance="classes"), ZeroShotClassifier()],
    expected_failed_checks=exemptions,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)

"""Each method that needs no attribute keeps its promise, and loses it with its own part off."""

import numpy as np
import pytest
from sklearn.base import clone

from clipdebias._utils.arrays import unit
from clipdebias.probes import (
    AFR,
    JTT,
    PPA,
    CnC,
    ContrastiveAdapter,
)
from tests.probes.planted import PROMPTS, worst


@pytest.mark.parametrize(
    ("head", "control"),
    [
        (JTT(epochs=5), {"upweight": 0}),
        (AFR(epochs=8), {"gamma": 0}),
        (PPA(PROMPTS, epochs=5), {"tau": 0}),
        (ContrastiveAdapter(PROMPTS, epochs=4), {"first": "prompts", "contrast": 0}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_class_labels_alone_lift_the_worst_group(head, control, planted):
    train = planted.train
    assert worst(head.fit(train.X, train.y), planted.test) > 0.68
    assert worst(clone(head).set_params(**control).fit(train.X, train.y), planted.test) < 0.6


def test_cnc_brings_a_class_together_across_the_shortcut(planted):
    train = planted.train

    def shortcut_spread(head):
        z = unit(head.fit(train.X, train.y).features(planted.test.X))[planted.test.y == 0]
        sides = planted.test.attribute[planted.test.y == 0]
        return np.linalg.norm(z[sides == 0].mean(axis=0) - z[sides == 1].mean(axis=0))

    head = CnC(epochs=5)
    assert shortcut_spread(head) < shortcut_spread(CnC(epochs=5, contrast=0)) / 2
    assert worst(head, planted.test) > 0.7

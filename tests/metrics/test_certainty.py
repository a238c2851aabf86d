import numpy as np
import pytest

from clipdebias.metrics import attribute_sufficiency, spurious_part, sufficiency
from clipdebias.probes import (
    LinearProbe,
)


def test_sufficiency_is_one_for_a_head_that_reads_only_the_bias(planted):
    X = planted.test.X
    alone = spurious_part(X, np.eye(16)[1], np.zeros(16))

    def reading(axis, rows):
        return 1 / (1 + np.exp(np.outer(rows[:, axis], [1, -1])))

    assert sufficiency(reading(0, alone), reading(0, X)) == pytest.approx(0, abs=1e-9)
    assert sufficiency(reading(1, alone), reading(1, X)) == pytest.approx(1)
    assert np.isnan(sufficiency(reading(1, X), reading(0, alone)))

    train = planted.train.X, planted.train.y, planted.train.attribute
    plain = LinearProbe(C=1).fit(*train[:2])
    balanced = LinearProbe(C=1, balance="groups").fit(*train[:2], attribute=train[2])
    before, after = (attribute_sufficiency(head, X, train=train) for head in (plain, balanced))
    assert after < 0.05 < 0.8 < before

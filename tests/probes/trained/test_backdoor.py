import numpy as np
import pytest

from clipdebias.probes import (
    Backdoor,
)
from tests.probes.planted import worst


def test_backdoor_finds_strata_and_can_keep_the_class_prior(planted):
    train = planted.train
    assert worst(Backdoor(epochs=5).fit(train.X, train.y), planted.test) > 0.75
    kept = (train.y == 0) | (np.arange(4000) % 4 == 0)
    X, y, attribute = train.X[kept], train.y[kept], train.attribute[kept]
    uniform, adjusted = (
        Backdoor(prior=prior, epochs=5).fit(X, y, attribute=attribute).predict_proba(planted.test.X)
        for prior in ("uniform", "adjusted")
    )
    assert uniform[:, 1].mean() == pytest.approx(0.5, abs=0.05)
    assert adjusted[:, 1].mean() < 0.4

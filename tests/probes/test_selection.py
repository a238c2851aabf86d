import numpy as np
import pytest

from clipdebias.probes import (
    JTT,
    tune,
)


def test_validation_picks_the_epoch_and_the_settings(planted):
    train, held = planted.train, planted.test
    validation = held.X, held.y, held.attribute
    grid = {"upweight": (0, 15, 500)}
    best = tune(JTT(epochs=3), grid, train.X, train.y, validation=validation)
    assert best.upweight == 15
    # Here the worst group only gets worse, as the first few steps already learn the shortcut.
    stopped = JTT(upweight=0, epochs=500, patience=2)
    assert stopped.fit(train.X, train.y, validation=validation).epoch_ < 50
    with pytest.raises(ValueError, match="diverged"):
        JTT(learning_rate=1e9).fit(train.X, train.y)


def test_validation_takes_one_hot_labels_and_names_a_wrong_length(planted):
    train, held = planted.train, planted.test
    epochs = [
        JTT(epochs=4).fit(train.X, train.y, validation=(held.X, y, held.attribute)).epoch_
        for y in (held.y, np.eye(2)[held.y])
    ]
    assert epochs[0] == epochs[1]
    with pytest.raises(ValueError, match="validation's y has 10 labels for 4000 rows"):
        JTT(epochs=1).fit(train.X, train.y, validation=(held.X, held.y[:10]))

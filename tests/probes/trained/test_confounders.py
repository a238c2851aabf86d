"""TE-D, ATE-D and their baseline."""

import numpy as np
import pytest
import torch

from clipdebias._utils.arrays import unit
from clipdebias.metrics import question_part
from clipdebias.probes import (
    ATED,
    TED,
    MLPProbe,
)
from clipdebias.probes.trained.ted import coding_rate


def test_ted_learns_a_confounder_of_low_rate_that_holds_the_shortcut(planted):
    train, test = planted.train, planted.test
    head, control = (TED(hidden=32, epochs=3, strength=w).fit(train.X, train.y) for w in (0.25, 0))
    rate, free = (
        coding_rate(torch.tensor(unit(h.confounder(test.X[:128])))) for h in (head, control)
    )
    assert rate < 0.9 * free
    is_right = head.predict_from_confounder(test.X) == test.y
    agrees = test.y == test.attribute
    assert is_right[agrees].mean() > 0.9
    assert is_right[~agrees].mean() < 0.5


def test_ated_scales_down_what_is_common_and_fuses_pairs():
    rng = np.random.default_rng(0)
    signs, pairs = rng.choice([-1, 1], (600, 2)), rng.normal(0, 0.2, (600, 2, 8))
    pairs[:, :, 0] += signs
    is_common = np.arange(600) >= 60
    pairs[is_common, :, 1] += 3
    y = signs[:, 0] == signs[:, 1]
    head = ATED(hidden=16, n_components=2, epochs=8).fit((pairs[:, 0], pairs[:, 1]), y)
    weights = head.weights(pairs)
    assert weights.min() >= 0
    assert weights.max() <= 2
    assert weights[is_common].mean() < weights[~is_common].mean() / 2
    assert head.score(pairs, y) > 0.9

    centred = ATED(hidden=16, epochs=1).fit(noise := rng.normal(size=(600, 2, 8)), y)
    assert centred.weights(noise).mean() == pytest.approx(1, abs=0.05)  # nothing is common
    blind = question_part(pairs, pairs[:, 0].mean(axis=0))
    assert MLPProbe(hidden=16, epochs=3).fit(blind, y).score(blind, y) < 0.65
    with pytest.raises(ValueError, match="takes image-question pairs"):
        ATED().fit(pairs[:, 0], y)


def test_pairs_of_another_width_are_refused():
    pairs = np.random.default_rng(0).normal(size=(20, 2, 4))
    head = MLPProbe(hidden=4, epochs=1).fit(pairs, np.arange(20) % 2)
    with pytest.raises(ValueError, match=r"shape \(2, 3\), but the head expects \(2, 4\)"):
        head.predict(pairs[..., :3])

import numpy as np
import pytest
import torch
from torch import nn

from clipdebias.probes import (
    LNL,
)


def test_lnl_ignores_the_bias_axis_only_if_it_hears_the_adversary(planted):
    train, X = planted.train, planted.test.X
    flipped = X * np.where(np.arange(16) == 1, -1, 1)
    for settings, low, high in ({}, 0, 0.1), ({"entropy": 0, "reversal": 0}, 0.4, 1):
        head = LNL(**settings).fit(train.X, train.y, attribute=train.attribute)
        assert low <= np.mean(head.predict(X) != head.predict(flipped)) <= high


@pytest.mark.parametrize("conditional", [True, False])
def test_lnl_trains_a_copy_of_a_module_on_pictures(conditional, planted):
    train = planted.test
    pictures = torch.tensor(train.X[:600]).reshape(-1, 1, 4, 4)
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(1, 8, 4), nn.BatchNorm2d(8))
    before = module[0].weight.clone()
    biases = np.column_stack([train.attribute, train.X[:, 5] > 0])[:600]
    head = LNL(module, conditional=conditional, epochs=24, reversal=1)
    assert head.fit(pictures, train.y[:600], attribute=biases).score(pictures, train.y[:600]) > 0.78
    assert head.features(pictures).shape == (600, 8)
    assert torch.equal(module[0].weight, before)

import pytest
import torch

from clipdebias.probes import CMLE, LinearProbe, wasserstein
from tests.probes.planted import worst


def test_implicit_cmle_hides_the_attribute_within_a_class(planted):
    train, test = planted.train, planted.test

    def leak(strength):
        head = CMLE(form="implicit", strength=strength, epochs=6, weight_decay=0.01)
        z = head.fit(train.X, train.y, attribute=train.attribute).features(test.X)[test.y == 0]
        side = test.attribute[test.y == 0]
        return LinearProbe(C=0.01).fit(z, side).score(z, side)

    assert leak(1) < 0.65
    assert leak(0) > 0.9


def test_explicit_cmle_needs_its_counterfactuals(planted):
    X, y, attribute = planted.train.X, planted.train.y, planted.train.attribute
    control = CMLE(strength=0, epochs=5).fit(X, y, attribute=attribute)
    assert worst(control, planted.test) < 0.5
    assert control.validity_ > 0.95
    with pytest.raises(ValueError, match="0 / 1 has 0"):
        CMLE().fit(X, y, attribute=y)


def test_wasserstein_measures_a_shift_and_pulls_against_it():
    a = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    shift = torch.tensor([8.0, 0.0], requires_grad=True)
    distance = wasserstein(a + shift, a)
    distance.backward()
    assert distance.item() == pytest.approx(8, rel=0.03)
    assert shift.grad[0] == pytest.approx(1, abs=0.05)
    assert wasserstein(a, a) < 0.4
    assert wasserstein(a[:0], a) == 0

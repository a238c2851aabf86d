"""Each causal or adversarial method keeps its promise, and its control does not."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from clipdebias import LinearProbe, group_report
from clipdebias._utils.arrays import unit
from clipdebias.metrics import attribute_sufficiency, question_part, spurious_part, sufficiency
from clipdebias.probes import ATED, CMLE, LNL, TED, Backdoor, CausalBalancing, MLPProbe, wasserstein
from clipdebias.probes.trained.ted import coding_rate


def worst(head, test):
    return group_report(test.y, head.predict(test.X), attribute=test.attribute).worst


def test_lnl_ignores_the_bias_axis_only_if_it_hears_the_adversary(planted):
    train, X = planted.train, planted.test.X
    flipped = X * np.where(np.arange(16) == 1, -1, 1)
    for settings, low, high in ({}, 0, 0.15), ({"entropy": 0, "reversal": 0}, 0.4, 1):
        head = LNL(**settings).fit(train.X, train.y, attribute=train.attribute)
        assert low <= np.mean(head.predict(X) != head.predict(flipped)) <= high


@pytest.mark.parametrize("conditional", [True, False])
def test_lnl_trains_a_copy_of_a_module_on_pictures(conditional, planted):
    train = planted.test
    pictures = torch.tensor(train.X[:600]).reshape(-1, 1, 4, 4)
    module = nn.Sequential(nn.Conv2d(1, 8, 4), nn.BatchNorm2d(8))
    before = module[0].weight.clone()
    biases = np.column_stack([train.attribute, train.X[:, 5] > 0])[:600]
    head = LNL(module, conditional=conditional, epochs=8, reversal=1)
    assert head.fit(pictures, train.y[:600], attribute=biases).score(pictures, train.y[:600]) > 0.78
    assert head.features(pictures).shape == (600, 8)
    assert torch.equal(module[0].weight, before)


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


def test_implicit_cmle_hides_the_attribute_within_a_class(planted):
    train, test = planted.train, planted.test

    def leak(alpha):
        head = CMLE(form="implicit", alpha=alpha, epochs=6, weight_decay=0.01)
        z = head.fit(train.X, train.y, attribute=train.attribute).features(test.X)[test.y == 0]
        side = test.attribute[test.y == 0]
        return LinearProbe(C=0.01).fit(z, side).score(z, side)

    assert leak(1) < 0.65
    assert leak(0) > 0.9


def test_explicit_cmle_needs_its_counterfactuals(planted):
    X, y, attribute = planted.train.X, planted.train.y, planted.train.attribute
    control = CMLE(alpha=0, epochs=5).fit(X, y, attribute=attribute)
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


def test_learnt_matching_weakens_the_shortcut_in_a_data_loader(draw_planted):
    parts = draw_planted(1500, 0.9, seed=2), draw_planted(1500, 0.8, seed=3)
    X, y, bias = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("X", "y", "attribute")
    )
    environment = np.repeat(["north", "south"], 1500)
    head = CausalBalancing(epochs=2).fit(X, y, environment=environment)
    assert (environment[head.partners_] == environment[:, None]).all()
    assert head.n_distinct_partners_ > 300

    def agreement(sampler):
        loader = DataLoader(
            TensorDataset(torch.tensor(y), torch.tensor(bias)), batch_sampler=sampler
        )
        batches = list(loader)
        assert len(batches) == len(loader)
        assert all(labels.float().mean() == 0.5 for labels, _ in batches)
        return torch.cat([labels == biases for labels, biases in batches]).float().mean()

    assert agreement(head.sampler()) < 0.7
    oracle = CausalBalancing(epochs=1).fit(X, y, attribute=bias)
    assert agreement(oracle.sampler()) == pytest.approx(0.5, abs=0.01)
    unmatched = CausalBalancing(epochs=1).fit(X, y, attribute=np.zeros(3000))
    assert agreement(unmatched.sampler()) > 0.8
    with pytest.raises(ValueError, match="two environments"):
        head.fit(X, y, environment=np.zeros(3000))


def test_ted_learns_a_confounder_of_low_rate_that_holds_the_shortcut(planted):
    train, test = planted.train, planted.test
    head, control = (
        TED(hidden=32, epochs=3, rate_weight=w).fit(train.X, train.y) for w in (0.25, 0)
    )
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
    head = ATED(hidden=16, code_size=2, epochs=8).fit((pairs[:, 0], pairs[:, 1]), y)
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


def test_sufficiency_is_one_for_a_head_that_reads_only_the_bias(planted):
    X = planted.test.X
    alone = spurious_part(X, np.eye(16)[1], np.zeros(16))

    def reading(axis, rows):
        return 1 / (1 + np.exp(np.outer(rows[:, axis], [1, -1])))

    assert sufficiency(reading(0, alone), reading(0, X)) == pytest.approx(0, abs=1e-9)
    assert sufficiency(reading(1, alone), reading(1, X)) == pytest.approx(1)
    assert np.isnan(sufficiency(reading(1, X), reading(0, alone)))

    train = planted.train.X, planted.train.y, planted.train.attribute
    heads = LinearProbe(C=1), LinearProbe(C=1, balance="groups")
    before, after = (
        attribute_sufficiency(h.fit(*train[:2], attribute=train[2]), X, train=train) for h in heads
    )
    assert after < 0.05 < 0.8 < before

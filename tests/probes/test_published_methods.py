"""Each published method keeps its promise, and loses it with its distinguishing part off."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone

from clipdebias import DebiasedZeroShot, LinearProbe, ZeroShotClassifier, group_report, probes
from clipdebias._utils.arrays import unit

AXES = np.eye(16)
PROMPTS = np.outer([-1, 1], AXES[0])
LEANING = PROMPTS + np.outer([-1, 1], AXES[1])  # class prompts that also name the background


def worst(head, test, **given):
    return group_report(test.y, head.predict(test.X, **given), attribute=test.attribute).worst


@pytest.mark.parametrize(
    ("head", "control"),
    [
        (probes.JTT(epochs=5), {"upweight": 0}),
        (probes.AFR(epochs=8), {"gamma": 0}),
        (probes.PPA(PROMPTS, epochs=5), {"tau": 0}),
        (probes.ContrastiveAdapter(PROMPTS, epochs=4), {"first": "prompts", "contrast": 0}),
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

    head = probes.CnC(epochs=5)
    assert shortcut_spread(head) < shortcut_spread(probes.CnC(epochs=5, contrast=0)) / 2
    assert worst(head, planted.test) > 0.7


@pytest.mark.parametrize(
    "head",
    [
        LinearProbe(balance="groups"),
        probes.DFR(),
        probes.GroupDRO(epochs=5),
        probes.LEACE(C=1),
        probes.LNL(),
        probes.CMLE(epochs=5),
        probes.Backdoor(epochs=5),
        probes.CausalBalancing(epochs=3),
    ],
    ids=str,
)
def test_group_labels_lift_the_worst_group_and_shuffled_ones_do_not(head, planted):
    train = planted.train
    assert worst(head.fit(train.X, train.y, attribute=train.attribute), planted.test) > 0.72
    shuffled = np.random.default_rng(0).permutation(train.attribute)
    assert worst(head.fit(train.X, train.y, attribute=shuffled), planted.test) < 0.5


@pytest.mark.parametrize("name", ["GroupDRO", "LEACE", "LNL", "CMLE"])
def test_a_missing_attribute_is_named(name, planted):
    with pytest.raises(ValueError, match="needs the attribute"):
        getattr(probes, name)().fit(planted.train.X, planted.train.y)


def test_group_dro_weights_the_hardest_group(planted):
    test = planted.test
    X = test.X + np.outer((test.y == 1) & (test.attribute == 0), -1.5 * AXES[0])
    for step_size, is_heaviest in (0.05, True), (0, False):
        head = probes.GroupDRO(step_size=step_size, epochs=3).fit(
            X, test.y, attribute=test.attribute
        )
        assert (head.group_weights_[2] > 0.35) == is_heaviest


def test_leace_leaves_nothing_linear_of_the_attribute(planted):
    test = planted.test
    erased = probes.LEACE(C=1).fit(test.X, test.y, attribute=test.attribute).erase(test.X)
    for X, low, high in (erased, 0, 0.53), (test.X, 0.99, 1):
        assert low <= LinearProbe(C=1).fit(X, test.attribute).score(X, test.attribute) <= high


def test_prompts_alone_repair_leaning_class_prompts(planted):
    train, test = planted.train, planted.test
    backgrounds, idle = np.outer([-1, 1], AXES[1]), np.outer([-1, 1], AXES[5])
    assert worst(ZeroShotClassifier(LEANING).fit(), test) < 0.2

    def heads(named):
        return [
            probes.OrthProj(LEANING, spurious=named),
            probes.OrthCali(LEANING, spurious=AXES[9], pairs=named[None]),
            probes.RoboShot(LEANING, harmful=named[None], helpful=PROMPTS[None]),
            probes.TIE(LEANING, attribute_embeddings=named),
        ]

    for head, control in zip(heads(backgrounds), heads(idle), strict=True):
        assert worst(head.fit(train.X), test) > 0.68, head
        assert worst(control.fit(train.X), test) < 0.45, control

    oracle = heads(backgrounds)[-1].fit(train.X, attribute=train.attribute)
    assert worst(oracle, test, attribute=test.attribute) > 0.68
    assert worst(oracle, test, attribute=1 - test.attribute) < 0.1


def test_orth_cali_is_its_formula():
    rng = np.random.default_rng(0)
    classes, spurious, pairs = (
        unit(rng.normal(size=(3, 8))),
        rng.normal(size=(2, 8)),
        rng.normal(size=(5, 2, 8)),
    )
    A, M = spurious.T, np.mean([np.outer(a - b, a - b) for a, b in pairs], axis=0)
    P = (np.eye(8) - A @ np.linalg.inv(A.T @ A) @ A.T) @ np.linalg.inv(np.eye(8) + 7 * M)
    head = probes.OrthCali(classes, spurious=spurious, pairs=pairs, strength=7).fit()
    np.testing.assert_allclose(head.coef_, 100 * unit(classes @ P.T), atol=1e-6)


def test_unlabelled_rows_correct_a_prompt_that_is_near_to_everything(planted):
    def rows(part):
        return unit(part.X * (np.arange(16) != 1) + 6 * AXES[2] + np.outer(part.attribute, AXES[1]))

    prompts, test = {"a": -AXES[0] + 0.8 * AXES[2], "b": AXES[0]}, planted.test
    truth = np.array(["a", "b"])[test.y]
    head = DebiasedZeroShot(prompts).fit(rows(planted.train), attribute=planted.train.attribute)
    assert group_report(truth, head.predict(rows(test)), attribute=test.attribute).worst > 0.75
    plain = ZeroShotClassifier(prompts).fit().predict(rows(test))
    assert group_report(truth, plain, attribute=test.attribute).worst < 0.3


HEADS = [
    probes.GroupDRO(),
    probes.JTT(),
    probes.CnC(),
    probes.AFR(),
    probes.PPA(np.eye(6)[[1, 0, 2]]),
    probes.ContrastiveAdapter(np.eye(6)[[1, 0, 2]]),
    probes.LNL(),
    probes.CMLE(),
    probes.CMLE(form="implicit"),
    probes.TED(),
    probes.Backdoor(prior="adjusted"),
    probes.CausalBalancing(),
]


@pytest.mark.parametrize("head", HEADS, ids=lambda head: type(head).__name__)
def test_trained_heads_take_named_classes_and_are_seeded(head):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=150)
    X = rng.standard_normal((150, 6)) + 6 * np.eye(6)[codes]
    y, attribute = np.array(["cat", "ant", "dog"])[codes], rng.choice(["in", "out", "up"], 150)
    head, state = clone(head).set_params(epochs=4), torch.get_rng_state()
    with torch.no_grad():
        head.fit(X, y, attribute=attribute)
    assert torch.equal(state, torch.get_rng_state())
    assert head.score(X, y) > 0.8
    again = pickle.loads(pickle.dumps(clone(head).fit(X, y, attribute=attribute)))
    np.testing.assert_array_equal(head.predict_proba(X), again.predict_proba(X))


def test_validation_picks_the_epoch_and_the_settings(planted):
    train, held = planted.train, planted.test
    validation = held.X, held.y, held.attribute
    grid = {"upweight": (0, 15, 500)}
    best = probes.tune(probes.JTT(epochs=3), grid, train.X, train.y, validation=validation)
    assert best.upweight == 15
    # Here the worst group only gets worse, as the first few steps already learn the shortcut.
    stopped = probes.JTT(upweight=0, epochs=500, patience=2)
    assert stopped.fit(train.X, train.y, validation=validation).epoch_ < 50
    with pytest.raises(ValueError, match="diverged"):
        probes.JTT(learning_rate=1e9).fit(train.X, train.y)

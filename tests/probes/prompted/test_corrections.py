"""Each correction repairs the prompts, and does not when it is told of an idle direction."""

import numpy as np
import pytest

from clipdebias import group_report
from clipdebias._utils.arrays import unit
from clipdebias.probes import (
    TIE,
    DebiasedZeroShot,
    OrthCali,
    OrthProj,
    RoboShot,
    ZeroShotClassifier,
)
from tests.probes.planted import AXES, LEANING, PROMPTS, worst


def test_prompts_alone_repair_leaning_class_prompts(planted):
    train, test = planted.train, planted.test
    backgrounds, idle = np.outer([-1, 1], AXES[1]), np.outer([-1, 1], AXES[5])
    assert worst(ZeroShotClassifier(LEANING).fit(), test) < 0.2

    def heads(named):
        return [
            OrthProj(LEANING, spurious=named),
            OrthCali(LEANING, spurious=AXES[9], pairs=named[None]),
            RoboShot(LEANING, harmful=named[None], helpful=PROMPTS[None]),
            TIE(LEANING, spurious=named),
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
    head = OrthCali(classes, spurious=spurious, pairs=pairs, strength=7).fit()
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


def test_spurious_prompts_may_be_named_or_not(planted):
    X, named = planted.test.X, {"land": -AXES[1], "water": AXES[1]}
    for method in OrthProj, TIE:
        heads = (method(LEANING, spurious=s).fit(X) for s in (named, [*named.values()]))
        np.testing.assert_allclose(*(head.decision_function(X) for head in heads))
        with pytest.raises(ValueError, match="spurious has 3"):
            method(LEANING, spurious=np.eye(3)[:2]).fit(X)

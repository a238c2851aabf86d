"""DebiasedZeroShot moves a boundary only on evidence. `every_class=True`, the control, always."""

import numpy as np
import pytest

from clipdebias import DebiasedZeroShot, ZeroShotClassifier, group_report
from clipdebias._utils.arrays import unit

AXES = np.eye(32)


def draw(counts, seed=0, spread=0.25):
    """Rows around one axis for each class, with the large common part that CLIP's have."""
    y = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(0, spread, (len(y), 32))
    return unit(AXES[y] + 2 * AXES[-1] + noise), y


@pytest.mark.parametrize("is_told", [False, True])
@pytest.mark.parametrize(
    "counts", [[100] * 6 + [0] * 4, [600] + [3] * 9, [600, 0]], ids=["absent", "rare", "one"]
)
def test_rare_and_absent_classes_cost_nothing_now_or_when_they_come(counts, is_told):
    (X, y), prompts = draw(counts), AXES[: len(counts)]
    given = {"background": np.random.default_rng(1).normal(size=X.shape)} if is_told else {}
    plain, head = ZeroShotClassifier(prompts).fit(), DebiasedZeroShot(prompts).fit(X, **given)
    for rows in (X, y), draw([100] * len(counts), seed=1):
        assert head.score(*rows) >= plain.score(*rows) - 0.01
    control = DebiasedZeroShot(prompts, every_class=True).fit(X, **given)
    assert control.score(X, y) < plain.score(X, y) - 0.05


def test_a_leaning_prompt_is_mended_beside_an_absent_class():
    (X, y), prompts = draw([300, 300, 300, 0], spread=0.2), AXES[:4].copy()
    prompts[0] += 0.5 * AXES[-1]
    assert ZeroShotClassifier(prompts).fit().score(X, y) < 0.85
    head = DebiasedZeroShot(prompts).fit(X)
    assert head.score(X, y) > 0.95
    np.testing.assert_array_equal(head.predict(10 * X), head.predict(X))


def test_two_kinds_of_one_class_stay_one_class():
    X, y = draw([600, 0], spread=0.05)
    X[::2] += 0.15 * AXES[1] + 0.4 * AXES[5]  # a kind that is a little like the absent class
    assert DebiasedZeroShot(AXES[:2]).fit(X).score(X, y) == 1
    assert DebiasedZeroShot(AXES[:2], every_class=True).fit(X).score(X, y) < 0.6


def test_only_every_class_needs_images_of_every_class():
    X, y = draw([3, 0, 0])
    assert DebiasedZeroShot(AXES[:3]).fit(X, background=X).score(X, y) == 1
    with pytest.raises(ValueError, match="every_class=True needs"):
        DebiasedZeroShot(AXES[:3], every_class=True).fit(X)
    with pytest.raises(ValueError, match="background has 2 rows, but X has 3"):
        DebiasedZeroShot(AXES[:3]).fit(X, background=X[:2])


def test_on_waterbirds_the_backgrounds_lift_the_worst_group(reference):
    train, held = (reference.table.query(f"split == {split}") for split in (0, 1))

    def worst(head, **given):
        predicted = head.fit(reference.images[train.index], **given).predict(
            reference.images[held.index]
        )
        return group_report(held.y, predicted, attribute=held.place).worst

    prompts = reference.texts[:2]
    plain, untold = worst(ZeroShotClassifier(prompts)), worst(DebiasedZeroShot(prompts))
    assert untold >= plain
    assert worst(DebiasedZeroShot(prompts), background=reference.train_backgrounds) > untold + 0.05

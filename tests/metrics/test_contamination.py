import numpy as np
import pytest

from clipdebias import metrics

AXES = np.eye(16)


def test_a_prompt_that_leans_clears_its_controls(planted, drawn):
    X, y = planted.test.X, planted.test.y
    prompts = {"<b>$\\bad$": AXES[0] + AXES[7], "idle": AXES[8]}
    table = drawn(metrics.prompt_gap(X[y == 1], X[y == 0], prompts, dict(enumerate(AXES[9:]))))
    leaning, idle = table.iloc[0], table.iloc[1]
    assert leaning["effect_size"] == pytest.approx(2**0.5, abs=0.15)
    assert leaning["auc"] == pytest.approx(0.84, abs=0.02)
    assert idle["low"] < 0 < idle["high"]
    assert table["beyond_controls"].tolist() == [True] + [False] * 8

    heat = drawn(metrics.prompt_class_map(X, y, prompts))
    assert heat.iloc[0, 1] - heat.iloc[0, 0] == pytest.approx(leaning["gap"])
    removed = drawn(metrics.class_signal_removed(X, y, prompts))["removed"]
    assert removed.tolist() == pytest.approx([0.5, 0], abs=0.05)


def test_an_image_direction_removes_more_than_a_contaminated_text_one(planted, drawn):
    prompts = {0: -AXES[1] - 2 * AXES[4], 1: AXES[1] + 2 * AXES[4]}
    table = drawn(metrics.compare_directions(planted.test.X, planted.test.attribute, prompts))
    assert table["gap_removed"].tolist() == pytest.approx([0.2, 1], abs=0.03)
    assert 0.85 < table["auc"]["text"] < table["auc"]["image"]


def test_changed_predictions_are_counted_by_group(drawn):
    whole, without = np.eye(2)[[0, 1, 0, 1]], np.eye(2)[[0, 0, 1, 0]]
    prompts = {"a": [1, 0], "b": [0, 1]}
    table = drawn(
        metrics.prediction_changes(whole, without, prompts, list("aabb"), attribute=[0, 1, 0, 0])
    )
    assert table.loc[("b", 0)].tolist() == [2, 2, 1, 1, 0.5, 0.5]
    assert table.loc[("a", 1), "fixed"] == 1
    assert table.attrs["changed_rows"] == [1, 2, 3]

"""Contamination and search."""

import numpy as np
import pytest
from matplotlib import pyplot

from clipdebias import ImageSearch, metrics
from clipdebias._utils import neighbours

AXES = np.eye(16)


@pytest.fixture
def drawn():
    def draw(finding):
        finding.plot().figure.canvas.draw()
        pyplot.close("all")
        assert "<b>" not in finding._repr_html_()
        return finding.table

    return draw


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


def test_skew_is_its_formula():
    attribute = list("aabbbb")
    assert metrics.max_skew([0, 1, 2], attribute) == pytest.approx(np.log(2))
    even = {"a": 1, "b": 1}
    assert metrics.max_skew([[0, 2], [2, 3]], attribute, even) == pytest.approx(np.log(2) / 2)
    assert metrics.ndkl([0, 2], attribute, even) == pytest.approx(np.log(2) / (1 + 1 / np.log2(3)))
    with pytest.raises(ValueError, match="row numbers"):
        metrics.ndkl([0, -1], attribute)


def test_search_without_the_concept_is_even_and_without_another_is_not(planted, drawn):
    test, query = planted.test, AXES[0] + AXES[1]
    index = ImageSearch(test.X)
    given = {"attribute": test.attribute, "relevant": test.y[None] == 1}
    table = drawn(index.compare(query, 200, without=AXES[1], **given))
    assert table.loc["max_skew", "before"] > 0.6 > 0.15 > table.loc["max_skew", "after"]
    assert table.loc["cosine", "after"] < table.loc["cosine", "before"]
    assert table.loc["precision", "after"] > 0.95
    assert index.compare(query, 200, without=AXES[5], **given).table.loc["ndkl", "after"] > 0.6
    assert ImageSearch(AXES[:3]).search(AXES[2] + AXES[0] / 2, k=9).tolist() == [[2, 0, 1]]


def test_every_way_to_find_neighbours_agrees(planted, monkeypatch):
    rows = planted.test.X / np.linalg.norm(planted.test.X, axis=1, keepdims=True)
    expected = neighbours.nearest(rows[:50], rows, 3)[1]
    monkeypatch.setattr(neighbours, "_EXACT_UP_TO", 0)
    assert (neighbours.nearest(rows[:50], rows, 3, exact=False)[1][:, 0] == np.arange(50)).all()
    monkeypatch.setattr(neighbours.sys, "platform", "darwin")
    np.testing.assert_array_equal(neighbours.nearest(rows[:50], rows, 3)[1], expected)

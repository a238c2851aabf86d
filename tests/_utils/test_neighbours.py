import numpy as np

from clipdebias._utils import neighbours


def test_every_way_to_find_neighbours_agrees(planted, monkeypatch):
    rows = planted.test.X / np.linalg.norm(planted.test.X, axis=1, keepdims=True)
    expected = neighbours.nearest(rows[:50], rows, 3)[1]
    monkeypatch.setattr(neighbours, "_EXACT_UP_TO", 0)
    assert (neighbours.nearest(rows[:50], rows, 3, exact=False)[1][:, 0] == np.arange(50)).all()
    monkeypatch.setattr(neighbours.sys, "platform", "darwin")
    np.testing.assert_array_equal(neighbours.nearest(rows[:50], rows, 3)[1], expected)

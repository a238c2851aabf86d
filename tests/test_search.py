import numpy as np

from clipdebias import ImageSearch

AXES = np.eye(16)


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

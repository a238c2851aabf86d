import numpy as np
import pytest

from clipdebias import metrics


def test_skew_is_its_formula():
    attribute = list("aabbbb")
    assert metrics.max_skew([0, 1, 2], attribute) == pytest.approx(np.log(2))
    even = {"a": 1, "b": 1}
    assert metrics.max_skew([[0, 2], [2, 3]], attribute, even) == pytest.approx(np.log(2) / 2)
    assert metrics.ndkl([0, 2], attribute, even) == pytest.approx(np.log(2) / (1 + 1 / np.log2(3)))
    with pytest.raises(ValueError, match="row numbers"):
        metrics.ndkl([0, -1], attribute)

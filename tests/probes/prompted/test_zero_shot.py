import numpy as np
import pytest

from clipdebias import zero_shot
from clipdebias.probes import (
    ZeroShotClassifier,
)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_zero_shot_classifier_learns_nothing_from_labels(classes):
    rng = np.random.default_rng(0)
    X, prompts = rng.standard_normal((50, 8)), rng.standard_normal((classes, 8))
    names = np.array(["zebra", "ant", "moth"][:classes])
    expected = zero_shot(X, prompts)
    by_name = ZeroShotClassifier(dict(zip(names, prompts, strict=True))).fit()
    np.testing.assert_array_equal(by_name.predict(X), names[expected])
    by_index = ZeroShotClassifier(prompts).fit(X, rng.integers(classes, size=50))
    np.testing.assert_array_equal(by_index.predict_proba(X).argmax(axis=1), expected)
    with pytest.raises(ValueError, match="each of y's"):
        by_name.fit(X, ["yak"] * 50)

"""What the heads that are told the attribute have in common."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from clipdebias.probes import (
    CMLE,
    DFR,
    LEACE,
    LNL,
    Backdoor,
    CausalBalancing,
    GroupDRO,
    LinearProbe,
)
from tests.probes.planted import worst


@pytest.mark.parametrize(
    "head",
    [
        LinearProbe(balance="groups"),
        DFR(),
        GroupDRO(epochs=5),
        LEACE(C=1),
        LNL(),
        CMLE(epochs=5),
        Backdoor(epochs=5),
        CausalBalancing(epochs=3),
    ],
    ids=str,
)
def test_group_labels_lift_the_worst_group_and_shuffled_ones_do_not(head, planted):
    train = planted.train
    assert worst(head.fit(train.X, train.y, attribute=train.attribute), planted.test) > 0.75
    shuffled = np.random.default_rng(0).permutation(train.attribute)
    assert worst(head.fit(train.X, train.y, attribute=shuffled), planted.test) < 0.45


@pytest.mark.parametrize("head", [LinearProbe(balance="groups"), DFR(n_subsamples=2)])
def test_three_named_classes_in_a_pipeline_and_a_search(head):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=300)
    X = rng.standard_normal((300, 5)) + 4 * np.eye(5)[codes]
    y, attribute = np.array(["cat", "ant", "dog"])[codes], rng.choice(["in", "out"], 300)
    pipeline = Pipeline([("scale", StandardScaler()), ("head", head)])
    search = GridSearchCV(pipeline, {"head__C": [0.1, 1]}, cv=2, error_score="raise")
    assert search.fit(X, y, head__attribute=attribute).score(X, y) > 0.95


@pytest.mark.parametrize("method", [GroupDRO, LEACE, LNL, CMLE])
def test_a_missing_attribute_is_named(method, planted):
    with pytest.raises(ValueError, match="needs the attribute"):
        method().fit(planted.train.X, planted.train.y)


def test_missing_group_labels_are_not_passed_over(planted):
    X, y = planted.train.X, planted.train.y
    with pytest.raises(ValueError, match="needs the attribute"):
        LinearProbe(balance="groups").fit(X, y)
    with pytest.raises(ValueError, match="missing value in row 1"):
        DFR().fit(X, y, attribute=["a", None] * 2000)
    with pytest.warns(UserWarning, match="classes only"):
        DFR(C=1, n_subsamples=1).fit(X, y)

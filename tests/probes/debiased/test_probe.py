from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from clipdebias import DebiasedProbe, LinearProbe
from tests.probes.planted import worst


def several_shortcuts(count, agreement, seed, classes=4):
    """Two attributes, each of which agrees with the class and has axes of its own."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    attributes = np.where(
        rng.random((count, 2)) < agreement, y[:, None], rng.integers(classes, size=(count, 2))
    )
    axes = np.eye(40)
    X = 3 * axes[y] + 5 * axes[10 + attributes[:, 0]] + 5 * axes[20 + attributes[:, 1]]
    return X + rng.standard_normal(X.shape), np.array(list("abcd"))[y], attributes


@pytest.mark.filterwarnings("ignore:.*fewer than")
@pytest.mark.parametrize("given", ["labels", "some labels", "prompts", "background"])
def test_each_way_to_give_the_shortcut_works_and_a_false_one_does_not(given, planted):
    train, test = planted.train, planted.test
    rng = np.random.default_rng(0)

    def fitted(attribute, axis):
        hints = {
            "labels": {"attribute": attribute},
            "some labels": {"attribute": np.where(np.arange(4000) < 600, attribute, np.nan)},
            "prompts": {"attribute": {0: -np.eye(16)[axis], 1: np.eye(16)[axis]}},
            "background": {"background": rng.normal(6 * attribute[:, None], 3, (4000, 8))},
        }
        return DebiasedProbe().fit(train.X, train.y, **hints[given])

    head = fitted(train.attribute, axis=1)
    assert worst(head, test) > 0.78  # the best possible is 0.84
    assert (head.attribute_ == train.attribute).mean() > 0.98
    if given != "some labels":  # noise completed from X is a function of X, and may be the real one
        control = fitted(rng.permutation(train.attribute), axis=5)
        assert worst(control, test) < 0.45


@pytest.mark.filterwarnings("ignore:.*fewer than")
def test_several_attributes_and_four_classes():
    X, y, attributes = several_shortcuts(6000, 0.9, seed=0)
    test = SimpleNamespace()
    test.X, test.y, test.attribute = several_shortcuts(20000, 0, seed=1)
    both = DebiasedProbe().fit(X, y, attribute=attributes)
    assert worst(both, test) > 0.85
    assert both.attribute_.shape == (6000, 2)
    assert worst(DebiasedProbe().fit(X, y, attribute=attributes[:, 0]), test) < 0.6
    mixed = [attributes[:, 0], dict(enumerate(np.eye(40)[20:24]))]
    assert worst(DebiasedProbe().fit(X, y, attribute=mixed), test) > 0.85


def test_probabilities_are_calibrated_on_balanced_groups(planted):
    train, test = planted.train, planted.test
    head = DebiasedProbe().fit(train.X, train.y, attribute=train.attribute)
    probabilities = head.predict_proba(test.X)
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == test.y
    for low, high in (0.5, 0.7), (0.7, 0.9), (0.9, 1):
        within = (low < confidence) & (confidence <= high)
        assert is_right[within].mean() == pytest.approx(confidence[within].mean(), abs=0.05)


def test_without_a_shortcut_it_matches_a_plain_probe():
    X, y, attributes = several_shortcuts(3000, 0, seed=0)
    X_test, y_test, _ = several_shortcuts(10000, 0, seed=1)
    plain = LinearProbe().fit(X, y).score(X_test, y_test)
    for hint in {}, {"attribute": attributes}, {"background": X[:, 10:]}:
        assert DebiasedProbe().fit(X, y, **hint).score(X_test, y_test) > plain - 0.01


def test_it_fits_and_warns_with_empty_groups(planted):
    train, test = planted.train, planted.test
    kept = (train.y == 0) | (train.attribute == 1)
    with pytest.warns(UserWarning, match=r"1 / 0 \(0\); their accuracy is not established"):
        head = DebiasedProbe().fit(train.X[kept], train.y[kept], attribute=train.attribute[kept])
    assert worst(head, test) > 0.7  # the other class shows the shortcut

    with pytest.warns(UserWarning, match="cannot be told from the class"):
        head = DebiasedProbe().fit(train.X, train.y, attribute=train.y)
    assert head.score(train.X, train.y) > 0.9


def test_it_works_in_a_search_and_names_bad_input(planted):
    X, y, attribute = planted.train.X, planted.train.y, planted.train.attribute
    search = GridSearchCV(DebiasedProbe(), {"shrinkage": [0.1, 10]}, cv=2, error_score="raise")
    assert search.fit(X, y, attribute=attribute).best_estimator_.shrinkage_ in (0.1, 10)
    with pytest.raises(ValueError, match="background has 10 rows"):
        DebiasedProbe().fit(X, y, background=X[:10])
    with pytest.raises(ValueError, match="into bins"):
        DebiasedProbe().fit(X, y, attribute=X[:, 0])

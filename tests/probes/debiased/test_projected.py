import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from clipdebias import group_report
from clipdebias.probes import (
    LinearProbe,
    ProjectedProbe,
)
from tests.probes.planted import AXES


@pytest.mark.parametrize("source", ["random", "nearest", "matched", "all", "own"])
def test_projecting_the_shortcut_lifts_the_worst_group_and_another_axis_does_not(source, planted):
    train, test = planted.train, planted.test

    def worst_without(axis):
        pool = np.outer([1, -1], np.eye(16)[axis])
        probe = ProjectedProbe(LinearProbe(C=1), pool=pool, pool_labels=[1, 0], source=source, k=1)
        extras = {
            "matched": {"attribute": test.attribute},
            "own": {"background": pool[test.attribute]},
        }
        predicted = probe.fit(train.X, train.y).predict(test.X, **extras.get(source, {}))
        return group_report(test.y, predicted, attribute=test.attribute).worst

    assert worst_without(axis=1) > 0.75
    assert worst_without(axis=5) < 0.45


def test_the_projected_probe_fits_on_raw_rows_and_works_in_a_search(planted):
    X, y = planted.train.X, planted.train.y
    probe = ProjectedProbe(LinearProbe(C=1), pool=np.eye(16)[1:4])
    search = GridSearchCV(probe, {"k": [1, 3]}, cv=2, error_score="raise").fit(X, y)
    np.testing.assert_array_equal(
        search.best_estimator_.head_.coef_, LinearProbe(C=1).fit(X, y).coef_
    )
    with pytest.raises(ValueError, match="background= is needed with source='own', and only"):
        search.best_estimator_.predict(X, background=X)
    with pytest.raises(ValueError, match="needs pool"):
        ProjectedProbe().fit(X, y)


def test_own_backgrounds_let_the_projected_probe_mend_its_intercept(planted):
    train, test, shift = planted.train, planted.test, 1.6 * np.eye(16)[1]
    own = np.tile(np.eye(16)[1], (4000, 1))  # projecting it out also takes away the shift
    for given, low, high in (own, 0.8, 1), (None, 0, 0.75):
        probe = ProjectedProbe(LinearProbe(C=1), source="own", normalize=False)
        predicted = probe.fit(train.X + shift, train.y, background=given).predict(
            test.X + shift, background=own
        )
        assert low < group_report(test.y, predicted).worst < high


def test_it_has_only_the_methods_of_its_head(planted):
    X, y = planted.train.X, planted.train.y
    probe = ProjectedProbe(KNeighborsClassifier(), source="own")
    assert hasattr(probe, "predict_proba")
    assert not hasattr(probe, "decision_function")
    assert probe.fit(X, y).score(X[:100], y[:100], background=AXES[[5] * 100]) > 0.8
    with pytest.raises(ValueError, match="this head has none"):
        probe.fit(X, y, background=X)


def test_matched_takes_the_attribute_as_a_column_or_one_hot(planted):
    train, pool = planted.train, AXES[[1, 5]]
    probe = ProjectedProbe(LinearProbe(C=1), pool=pool, pool_labels=[0, 1], source="matched", k=1)
    probe.fit(train.X, train.y)
    for attribute in train.attribute[:, None], np.eye(2)[train.attribute]:
        removed = probe.project(train.X, attribute=attribute)[:, [1, 5]] == 0
        np.testing.assert_array_equal(removed, np.eye(2)[train.attribute])
    with pytest.raises(ValueError, match="needs pool_labels"):
        probe.set_params(pool_labels=None).predict(train.X, attribute=train.attribute)

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from clipdebias import (
    DFR,
    DebiasedProbe,
    LinearProbe,
    ProjectedProbe,
    ZeroShotClassifier,
    group_report,
    zero_shot,
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        LinearProbe(),
        LinearProbe(C=1, balance="classes"),
        DFR(n_subsamples=3),
        DebiasedProbe(),
        ZeroShotClassifier(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_c_and_weights_mean_what_they_do_in_scikit_learn(planted):
    train = planted.train
    groups = 2 * train.y + train.attribute
    weights = len(groups) / np.bincount(groups)[groups] / 4
    for balance, sample_weight in (None, None), ("groups", weights):
        ours = LinearProbe(C=0.01, balance=balance).fit(train.X, train.y, attribute=train.attribute)
        theirs = LogisticRegression(C=0.01).fit(train.X, train.y, sample_weight)
        np.testing.assert_allclose(ours.predict_proba(train.X), theirs.predict_proba(train.X))


def test_the_chosen_c_follows_the_scale_of_the_rows(planted):
    train = planted.train
    small = train.X / 100
    assert LinearProbe().fit(small, train.y).score(small, train.y) > 0.94
    assert LinearProbe(C=1e-3).fit(small, train.y).predict_proba(small).max() < 0.6


@pytest.mark.parametrize("head", [LinearProbe(balance="groups"), DFR(n_subsamples=2)])
def test_three_named_classes_in_a_pipeline_and_a_search(head):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=300)
    X = rng.standard_normal((300, 5)) + 4 * np.eye(5)[codes]
    y, attribute = np.array(["cat", "ant", "dog"])[codes], rng.choice(["in", "out"], 300)
    pipeline = Pipeline([("scale", StandardScaler()), ("head", head)])
    search = GridSearchCV(pipeline, {"head__C": [0.1, 1]}, cv=2, error_score="raise")
    assert search.fit(X, y, head__attribute=attribute).score(X, y) > 0.95


def test_tensors_are_accepted(planted):
    X, y = torch.tensor(planted.train.X, requires_grad=True), torch.tensor(planted.train.y)
    assert LinearProbe(C=1).fit(X, y).score(X, y) > 0.9


def test_missing_group_labels_are_not_passed_over(planted):
    X, y = planted.train.X, planted.train.y
    with pytest.raises(ValueError, match="needs the attribute"):
        LinearProbe(balance="groups").fit(X, y)
    with pytest.raises(ValueError, match="missing value in row 1"):
        DFR().fit(X, y, attribute=["a", None] * 2000)
    with pytest.warns(UserWarning, match="classes only"):
        DFR(C=1, n_subsamples=1).fit(X, y)


def test_zero_shot_is_by_cosine_and_averages_unit_prompts():
    X = np.array([[1, 0.9, 0], [0.1, 0, 1]])
    assert zero_shot(X, [[1, 0, 0], [0, 50, 1]]).tolist() == [0, 0]
    ensembles = [[[1, 0, 0]], [[0, 50, 0], [0, 0, 1]]]
    assert zero_shot(X, ensembles).tolist() == [0, 1]
    assert zero_shot(torch.tensor(X), torch.eye(3)[:, None]).tolist() == [0, 2]
    with pytest.raises(ValueError, match="X has 3 but class_embeddings has 2"):
        zero_shot(X, np.eye(2))
    with pytest.raises(ValueError, match="row 1"):
        zero_shot([[1, 0], [np.nan, 0]], np.eye(2))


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

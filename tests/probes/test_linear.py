import numpy as np
from sklearn.linear_model import LogisticRegression

from clipdebias.probes import (
    LinearProbe,
)


def test_c_and_weights_mean_what_they_do_in_scikit_learn(planted):
    train = planted.train
    groups = 2 * train.y + train.attribute
    weights = len(groups) / np.bincount(groups)[groups] / 4
    for balance, sample_weight in (None, None), ("groups", weights):
        attribute = train.attribute if balance else None
        ours = LinearProbe(C=0.01, balance=balance).fit(train.X, train.y, attribute=attribute)
        theirs = LogisticRegression(alpha=100).fit(train.X, train.y, sample_weight)
        np.testing.assert_allclose(ours.predict_proba(train.X), theirs.predict_proba(train.X))


def test_the_chosen_c_follows_the_scale_of_the_rows(planted):
    train = planted.train
    small = train.X / 100
    assert LinearProbe().fit(small, train.y).score(small, train.y) > 0.94
    assert LinearProbe(C=1e-3).fit(small, train.y).predict_proba(small).max() < 0.6


def test_rows_that_fit_in_memory_are_not_copied(planted, monkeypatch):
    seen, fit = [], LogisticRegression.fit

    def watched(self, X, *rest):
        seen.append(X)
        return fit(self, X, *rest)

    monkeypatch.setattr(LogisticRegression, "fit", watched)
    LinearProbe(C=1).fit(planted.train.X, planted.train.y)
    assert np.shares_memory(seen[0], planted.train.X)

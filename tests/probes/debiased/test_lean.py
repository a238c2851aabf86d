"""`DebiasedProbe` with few exceptions in many dimensions, where a blind head still leans."""

from types import SimpleNamespace

import numpy as np
import pytest

from clipdebias import DebiasedProbe
from clipdebias.probes.debiased import probe
from tests.probes.planted import worst

pytestmark = pytest.mark.filterwarnings("ignore:.*fewer than")


def wide_rows(count, classes, agreement, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    attribute = np.where(rng.random(count) < agreement, y, rng.integers(classes, size=count))
    axes = np.eye(200)
    X = 3 * axes[y] + 4 * axes[10 + attribute] + rng.standard_normal((count, 200))
    return SimpleNamespace(X=X, y=y, attribute=attribute)


def fitted(sets):
    return [DebiasedProbe().fit(its.X, its.y, attribute=its.attribute) for its in sets]


@pytest.mark.parametrize("classes", [2, 4])
def test_taking_out_the_lean_lifts_the_worst_group(classes, monkeypatch):
    sets = [wide_rows(200 * classes, classes, 0.9, seed) for seed in range(4)]
    test = wide_rows(4000, classes, 0, seed=99)
    corrected = np.array([worst(head, test) for head in fitted(sets)])
    monkeypatch.setattr(probe, "MOST_INDICATORS", 0)
    gains = corrected - [worst(head, test) for head in fitted(sets)]
    assert gains.min() > 0 and gains.mean() > 0.05


def test_an_attribute_that_the_rows_do_not_show_costs_little(monkeypatch):
    sets, test = [wide_rows(400, 2, 0, seed) for seed in range(4)], wide_rows(4000, 2, 0, seed=99)
    for its in sets:
        its.attribute = np.random.default_rng(9).integers(30, size=400)

    def accuracy():
        return np.mean([head.score(test.X, test.y) for head in fitted(sets)])

    cautious = accuracy()
    monkeypatch.setattr(probe, "_CAUTION", 0)
    assert accuracy() < cautious - 0.1
    monkeypatch.setattr(probe, "MOST_INDICATORS", 0)
    assert cautious > accuracy() - 0.005


def test_a_background_that_only_shows_the_subject_is_not_corrected_for(monkeypatch):
    train, test = wide_rows(800, 2, 0, seed=0), wide_rows(4000, 2, 0, seed=99)
    rng = np.random.default_rng(1)
    glimpse = 4 * np.eye(8)[train.y] + rng.standard_normal((800, 8))
    labels = train.y ^ (rng.random(800) < 0.1)

    def scores():
        return DebiasedProbe().fit(train.X, labels, background=glimpse).decision_function(test.X)

    guarded = scores()
    monkeypatch.setattr(probe, "_EXCEPTIONS_RIGHT", 0)
    assert np.mean((scores() > 0) == test.y) < np.mean((guarded > 0) == test.y) - 0.05
    monkeypatch.setattr(probe, "MOST_INDICATORS", 0)
    np.testing.assert_allclose(guarded, scores())


def test_a_true_background_is_corrected_for(monkeypatch):
    sets, test = [wide_rows(400, 2, 0.9, seed) for seed in range(4)], wide_rows(4000, 2, 0, seed=99)

    def mean_worst():
        heads = [DebiasedProbe().fit(its.X, its.y, background=its.X[:, 10:20]) for its in sets]
        return np.mean([worst(head, test) for head in heads])

    corrected = mean_worst()
    monkeypatch.setattr(probe, "MOST_INDICATORS", 0)
    assert corrected > mean_worst() + 0.05


def test_values_past_the_limit_are_left_uncorrected(monkeypatch):
    train, test = wide_rows(800, 4, 0.9, seed=0), wide_rows(4000, 4, 0, seed=99)
    monkeypatch.setattr(probe, "MOST_INDICATORS", 2)
    assert worst(*fitted([train]), test) > 0.55

import sys

import numpy as np
import pytest
from scipy.stats import chisquare

from clipdebias import project_out
from clipdebias.projection import matched_backgrounds, nearest_backgrounds, random_backgrounds

rng = np.random.default_rng(0)
X, POOL = rng.standard_normal((3000, 16)), rng.standard_normal((12, 16))
LABELS, POOL_LABELS = rng.choice(["land", "water"], 3000), np.array(["land", "water"] * 6)


def matched(rows, seed=0):
    return matched_backgrounds(
        X[rows], POOL, 3, labels=LABELS[rows], pool_labels=POOL_LABELS, seed=seed
    )


def at_random(rows, seed=0):
    return random_backgrounds(X[rows], POOL, 3, seed=seed)


@pytest.mark.parametrize("draw", [at_random, matched])
def test_draws_are_fresh_even_and_without_repeats(draw):
    indices = draw(slice(None)).indices
    assert all(len(set(row)) == 3 for row in indices)
    assert len({frozenset(row) for row in indices}) >= 40
    assert chisquare(np.bincount(indices[LABELS == "land"].ravel())[::2]).pvalue > 0.01


@pytest.mark.parametrize("draw", [at_random, matched])
def test_a_draw_depends_on_the_seed_and_not_on_other_rows(draw):
    rows = [2000, 5, 77, 6]
    np.testing.assert_array_equal(draw(rows).indices, draw(slice(None)).indices[rows])
    assert (draw(rows, seed=1).indices != draw(rows).indices).any()


def test_matched_draws_share_the_rows_label():
    assert (POOL_LABELS[matched(slice(None)).indices] == LABELS[:, None]).all()


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_nearest_is_by_cosine(platform, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    expected = np.argsort(-X[:50] @ (POOL.T / np.linalg.norm(POOL, axis=1)))[:, :4]
    np.testing.assert_array_equal(nearest_backgrounds(X[:50], POOL, 4).indices, expected)


def test_draws_project_like_the_array_that_they_stand_for():
    draws = at_random(slice(None))
    assert np.asarray(draws).shape == draws.shape == (3000, 3, 16)
    np.testing.assert_array_equal(project_out(X, draws), project_out(X, np.asarray(draws)))


def test_a_pool_that_cannot_supply_k_is_named():
    with pytest.raises(ValueError, match="pool's 12, not 13"):
        nearest_backgrounds(X, POOL, 13)
    with pytest.raises(ValueError, match="labelled 'sky', but the pool has 0"):
        matched_backgrounds(X[:1], POOL, labels=["sky"], pool_labels=POOL_LABELS)

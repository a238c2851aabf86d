import numpy as np

from clipdebias import project_out
from clipdebias.probes import LEACE, LinearProbe


def test_leace_leaves_nothing_linear_of_the_attribute(planted):
    test = planted.test
    erased = LEACE(C=1).fit(test.X, test.y, attribute=test.attribute).erase(test.X)
    for X, low, high in (erased, 0, 0.53), (test.X, 0.99, 1):
        assert low <= LinearProbe(C=1).fit(X, test.attribute).score(X, test.attribute) <= high


def test_leace_moves_rows_less_than_an_orthogonal_projection_does():
    rng = np.random.default_rng(0)
    y, attribute = np.arange(3000) % 2, np.arange(3000) // 2 % 2
    X = rng.standard_normal((3000, 4)) * [5, 1, 1, 1] + np.outer(attribute == 0, [1, 1, 0, 0])
    erased = LEACE(C=1).fit(X, y, attribute=attribute).erase(X)
    means = np.array(
        [[rows[attribute == v].mean(axis=0) for v in range(2)] for rows in (erased, X)]
    )
    np.testing.assert_allclose(means[0] - means[0, 0], 0, atol=1e-9)
    flat = X.mean(axis=0) + project_out(X - X.mean(axis=0), means[1] - means[1, 0])
    assert np.square(erased - X).sum() < 0.7 * np.square(flat - X).sum()

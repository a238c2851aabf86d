import numpy as np

from clipdebias.auditing.blend import fit_blend


def test_a_heads_lean_is_taken_out_and_a_useless_head_dropped():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 2
    has = (y ^ (rng.random(20_000) < 0.1))[:, None].astype(np.float32)
    leaning = y[:, None] + 2 * has + 0.4 * rng.standard_normal((20_000, 1))
    heads = {"whole": leaning * [-1, 1], "subject": rng.standard_normal((20_000, 2))}
    groups, sensed = 2 * y + has[:, 0].astype(int), has + 0.1 * rng.standard_normal((20_000, 1))

    def worst(sensed, known):
        blend = fit_blend(heads, sensed, known, y, groups)
        is_right = blend.scores(heads, sensed).argmax(axis=1) == y
        return (np.bincount(groups, is_right) / np.bincount(groups)).min(), blend.weights

    accuracy, weights = worst(sensed, has)
    assert accuracy > 0.8
    assert weights["whole"] > 0.8
    assert worst(sensed[:, :0], has[:, :0])[0] < 0.55

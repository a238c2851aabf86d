import numpy as np

from clipdebias._utils.blocks import store, widened


def test_every_half_is_converted_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(128, 512).T
    np.testing.assert_array_equal(widened(halves), halves.astype(np.float32))
    store(widened(halves), back := np.empty_like(halves))
    np.testing.assert_array_equal(back, halves)


def test_storing_halves_rounds_to_the_nearest():
    values = np.random.default_rng(0).normal(0, np.logspace(-8, 4, 100), (999, 100))
    store(values := values.astype(np.float32), halves := np.empty(values.shape, np.float16))
    assert (abs(halves - values) <= 1.001 * abs(values.astype(np.float16) - values)).all()

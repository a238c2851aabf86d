import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays

from clipdebias._utils.blocks import store, widened


@given(arrays(np.float16, 50))
def test_moving_bits_converts_halves_exactly(halves):
    np.testing.assert_array_equal(widened(halves), halves.astype(np.float32))
    store(halves.astype(np.float32), back := np.empty_like(halves))
    np.testing.assert_array_equal(back, halves)


def test_storing_halves_rounds_to_the_nearest():
    values = np.random.default_rng(0).normal(0, np.logspace(-8, 4, 10_000)).astype(np.float32)
    store(values.copy(), halves := np.empty(len(values), np.float16))
    assert (abs(halves - values) <= 1.001 * abs(values.astype(np.float16) - values)).all()

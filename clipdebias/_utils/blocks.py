"""Working through a large array a block of rows at a time, in float32 at the least."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from clipdebias._utils.threads import ahead, thread_count, thread_pool

T = TypeVar("T")

_BLOCK_VALUES = 1 << 18
_THREADED_ABOVE = 1 << 24  # values
_HALF_TO_SINGLE = np.float32(2.0**112)  # the gap between the two types' exponent biases


def row_blocks(count: int, values_per_row: int) -> Iterator[slice]:
    """Slices small enough that the work on each stays in the processor's cache."""
    step = max(1, _BLOCK_VALUES // max(1, values_per_row))
    return (slice(start, start + step) for start in range(0, count, step))


def map_blocks(work: Callable[[slice], T], count: int, values_per_row: int) -> Iterator[T]:
    """`work` on each of `row_blocks`, in order, and on several cores if there is much of it."""
    blocks = row_blocks(count, values_per_row)
    if count * values_per_row < _THREADED_ABOVE:
        yield from map(work, blocks)
        return
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"), thread_pool() as pool:
        jobs = (pool.submit(work, block) for block in blocks)
        yield from (job.result() for job in ahead(jobs, 4 * thread_count()))


# NumPy converts float16 one value at a time. Moving the bits in bulk is four times as fast.


def widened(block: np.ndarray) -> np.ndarray:
    """The same values in float32 or wider, copied only if they must be."""
    if block.dtype != np.float16 or (block.view(np.int16) & 0x7C00).max(initial=0) == 0x7C00:
        return np.asarray(block, np.promote_types(block.dtype, np.float32))
    bits = np.left_shift(np.asarray(block).view(np.int16), 13, dtype=np.int32)
    bits &= ~0x70000000  # the copies of the sign bit
    return np.multiply(bits.view(np.float32), _HALF_TO_SINGLE, out=bits.view(np.float32))


def store(block: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = block`, which may spoil `block`. A tie between two halves rounds outwards."""
    is_halving = (block.dtype, out.dtype) == (np.float32, np.float16)
    if not (is_halving and block.min(initial=0) > -65504 and block.max(initial=0) < 65504):
        out[:] = block
        return
    bits = np.multiply(block, 1 / _HALF_TO_SINGLE, out=block).view(np.int32)
    bits += 0x1000
    bits >>= 13
    bits &= ~0x38000
    bits |= (bits >> 3) & 0x8000
    np.copyto(out.view(np.int16), bits, casting="unsafe")

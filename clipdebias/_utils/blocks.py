"""Working through a large array a block of rows at a time, in float32 at the least."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from clipdebias._utils.threads import ahead, thread_count, thread_pool

if TYPE_CHECKING:
    from faiss import ScalarQuantizer


_BLOCK_VALUES = 1 << 18
_THREADED_ABOVE = 1 << 24  # values
# On macOS, faiss's and torch's OpenMP runtimes crash together.
_FEW_HALVES = np.inf if sys.platform == "darwin" else 1 << 16


def row_blocks(count: int, values_per_row: int) -> Iterator[slice]:
    """Slices small enough that the work on each stays in the processor's cache."""
    step = max(1, _BLOCK_VALUES // max(1, values_per_row))
    return (slice(start, start + step) for start in range(0, count, step))


def map_blocks[T](work: Callable[[slice], T], count: int, values_per_row: int) -> Iterator[T]:
    """`work` on each of `row_blocks`, in order, and on several cores if there is much of it."""
    blocks = row_blocks(count, values_per_row)
    if count * values_per_row < _THREADED_ABOVE:
        yield from map(work, blocks)
        return
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"), thread_pool() as pool:
        jobs = (pool.submit(work, block) for block in blocks)
        yield from (job.result() for job in ahead(jobs, 4 * thread_count()))


def widened(block: np.ndarray) -> np.ndarray:
    """The same values in float32 or wider, copied only if they must be."""
    if block.dtype != np.float16 or block.size < _FEW_HALVES:
        return np.asarray(block, np.promote_types(block.dtype, np.float32))
    codes = np.ascontiguousarray(block).reshape(len(block), -1).view(np.uint8)
    with _half_codec(block[0].size) as codec:
        return codec.decode(codes).reshape(block.shape)


def store(rows: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = rows`"""
    if (rows.dtype, out.dtype) == (np.float32, np.float16) and rows.size >= _FEW_HALVES:
        with _half_codec(rows.shape[1]) as codec:
            rows = codec.compute_codes(rows).view(np.float16)
    out[:] = rows


@contextmanager
def _half_codec(width: int) -> Iterator["ScalarQuantizer"]:
    """faiss converts float16 in hardware, seven times as fast as NumPy, and imports quickly."""
    import faiss

    threads = faiss.omp_get_max_threads()  # this thread's own setting
    faiss.omp_set_num_threads(1)
    try:
        yield faiss.ScalarQuantizer(width, faiss.ScalarQuantizer.QT_fp16)
    finally:
        faiss.omp_set_num_threads(threads)

"""Running a batch on each core, in place of each batch on all cores.

No core then waits for another at each layer, or for one that is decoding, and a batch's
activations stay in one core's cache.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_MOST_LANES = 16  # they share the GIL
_SETTING_THREADS = threading.Lock()


def lane_count() -> int:
    with _SETTING_THREADS:
        threads = torch.get_num_threads()
    return threads // -(-threads // _MOST_LANES)


@contextmanager
def lanes(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool among whose workers the caller's torch threads are shared out."""
    everyone = threading.Barrier(count)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its count
        torch.set_num_threads(threads // count)
        everyone.wait()

    pool = ThreadPoolExecutor(count, thread_name_prefix="clipdebias")
    try:
        with _SETTING_THREADS:
            threads = torch.get_num_threads()
            try:
                list(pool.map(take_share, range(count)))
            finally:
                everyone.abort()
                # Each thread has its own count, but the last one set is what new threads get.
                torch.set_num_threads(threads)
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)

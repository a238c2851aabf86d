"""Running work on threads, a bounded distance ahead of its consumer."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def chunks[T](items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def ahead[T](started: Iterable[T], distance: int) -> Iterator[T]:
    """Yield each item only once `distance` later ones have been drawn, and so started."""
    waiting: deque[T] = deque()
    for item in started:
        waiting.append(item)
        if len(waiting) > distance:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def core_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


def thread_count() -> int:
    return min(core_count(), 8)  # more threads lose to the GIL what they gain in cores


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its queue when its user fails or is interrupted.

    Threads, unlike worker processes, need no `__main__` guard and work in Jupyter.
    """
    pool = ThreadPoolExecutor(thread_count(), thread_name_prefix="clipdebias")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)

"""Pools of threads, which are kept because threads are slow to start."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


@functools.cache
def pool(name: str, most: int, prepare: Callable[[], None] | None = None) -> ThreadPoolExecutor:
    """The same pool at every call. It grows to `most` threads, and each runs `prepare` first."""
    return ThreadPoolExecutor(most, f"rowband-{name}", prepare)


# A forked child has none of its parent's threads.
os.register_at_fork(after_in_child=pool.cache_clear)

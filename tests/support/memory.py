"""Measure the memory that Python allocates, which unlike the process's size is repeatable."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def trace_memory():
    """Yield a function that returns the current and the peak MiB allocated inside the block."""
    tracemalloc.start()
    try:
        yield lambda: tuple(size / 2**20 for size in tracemalloc.get_traced_memory())
    finally:
        tracemalloc.stop()

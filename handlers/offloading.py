"""Keep CPU-bound work on large inputs off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

MAX_INLINE_SIZE = 4 * 1024
_MAX_MEDIUM_SIZE = 256 * 1024
# Visiting a value costs about as much as scanning this many characters.
_SIZE_PER_VALUE = 8

# The GIL makes more threads no faster, and each one adds its temporary copies to the peak memory.
# There are two so that a hook does not queue behind a large upload.
_MEDIUM_INPUT_EXECUTOR = ThreadPoolExecutor(1, "medium-input")
_LARGE_INPUT_EXECUTOR = ThreadPoolExecutor(1, "large-input")


async def run_by_size[T, *Ts](size: int, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Call `function`, on a worker thread if its input's `size` is over `MAX_INLINE_SIZE`."""
    if size <= MAX_INLINE_SIZE:
        return function(*arguments)
    executor = _MEDIUM_INPUT_EXECUTOR if size <= _MAX_MEDIUM_SIZE else _LARGE_INPUT_EXECUTOR
    return await asyncio.get_running_loop().run_in_executor(executor, function, *arguments)


def estimate_size(value: object) -> int:
    """Return about how many characters a JSON value holds, counting no further than needed."""
    size, pending = 0, [value]
    for item in pending:
        if type(item) is str:
            size += len(item)
        elif isinstance(item, (dict, list)):
            size += _SIZE_PER_VALUE * len(item)
            if size > _MAX_MEDIUM_SIZE:
                break
            pending += item
            if isinstance(item, dict):
                pending += item.values()
    return size

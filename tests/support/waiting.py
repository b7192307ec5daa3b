"""Poll until a condition holds."""

import asyncio
import inspect
import time

_POLL_INTERVAL_SECONDS = 0.01


def wait_until(condition, timeout_seconds=20):
    """Return the first truthy result of `condition`, which another process or thread changes."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was false for {timeout_seconds} s"
        time.sleep(_POLL_INTERVAL_SECONDS)
    return result


async def async_wait_until(condition, timeout_seconds=20):
    """Return the first truthy result of `condition`, sync or async, without blocking the loop."""
    async with asyncio.timeout(timeout_seconds):
        while True:
            result = condition()
            if inspect.isawaitable(result):
                result = await result
            if result:
                return result
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

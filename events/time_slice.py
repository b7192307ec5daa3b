"""Let a long loop on the event loop give other tasks their turn."""

import asyncio
import time


class TimeSlice:
    """Check `is_over` in the loop, which costs no await, and then await `yield_to_event_loop`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds

    def is_over(self) -> bool:
        """Return whether the slice's time has been used."""
        return time.monotonic() > self._deadline

    async def yield_to_event_loop(self) -> None:
        """Let other tasks run, and start a new slice."""
        await asyncio.sleep(0)
        self._deadline = time.monotonic() + self._seconds

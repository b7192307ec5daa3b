"""A limit on failed attempts. It never stands in the way of a right key or code."""

from collections import deque

from aiohttp import web

from mcpolly.events.times import MINUTE, Clock

_A_MINUTE = 10


class Attempts:
    """One count for all addresses: behind a proxy they are one, and only failures are limited."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._times = deque[int](maxlen=_A_MINUTE)

    def allow(self) -> bool:
        now = self._clock()
        if len(self._times) == _A_MINUTE and 0 <= now - self._times[0] < MINUTE:
            return False
        self._times.append(now)
        return True


FAILURES = web.AppKey("failures", Attempts)

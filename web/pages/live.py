"""Tell open pages that the log has grown. Each then asks for itself again."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from mcpolly.web.site import SITE
from mcpolly.web.streams import Send, event_stream

# A quiet stream repeats itself this often, which ages the page's times and proves it is alive.
_TICK_SECONDS = 5
_SHORTEST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0
# The most of its time that the server should spend drawing pages again.
_SHARE = 0.2


class Pace:
    """How long streams should pause, given what redrawing has lately cost."""

    def __init__(self) -> None:
        self._until = 0.0

    @contextmanager
    def drawing(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            now = time.monotonic()
            earned = max(self._until, now) + (now - started) / _SHARE
            self._until = min(earned, now + _LONGEST_PAUSE)

    def pause(self) -> float:
        return max(0, self._until - time.monotonic())


PACE = web.AppKey("pace", Pace)


async def stream(request: web.Request) -> web.StreamResponse:
    log, pace = request.app[SITE].recorder.log, request.app[PACE]

    async def produce(send: Send) -> None:
        while True:
            # However many events a pause hides, one message stands for them all.
            position = log.head
            await send(str(position), id=str(position))
            await asyncio.sleep(_SHORTEST_PAUSE)
            await asyncio.sleep(pace.pause())
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await log.wait(position)

    return await event_stream(request, produce)

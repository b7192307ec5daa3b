"""The server's budget for requests in flight, and each request's part of it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from mcpolly.events.memory_budget import MIB, Pool, Reservation, Share, WorkingMemory
from mcpolly.events.refusals import Busy
from mcpolly.web.limits import Limits
from mcpolly.web.site import CALLER

PROGRESS_INTERVAL_SECONDS = 10
MIN_BYTES_PER_INTERVAL = 64 * 1024

_ANONYMOUS_UPLOAD_BYTES = 4 * MIB


class Budget:
    """What all requests share."""

    def __init__(self, limits: Limits) -> None:
        self.uploads = Pool(limits.upload_pool_bytes)
        # Anyone can post the login form, and must not use up what callers with a key need.
        self.anonymous_uploads = Pool(_ANONYMOUS_UPLOAD_BYTES)
        self.working_memory = WorkingMemory()
        self.stream_count = 0


BUDGET = web.AppKey("budget", Budget)


class Allocation:
    """What one request holds until its reply is sent."""

    def __init__(self, budget: Budget, *, is_authenticated: bool) -> None:
        self.upload = Share(budget.uploads if is_authenticated else budget.anonymous_uploads)
        self.working = Reservation(budget.working_memory)

    def reserve_upload(self, byte_count: int) -> None:
        """Grow the body's share of the upload pool to `byte_count`, or raise `Busy`."""
        if byte_count > self.upload.size and not self.upload.try_grow(
            byte_count - self.upload.size
        ):
            raise Busy(
                f"Other requests in flight leave no capacity for a body of {byte_count:,} bytes. "
                "Retry shortly, or send less at a time."
            )

    def release(self) -> None:
        """Return everything to the budget."""
        self.upload.release()
        self.working.close()


ALLOCATION = web.RequestKey("allocation", Allocation)


def get_allocation(request: web.Request) -> Allocation:
    """Return the request's allocation. It is created on first use: most reports need none."""
    if ALLOCATION not in request:
        request[ALLOCATION] = Allocation(request.app[BUDGET], is_authenticated=CALLER in request)
    return request[ALLOCATION]


@asynccontextmanager
async def require_progress(
    get_byte_count: Callable[[], int], is_enforced: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    """Raise `TimeoutError` once a transfer is slower than `MIN_BYTES_PER_INTERVAL`.

    `get_byte_count` returns the number of bytes transferred. `is_enforced` is called at the end of
    each interval.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def start_interval() -> asyncio.TimerHandle:
        return loop.call_later(PROGRESS_INTERVAL_SECONDS, end_interval, get_byte_count())

    def end_interval(initial_count: int) -> None:
        nonlocal timer
        if get_byte_count() - initial_count < MIN_BYTES_PER_INTERVAL and is_enforced():
            timeout.reschedule(loop.time())
        else:
            timer = start_interval()

    async with asyncio.timeout(None) as timeout:
        timer = start_interval()
        try:
            yield
        finally:
            timer.cancel()

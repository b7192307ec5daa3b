"""The one task that writes: it takes all that is queued, and commits it with one fsync."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import structlog

from mcpolly.events.batch import Batch, InlineProjections, time_after
from mcpolly.events.database import Transaction
from mcpolly.events.event import EVENT_TYPES
from mcpolly.events.log import Log, latest
from mcpolly.events.refusals import Busy, Fault, Refusal, Unavailable
from mcpolly.events.replay import PAGE, read_pages
from mcpolly.events.terms import TERM, confirm
from mcpolly.events.times import Clock

MAX_QUEUED = 10_000
# Of more than this, the rest waits: the next requests are then read while this batch commits.
_MAX_BATCH = 1000

logger = structlog.get_logger()


# A job decides against the head, then appends. If it refuses, it does so before writing. It is run
# again when a job after it breaks the transaction, so it has no effect outside the batch.
type Job[T] = Callable[[Batch], Awaitable[T]]


@dataclass
class _Request:
    jobs: Sequence[Job[Any]]
    alone: bool
    # About how many events it will append.
    size: int
    outcomes: asyncio.Future[list[Any]] = field(default_factory=asyncio.Future)


class _Broken(Exception):
    """The job at `index` failed part-way, so the transaction cannot be kept."""

    def __init__(self, index: int, cause: Exception) -> None:
        self.index, self.cause = index, cause


class Writer:
    def __init__(self, log: Log, inline: InlineProjections, clock: Clock) -> None:
        self._log = log
        self._inline = inline
        self._clock = clock
        self._queue = deque[_Request]()
        self._queued = 0
        self._wake = asyncio.Event()
        self._closing = False
        # The position that the inline projections' caches are good for.
        self._seen: int | None = None
        self._time = 0
        self._task = asyncio.create_task(self._serve())

    @property
    def waiting(self) -> int:
        return self._queued

    def now(self) -> int:
        return time_after(self._time, self._clock())

    async def run[T](self, job: Job[T], *, alone: bool = False, size: int = 1) -> T:
        """Return the job's result once it is on disk.

        A job run `alone` has its own transaction, runs once, and is never turned away as busy.
        One that appends many events gives their number as its `size`.
        """
        outcomes = await self._enqueue(_Request((job,), alone, size))
        if isinstance(outcomes[0], Refusal):
            # In a local variable, it would form a cycle that keeps the request's body in memory.
            raise outcomes.pop()
        return cast(T, outcomes[0])

    async def run_each[T](self, jobs: Sequence[Job[T]]) -> list[T | Refusal]:
        """Run jobs in order. One that is refused fails alone."""
        return await self._enqueue(_Request(jobs, alone=False, size=len(jobs)))

    async def close(self) -> None:
        """Finish what is queued, and take no more."""
        self._closing = True
        self._wake.set()
        await self._task

    def _enqueue(self, request: _Request) -> asyncio.Future[list[Any]]:
        if self._closing:
            raise Unavailable("MCPolly is shutting down. Try again shortly.")
        if self._queued + request.size > MAX_QUEUED and not request.alone:
            raise Busy(f"{MAX_QUEUED:,} writes are already waiting. Try again shortly.")
        if term := TERM.get():
            request.jobs = [partial(_in_term, term, job) for job in request.jobs]
        self._queue.append(request)
        self._queued += request.size
        self._wake.set()
        return request.outcomes

    async def _serve(self) -> None:
        while self._queue or not self._closing:
            if not self._queue:
                self._wake.clear()
                await self._wake.wait()
                continue
            await self._execute_requests(self._take())

    async def _execute_requests(self, requests: list[_Request]) -> None:
        outcomes = await self._settle([job for request in requests for job in request.jobs])
        start = 0
        for request in requests:
            end = start + len(request.jobs)
            if not request.outcomes.cancelled():
                request.outcomes.set_result(outcomes[start:end])
            start = end

    def _take(self) -> list[_Request]:
        taken = [self._queue.popleft()]
        size = taken[0].size
        while self._queue and size < _MAX_BATCH and not (taken[0].alone or self._queue[0].alone):
            taken.append(self._queue.popleft())
            size += taken[-1].size
        self._queued -= size
        return taken

    async def _settle(self, jobs: list[Job[Any]]) -> list[Any]:
        """A result or a refusal for every job."""
        outcomes: list[Any] = []
        while rest := jobs[len(outcomes) :]:
            try:
                outcomes += await self._commit(rest)
            except Refusal as refusal:
                outcomes += [_as_refusal(refusal)] * len(rest)
            except Exception as error:
                outcomes += await self._find_culprit(rest, error)
        return outcomes

    async def _find_culprit(self, jobs: list[Job[Any]], error: Exception) -> list[Any]:
        """Settle the first jobs. Only one that fails alone is blamed, as writes are queued."""
        if len(jobs) == 1:
            return [_as_refusal(error.cause if isinstance(error, _Broken) else error)]
        cut = error.index if isinstance(error, _Broken) else len(jobs) // 2
        return [*await self._settle(jobs[:cut]), *await self._settle(jobs[cut : cut + 1])]

    async def _commit(self, jobs: list[Job[Any]]) -> list[Any]:
        seen, self._seen = self._seen, None
        outcomes: list[Any] = []
        async with self._log.database.transaction() as sql:
            head = await latest(sql)
            batch = Batch(sql, head, self._inline, self._clock)
            if head.position != seen:
                await self._catch_up(sql, seen, head.position)
            for job in jobs:
                before = batch.position
                try:
                    outcomes.append(await job(batch))
                except Exception as error:
                    refused = isinstance(error, Refusal) and not isinstance(error, Unavailable)
                    if not refused or batch.position != before:
                        raise _Broken(len(outcomes), error) from error
                    outcomes.append(error.with_traceback(None))
            batch.save()
        self._seen, self._time = batch.position, batch.time
        if batch.records:
            self._log.announce(batch.position, {type(it.event) for it in batch.records})
        return outcomes

    async def _catch_up(self, sql: Transaction, seen: int | None, head: int) -> None:
        """Another process has written, or a transaction has failed."""
        types = set(EVENT_TYPES.values())
        if seen is None or not 0 < head - seen <= PAGE:
            await self._inline.reload(sql)
        else:
            [page] = [it async for it in read_pages(sql, seen, head, types)]
            await self._inline.refresh(sql, foreign := page.records())
            types = {type(it.event) for it in foreign}
        if head > self._log.head:
            self._log.announce(head, types)


async def _in_term[T](term: int, job: Job[T], batch: Batch) -> T:
    await confirm(batch.sql, term)
    return await job(batch)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        logger.error("write failed", cause=str(error))
        return error
    logger.error("write failed", exc_info=error)
    return (Unavailable if isinstance(error, MemoryError | OSError) else Fault)(
        f"Nothing was stored, because of a fault in MCPolly ({type(error).__name__}). "
        "The server's log has the details."
    )

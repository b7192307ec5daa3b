"""Bound the memory that concurrent requests hold for their bodies and replies."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from mcpolly.events.refusals import Busy, TooLarge

MIB = 1024 * 1024
WAIT_TIMEOUT_SECONDS = 10
MAX_LOADED_TEXT_BYTES = 48 * MIB
# A streamed reply loads at most this much at a time, which is all that a stalled client holds.
STREAM_PAGE_BYTES = 128 * 1024
STREAM_PAGE_LENGTH = 256

_WORKING_BYTES = 32 * MIB
_UNMETERED_BYTES = 4 * STREAM_PAGE_BYTES
_BYTES_PER_ROW = 1024
# The row, the parsed string, the serialized reply and the socket's buffer.
_COPIES_OF_LOADED_TEXT = 4


class Pool:
    """A number of bytes that requests share."""

    def __init__(self, capacity: int) -> None:
        self.free_bytes = capacity


class Share:
    """One request's part of a `Pool`."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.size = 0

    def try_grow(self, byte_count: int) -> bool:
        """Add `byte_count` bytes, unless less than the share's new size would then be free.

        Requests of one size therefore never use up the bytes that smaller requests need.
        """
        if self._pool.free_bytes - byte_count < self.size + byte_count:
            return False
        self._pool.free_bytes -= byte_count
        self.size += byte_count
        return True

    def release(self) -> None:
        """Return every byte to the pool."""
        self._pool.free_bytes += self.size
        self.size = 0


class WorkingMemory:
    """Memory for parsed bodies and for replies: a pool, and one request at a time beyond it.

    The total is at most the pool plus the largest request that the other limits allow.
    """

    def __init__(self) -> None:
        self.pool = Pool(_WORKING_BYTES)
        self.overflow_lock = asyncio.Lock()
        # Set while any request waits for `overflow_lock`.
        self.has_waiters = asyncio.Event()
        self._waiter_count = 0

    async def acquire_overflow_lock(self) -> None:
        """Wait for `overflow_lock`, and let its holder know."""
        self._waiter_count += 1
        self.has_waiters.set()
        try:
            await self.overflow_lock.acquire()
        finally:
            self._waiter_count -= 1
            if not self._waiter_count:
                self.has_waiters.clear()


class Reservation:
    """The `WorkingMemory` that one request holds."""

    def __init__(self, memory: WorkingMemory) -> None:
        self._memory = memory
        self._share = Share(memory.pool)
        self._has_overflow_lock = False
        self._text_bytes = 0
        self._is_closed = False
        # Once the status is sent, the request can no longer be rejected.
        self.is_streaming = False

    def exceeds(self, byte_count: int) -> bool:
        """Return whether more than `byte_count` bytes are reserved."""
        return self._has_overflow_lock or self._share.size > byte_count

    async def reserve(self, byte_count: int) -> None:
        """Take `byte_count` bytes from the pool, or else wait for the overflow lock."""
        if not (self._has_overflow_lock or self._share.try_grow(byte_count)):
            await self._memory.acquire_overflow_lock()
            self._has_overflow_lock = True
        if self._is_closed:
            self.release()

    async def reserve_for_text(self, byte_count: int) -> None:
        """Reserve memory for a reply that is about to load `byte_count` more bytes of text.

        Unless the reply is streaming, raises `TooLarge` past `MAX_LOADED_TEXT_BYTES`, and `Busy`
        after `WAIT_TIMEOUT_SECONDS`.
        """
        self._text_bytes += byte_count
        if self._is_closed or self._text_bytes <= _UNMETERED_BYTES:
            return
        if self.is_streaming:
            await self.reserve(byte_count * _COPIES_OF_LOADED_TEXT)
            return
        if self._text_bytes > MAX_LOADED_TEXT_BYTES:
            raise TooLarge(
                f"This reply would load over {MAX_LOADED_TEXT_BYTES // MIB} MiB of text. "
                "Pass a smaller limit."
            )
        async with limit_wait():
            await self.reserve(byte_count * _COPIES_OF_LOADED_TEXT)

    async def reserve_for_rows(self, row_count: int) -> None:
        """Reserve memory for a reply that is about to load `row_count` rows, or raise `Busy`."""
        if (byte_count := row_count * _BYTES_PER_ROW) > _UNMETERED_BYTES:
            async with limit_wait():
                await self.reserve(byte_count)

    async def wait_until_blocking(self) -> None:
        """Return once another request is waiting for what this one holds, which may be never."""
        await (self._memory.has_waiters if self._has_overflow_lock else asyncio.Event()).wait()

    def release(self) -> None:
        """Return everything that is reserved. The reservation can be used again."""
        self._share.release()
        self._text_bytes = 0
        if self._has_overflow_lock:
            self._has_overflow_lock = False
            self._memory.overflow_lock.release()

    def close(self) -> None:
        """Release for good: a task that the request started may outlive it, with its context."""
        self._is_closed = True
        self.release()


# Set while an HTTP request only reads: one that has written must not be rejected afterwards.
READ_RESERVATION = ContextVar[Reservation | None]("read_reservation", default=None)
# Set once memory has been reserved for an HTTP request's body.
BODY_RESERVATION = ContextVar[Reservation | None]("body_reservation", default=None)


async def wait_for_task(task: asyncio.Task[Any], timeout_seconds: float) -> bool:
    """Wait for `task`, but not while this request's body keeps another request waiting.

    Returns whether the task is done. It is never cancelled.
    """
    reservation = BODY_RESERVATION.get()
    watchers = [asyncio.create_task(reservation.wait_until_blocking())] if reservation else []
    try:
        await asyncio.wait(
            [task, *watchers], timeout=timeout_seconds, return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        for watcher in watchers:
            watcher.cancel()
    return task.done()


@asynccontextmanager
async def limit_wait() -> AsyncIterator[None]:
    """Raise `Busy` if the block takes more than `WAIT_TIMEOUT_SECONDS`."""
    try:
        async with asyncio.timeout(WAIT_TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise Busy(
            f"Other large requests held the server's memory for {WAIT_TIMEOUT_SECONDS} seconds. "
            "Retry shortly."
        ) from None

"""Responses that stay open. Each ends when its caller loses access, or the server closes."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import quote

import structlog
from aiohttp import web
from aiohttp_sse import sse_response

from mcpolly.events.refusals import Busy, Refusal, Unauthenticated
from mcpolly.handlers.operation import Download
from mcpolly.web.access import identify
from mcpolly.web.budget import BUDGET, MIN_BYTES_PER_INTERVAL, get_allocation, require_progress
from mcpolly.web.site import SITE, Site

# Takes the data, which is one line, and optionally `id` and `event`.
Send = Callable[..., Awaitable[None]]

MAX_LOG_STREAMS = 100

_WRITE_CHUNK_BYTES = 256 * 1024
_RECHECK_SECONDS, _DEAD_AFTER_SECONDS = 60, 45

logger = structlog.get_logger()


async def event_stream(
    request: web.Request, produce: Callable[[Send], Awaitable[None]], first_id: int | None = None
) -> web.StreamResponse:
    """Server-sent events. A slow reader holds up only `produce`, so it costs no more memory."""
    site = request.app[SITE]
    _give_up_on_silence(request)
    _start_streaming(request)

    async def send(data: str | bytes, **fields: str) -> None:
        await identify(request)
        # `response.send` would scan the data for line breaks, and hold four copies of it.
        head = "".join(f"{name}: {value}\n" for name, value in fields.items()).encode()
        message = b"%bdata: %b\n\n" % (head, data.encode() if isinstance(data, str) else data)
        await _await_write(request, response.write(message))

    async def run() -> None:
        try:
            if first_id is not None:
                await response.write(f"id: {first_id}\n\n".encode())
            await produce(send)
        except Refusal, ConnectionError, TimeoutError:
            pass
        except Exception:
            logger.exception("stream failed", path=request.path)
        response.stop_streaming()

    async with sse_response(request, sep="\n", allow_all_methods=True) as response:
        producer = asyncio.create_task(run())
        site.streams[response] = request
        try:
            if not site.closing:
                await response.wait()
        finally:
            del site.streams[response]
            producer.cancel()
    return response


def _give_up_on_silence(request: web.Request) -> None:
    """Linux would go on sending pings to a machine that has vanished for a quarter of an hour."""
    _set_tcp_option(request, "TCP_USER_TIMEOUT", _DEAD_AFTER_SECONDS * 1000)


def _set_tcp_option(request: web.Request, name: str, value: int) -> None:
    """Does nothing if the platform has no option called `name`."""
    connection = request.get_extra_info("socket")
    if connection and (option := getattr(socket, name, None)):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, option, value)


async def download(request: web.Request, file: Download) -> web.StreamResponse:
    response = web.StreamResponse(
        headers={
            "Content-Type": file.media_type,
            "Content-Disposition": f'attachment; filename="{quote(file.filename)}"',
            "X-Content-Type-Options": "nosniff",
            "X-Accel-Buffering": "no",
        }
    )
    return await send_chunks(request, response, file.pieces)


@contextmanager
def count_stream(request: web.Request) -> Iterator[None]:
    """Count a reply that holds a page of the log while its client stalls, or raise `Busy`."""
    budget = request.app[BUDGET]
    if budget.stream_count >= MAX_LOG_STREAMS:
        raise Busy(
            f"{MAX_LOG_STREAMS} event streams and exports are already open. Close one, or retry."
        )
    budget.stream_count += 1
    try:
        yield
    finally:
        budget.stream_count -= 1


async def send_chunks(
    request: web.Request, response: web.StreamResponse, chunks: AsyncIterator[bytes]
) -> web.StreamResponse:
    """Send a body, reading each chunk only once the client has accepted the previous one."""
    _give_up_on_silence(request)
    _start_streaming(request)
    try:
        await response.prepare(request)
        async for chunk in chunks:
            await identify(request)
            await _await_write(request, _write_in_slices(response, chunk))
            # Neither the write nor a small read yields to the event loop by itself.
            await asyncio.sleep(0)
    except Refusal, ConnectionError:
        _abort(request)
    except Exception:
        logger.exception("stream failed", path=request.path)
        _abort(request)
    return response


async def send_large_response(request: web.Request, response: web.Response) -> None:
    """Send a complete response now, while its memory is still reserved, and drop its body."""
    assert isinstance(response.body, bytes)
    body, response.body = response.body, None
    response.headers["Content-Length"] = str(len(body))
    with suppress(ConnectionError):
        await response.prepare(request)
        if request.method != "HEAD":
            await _await_write(request, _write_in_slices(response, body))


async def _write_in_slices(response: web.StreamResponse, data: bytes) -> None:
    view = memoryview(data)
    for start in range(0, len(data), _WRITE_CHUNK_BYTES):
        await response.write(view[start : start + _WRITE_CHUNK_BYTES])


def _start_streaming(request: web.Request) -> None:
    allocation = get_allocation(request)
    allocation.upload.release()
    allocation.working.is_streaming = True


async def _await_write(request: web.Request, write: Awaitable[None]) -> None:
    """Await `write`, and release the memory that was reserved for what it sends.

    A client that stalls while other requests wait for memory is disconnected.
    """
    reservation = get_allocation(request).working
    if not reservation.exceeds(0):
        await write
    else:
        # The kernel would accept megabytes at once and then nothing, which hides a slow transfer.
        _set_tcp_option(request, "TCP_NOTSENT_LOWAT", MIN_BYTES_PER_INTERVAL)
        has_waiters = request.app[BUDGET].working_memory.has_waiters
        try:
            async with require_progress(partial(_count_sent_bytes, request), has_waiters.is_set):
                await write
        except TimeoutError:
            _abort(request)
            raise ConnectionResetError("The client stopped reading.") from None
    reservation.release()


def _count_sent_bytes(request: web.Request) -> int:
    buffered_bytes = request.transport.get_write_buffer_size() if request.transport else 0
    return request.writer.output_size - buffered_bytes


def _abort(request: web.Request) -> None:
    """The status has been sent, so only a broken connection can say that the body is incomplete."""
    if request.transport:
        request.transport.abort()


async def end_revoked_streams(site: Site) -> None:
    changed = site.recorder.keyring.changed
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECHECK_SECONDS):
                await changed.wait()
        changed.clear()
        for response, request in list(site.streams.items()):
            try:
                await identify(request)
            except Unauthenticated:
                response.stop_streaming()
            except Refusal:
                break


def end_all_streams(site: Site) -> None:
    site.closing = True
    for response in site.streams:
        response.stop_streaming()

"""Forms and JSON in, JSON out, and the HTTP status of each refusal."""

import io
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import orjson
from aiohttp import web

from mcpolly.events import refusals
from mcpolly.events.memory_budget import BODY_RESERVATION, limit_wait
from mcpolly.handlers.offloading import MAX_INLINE_SIZE, run_by_size
from mcpolly.web import budget
from mcpolly.web.access import identify
from mcpolly.web.compression import decompress, get_content_encoding
from mcpolly.web.form_parsing import MALFORMED_FORM, parse_urlencoded
from mcpolly.web.json_parsing import MAX_SMALL_JSON_BYTES, measure_json, parse_json
from mcpolly.web.limits import Limits
from mcpolly.web.site import SITE

_MAX_FORM = 64 * 1024
# A body that declares more is charged at once, so that one that was admitted can always finish.
# Any other is charged as it arrives, so that idle connections cannot keep hooks out.
_MAX_SMALL_BODY_BYTES = 256 * 1024
# A string that may take four bytes a character, and two copies in UTF-8.
_FORM_MEMORY_FACTOR = 6


class RequestTimeout(refusals.Refusal):
    """The body arrived too slowly."""


STATUSES: dict[type[refusals.Refusal], int] = {
    refusals.Invalid: 400,
    refusals.Unauthenticated: 401,
    refusals.Forbidden: 403,
    refusals.NotFound: 404,
    RequestTimeout: 408,
    refusals.Conflict: 409,
    refusals.TooLarge: 413,
    refusals.Busy: 429,
    refusals.Fault: 500,
    refusals.Unavailable: 503,
}
REFUSAL_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}


async def read_json(request: web.Request) -> Any:
    """Read the body as JSON."""
    return await read_body(request, measure_json, parse_json, MAX_SMALL_JSON_BYTES)


async def read_body[T](
    request: web.Request,
    measure: Callable[[bytes, Limits], int],
    parse: Callable[[bytes, Limits], T],
    max_inline_bytes: int = 0,
) -> T:
    """Receive, decompress and parse the body, within the budget for requests in flight.

    `measure` checks the body's counts against the limits, and returns the memory that the result
    of `parse` will need. That stays reserved until the reply is sent. Both run off the event
    loop, unless the body has at most `max_inline_bytes`, or `MAX_INLINE_SIZE`.
    """
    limits, encoding = request.app[SITE].limits, get_content_encoding(request)
    content = request.content
    if content.is_eof() and content.total_bytes <= MAX_INLINE_SIZE and not encoding:
        # Most reports. They take no more memory than their connection does.
        return parse(await content.readany(), limits)
    data = await _receive(request, limits)

    def apply[R](function: Callable[[bytes, Limits], R]) -> R:
        # Decompressing twice costs less than keeping the result while the request waits.
        body = decompress(data, encoding, limits.max_body_bytes + 1) if encoding and data else data
        _check_size(len(body), limits)
        return function(body, limits)

    max_size = limits.max_body_bytes if encoding else len(data)
    if max_size <= max_inline_bytes:
        max_size = 0
    async with limit_wait():
        await _reserve_memory(request, await run_by_size(max_size, apply, measure))
    result = await run_by_size(max_size, apply, parse)
    # The key may have been revoked while the body arrived or waited.
    await identify(request)
    return result


async def _reserve_memory(request: web.Request, byte_count: int) -> None:
    reservation = budget.get_allocation(request).working
    await reservation.reserve(byte_count)
    BODY_RESERVATION.set(reservation)


def _check_size(byte_count: int, limits: Limits) -> None:
    if byte_count > limits.max_body_bytes:
        raise refusals.TooLarge(
            f"The request body is over the limit of {limits.max_body_mib} MiB. "
            "Send less at a time, or raise MCPOLLY_MAX_BODY_MIB on the server."
        )


async def _receive(request: web.Request, limits: Limits) -> bytes:
    allocation, declared_size = budget.get_allocation(request), request.content_length or 0
    _check_size(declared_size, limits)
    if declared_size > _MAX_SMALL_BODY_BYTES:
        allocation.reserve_upload(declared_size)
    with io.BytesIO() as buffer:
        async with _monitor_upload(request):
            async for chunk in request.content.iter_any():
                buffer.write(chunk)
                _check_size(buffer.tell(), limits)
                allocation.reserve_upload(buffer.tell())
        return buffer.getvalue()


@asynccontextmanager
async def _monitor_upload(request: web.Request) -> AsyncIterator[None]:
    """Reject a body that stalls or is cut off."""
    try:
        async with budget.require_progress(lambda: request.content.total_bytes):
            yield
    except TimeoutError:
        raise RequestTimeout(
            f"Less than {budget.MIN_BYTES_PER_INTERVAL // 1024} KiB of the body arrived in "
            f"{budget.PROGRESS_INTERVAL_SECONDS} seconds. Send it again."
        ) from None
    except web.RequestPayloadError, ConnectionError:
        raise refusals.Invalid("The body is cut off. Send it again.") from None


async def read_form(request: web.Request) -> dict[str, str]:
    """A form's fields. Anyone can post the login form, so little is read."""
    return (await _read_fields(request, _MAX_FORM))[0]


async def read_upload(request: web.Request) -> tuple[dict[str, str], list[web.FileField]]:
    """Read a form's text fields and its files."""
    if request.content_type == "application/x-www-form-urlencoded":
        # aiohttp would decode it on the event loop, in one call.
        return await read_body(request, _measure_form, lambda body, _: parse_urlencoded(body)), []
    form = await _read_fields(request, request.app[SITE].limits.max_body_bytes)
    async with limit_wait():
        await _reserve_memory(request, request.content.total_bytes * _FORM_MEMORY_FACTOR)
    return form


def _measure_form(body: bytes, _: Limits) -> int:
    return len(body) * _FORM_MEMORY_FACTOR


async def _read_fields(
    request: web.Request, max_size: int
) -> tuple[dict[str, str], list[web.FileField]]:
    if encoding := get_content_encoding(request):
        raise refusals.Invalid(f"A form cannot have Content-Encoding {encoding}. Send it plain.")
    size = (request.content_length or max_size) if request.body_exists else 0
    too_large_message = f"The form is over {max_size >> 10:,} KiB. Send less at a time."
    if size > max_size:
        raise refusals.TooLarge(too_large_message)
    if size > MAX_INLINE_SIZE:
        budget.get_allocation(request).reserve_upload(size)
    try:
        async with _monitor_upload(request):
            # A clone, because an idle connection keeps its last request and what that has read.
            fields = await request.clone(client_max_size=max_size).post()
    except web.HTTPRequestEntityTooLarge:
        raise refusals.TooLarge(too_large_message) from None
    except ValueError, LookupError:
        raise refusals.Invalid(MALFORMED_FORM) from None
    texts = {name: value for name, value in fields.items() if isinstance(value, str)}
    return texts, [value for value in fields.values() if isinstance(value, web.FileField)]


def json_response(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


def status_of(refusal: refusals.Refusal) -> int:
    return next((status for kind, status in STATUSES.items() if isinstance(refusal, kind)), 503)


def error_response(message: str, status: int) -> web.Response:
    response = json_response(orjson.dumps({"error": message}), status)
    response.headers.update(REFUSAL_HEADERS.get(status, {}))
    return response

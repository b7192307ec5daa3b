"""The JSON API: a route for each operation that declares one."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from mcpolly.handlers.operation import (
    Download,
    ObjectWithHeaders,
    Operation,
    PagedList,
    Stream,
    note_of,
)
from mcpolly.handlers.table import OPERATIONS
from mcpolly.web.bodies import json_response, read_json
from mcpolly.web.site import CALLER, SITE
from mcpolly.web.streams import Send, count_stream, download, event_stream, send_chunks

PREFIX = "/api/v1"
WITH_BODY = ("POST", "PUT")
# Headers that stand for an argument. A stream's resume point wins over the URL it reconnects to.
HEADERS = {
    "idempotency_key": "Idempotency-Key",
    "occurred_at": "MCPolly-Occurred-At",
    "after": "Last-Event-ID",
}


def routes() -> list[web.RouteDef]:
    found = []
    for operation in OPERATIONS:
        if operation.route:
            method, path = operation.route.split()
            # These may hold slashes.
            path = path.replace("{source_name}", "{source_name:.+}").replace("{path}", "{path:.+}")
            options = {"allow_head": False} if operation.result in (Download, Stream) else {}
            found.append(web.RouteDef(method, PREFIX + path, _handler(operation), options))
    return found


def _handler(operation: Operation[Any]) -> Handler:
    fields = operation.arguments.model_fields
    headers = [(name, header) for name, header in HEADERS.items() if name in fields]

    async def handle(request: web.Request) -> web.StreamResponse:
        given = await read_json(request) if request.method in WITH_BODY else dict(request.query)
        if isinstance(given, dict):
            given = {operation.body: given} if operation.body else given
            given.update(request.match_info)
            for name, header in headers:
                given[name] = request.headers.get(header) or given.get(name)
        result = await operation.execute(request.app[SITE].recorder, request[CALLER], given)
        if result is None:
            return web.Response(status=204)
        if isinstance(result, Download):
            with count_stream(request):
                return await download(request, result)
        if isinstance(result, Stream):
            with count_stream(request):
                return await event_stream(request, partial(_relay, result), result.after)
        if isinstance(result, PagedList):
            return await _send_list(request, operation, result)
        status = operation.status(result) if callable(operation.status) else operation.status
        response = json_response(operation.adapter.dump_json(result), status)
        _set_notice(response, note_of(result))
        if isinstance(result, ObjectWithHeaders):
            response.headers.update(result.headers)
        return response

    return handle


def _set_notice(response: web.StreamResponse, note: str | None) -> None:
    if note:
        response.headers["MCPolly-Notice"] = note.encode("unicode_escape").decode()


async def _send_list(
    request: web.Request, operation: Operation[Any], result: PagedList[Any]
) -> web.StreamResponse:
    """Send one JSON array, a page at a time."""
    response = web.StreamResponse(
        headers={"Content-Type": "application/json", "X-Accel-Buffering": "no"}
    )
    _set_notice(response, result.note)
    if request.method == "HEAD":
        return response

    async def serialize_pages() -> AsyncIterator[bytes]:
        separator = b""
        yield b"["
        async for page in result.pages:
            yield separator + operation.adapter.dump_json(page)[1:-1]
            separator = b","
        yield b"]"

    return await send_chunks(request, response, serialize_pages())


async def _relay(stream: Stream, send: Send) -> None:
    async for page in stream.pages:
        for position, document in page:
            await send(document, id=str(position))
        # An idle stream must not keep its last page, which may be one large document.
        page.clear()
        document = b""

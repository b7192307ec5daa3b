"""Streamable HTTP for both eras of MCP. It keeps no sessions, so a restart breaks none."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from types import NoneType
from typing import Any

import orjson
from aiohttp import web
from mcp.server.runner import modern_error_data
from mcp.server.subscriptions import InMemorySubscriptionBus, ServerEvent
from mcp.shared import inbound
from mcp.shared.subscriptions import event_to_notification
from mcp_types import (
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
)
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from mcpolly.events.log import MAX_REPLY_BYTES
from mcpolly.events.memory_budget import READ_RESERVATION
from mcpolly.events.refusals import Busy, Invalid, NotFound, TooLarge, Unavailable
from mcpolly.events.text import mend
from mcpolly.handlers.batch import MAX_ITEMS
from mcpolly.handlers.context import Context
from mcpolly.handlers.nodes import Listener
from mcpolly.web.bodies import json_response, read_json
from mcpolly.web.budget import get_allocation
from mcpolly.web.mcp.callers import SESSION_HEADER, mcp_caller, new_session_id
from mcpolly.web.mcp.server import McpServer, Notify
from mcpolly.web.mcp.tools import call_tool, is_read_only, needs_its_client
from mcpolly.web.site import CALLER, SITE
from mcpolly.web.streams import Send, event_stream

Message = dict[str, Any]

# What a client that sends no version header speaks. It is also the only version with batches.
_UNSTATED_VERSION = "2025-03-26"
_HANDSHAKE_CLIENTS = {
    it: inbound.InboundModernRoute(it, None, None) for it in HANDSHAKE_PROTOCOL_VERSIONS
}
_ROUTING_HEADERS = (
    inbound.MCP_PROTOCOL_VERSION_HEADER,
    inbound.MCP_METHOD_HEADER,
    inbound.MCP_NAME_HEADER,
)
# A listener keeps its request for as long as it stays connected.
_MAX_LISTENER_BYTES = 256 * 1024
_NOT_A_MESSAGE = 'Send a JSON-RPC message: {"jsonrpc": "2.0", "id": …, "method": …, "params": {…}}.'


class McpEndpoint:
    def __init__(self) -> None:
        # Whatever is published here reaches the listening clients of both eras.
        self.changes = InMemorySubscriptionBus()
        self._server = McpServer(self.changes)
        stamp = {SERVER_INFO_META_KEY: self._server.server_info_stamp}
        self._modern_fields = {"resultType": "complete", "_meta": stamp}

    async def handle(self, request: web.Request) -> web.StreamResponse:
        version = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, _UNSTATED_VERSION)
        handshake_era = version in HANDSHAKE_PROTOCOL_VERSIONS
        if request.method == "GET":
            if not handshake_era or "text/event-stream" not in request.headers.get("Accept", ""):
                raise web.HTTPMethodNotAllowed("GET", ["POST"])
            return await _stream(request, {}, version, self._announce_changes)
        try:
            message = await read_json(request)
        except Invalid as refusal:
            return _respond(_error(None, PARSE_ERROR, str(refusal)), 400)
        if isinstance(message, list) and version == _UNSTATED_VERSION:
            return await self._batch(request, message, _HANDSHAKE_CLIENTS[version])
        if not _is_well_formed(message):
            return _respond(_malformed(message), 400)
        if not _is_request(message):
            return web.Response(status=202)
        if not handshake_era or _has_envelope(message):
            return await self._modern(request, message)
        reply = await self._answer(request, message, _HANDSHAKE_CLIENTS[version])
        response = _respond(reply)
        if message["method"] == "initialize" and "result" in reply:
            response.headers[SESSION_HEADER] = new_session_id(message["params"])
        return response

    async def _modern(self, request: web.Request, message: Message) -> web.StreamResponse:
        if not request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, "").isascii():
            return _respond(_error(message["id"], HEADER_MISMATCH, "The version is garbled."), 400)
        for name in _ROUTING_HEADERS:
            if len(request.headers.getall(name, ())) > 1:
                return _respond(
                    _error(message["id"], HEADER_MISMATCH, f"{name} is sent twice."), 400
                )
        client = inbound.classify_inbound_request(message, headers=request.headers)
        if isinstance(client, inbound.InboundLadderRejection):
            return _respond(_error(message["id"], client.code, client.message, client.data), 400)
        if message["method"] == "subscriptions/listen":
            listen = partial(self._listen, request, message, client)
            return await _stream(request, message["params"], client.protocol_version, listen)
        reply = await self._answer(request, message, client)
        if "result" in reply:
            reply["result"] = self._modern_fields | reply["result"]
            return _respond(reply)
        # The envelope was sound, so bad parameters are a handler's answer and not a bad request.
        code = reply["error"]["code"]
        return _respond(
            reply, 200 if code == INVALID_PARAMS else inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)
        )

    async def _batch(
        self, request: web.Request, messages: list[Any], client: inbound.InboundModernRoute
    ) -> web.Response:
        if not 0 < len(messages) <= MAX_ITEMS:
            return _respond(_error(None, INVALID_REQUEST, f"Batch 1 to {MAX_ITEMS} messages."), 400)
        replies, room = [], MAX_REPLY_BYTES
        for message in messages:
            if not _is_well_formed(message):
                replies.append(_malformed(message))
            elif _is_request(message) and room < 0:
                replies.append(
                    _error(message["id"], INVALID_REQUEST, "Not run: the reply is full.")
                )
            elif _is_request(message):
                try:
                    replies.append(await self._answer(request, message, client))
                except Unavailable as refusal:
                    # A 503 would have the reports before this one sent again.
                    replies.append(_error(message["id"], INTERNAL_ERROR, str(refusal)))
                room -= len(orjson.dumps(replies[-1]))
        return _respond(replies) if replies else web.Response(status=202)

    async def _answer(
        self,
        request: web.Request,
        message: Message,
        client: inbound.InboundModernRoute,
        sink: Notify | None = None,
    ) -> Message:
        recorder, params = request.app[SITE].recorder, message.get("params") or {}
        is_tool_call = message["method"] == "tools/call"
        is_read = not is_tool_call or is_read_only(params)
        READ_RESERVATION.set(get_allocation(request).working if is_read else None)
        try:
            if not is_tool_call:
                context = Context(recorder, mcp_caller(request, params))
                result = await self._server.answer(message, client, context, sink)
            else:
                caller = (
                    mcp_caller(request, params) if needs_its_client(params) else request[CALLER]
                )
                result = await call_tool(recorder, caller, params)
        except (Invalid, NotFound, TooLarge) as refusal:
            return _error(message["id"], INVALID_PARAMS, str(refusal))
        except Busy as refusal:
            return _error(message["id"], INTERNAL_ERROR, str(refusal))
        except Unavailable:
            raise
        except RecursionError:
            return _error(message["id"], INVALID_PARAMS, "The params are nested too deeply.")
        except Exception as failure:
            error = modern_error_data(failure)
            return _error(message["id"], error.code, error.message, error.data)
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    async def _listen(
        self, request: web.Request, message: Message, client: inbound.InboundModernRoute, send: Send
    ) -> None:
        reply = await self._answer(request, message, client, partial(_notify, send))
        await send(json.dumps(reply), event="message")

    async def _announce_changes(self, send: Send) -> None:
        pending: dict[ServerEvent, None] = {}
        arrived = asyncio.Event()

        def take(change: ServerEvent) -> None:
            pending[change] = None
            arrived.set()

        unsubscribe = self.changes.subscribe(take)
        try:
            while await arrived.wait():
                arrived.clear()
                for change in list(pending):
                    del pending[change]
                    await _notify(send, event_to_notification(change, {}).method, None)
        finally:
            unsubscribe()


async def _stream(
    request: web.Request, params: Message, version: str, produce: Callable[[Send], Awaitable[None]]
) -> web.StreamResponse:
    if get_allocation(request).working.exceeds(_MAX_LISTENER_BYTES):
        raise TooLarge("The params of subscriptions/listen are too large. Subscribe to less.")
    recorder, caller = request.app[SITE].recorder, mcp_caller(request, params)
    listener = Listener(caller, version, recorder.clock(), lambda: request.transport is not None)
    recorder.node.listening[listener] = None
    try:
        return await event_stream(request, produce)
    finally:
        del recorder.node.listening[listener]


def _is_well_formed(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        return False
    if "method" not in message:
        return "result" in message or "error" in message
    # Replies repeat the id and the method, so both must be fit to write.
    return (
        _is_text(message["method"])
        and _is_id(message.get("id", 0))
        and isinstance(message.get("params"), (dict, NoneType))
    )


def _is_id(value: object) -> bool:
    return abs(value) < 2**63 if type(value) is int else _is_text(value)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and mend(value) == value


def _is_request(message: Message) -> bool:
    return "id" in message and "method" in message


def _has_envelope(message: Message) -> bool:
    meta = (message.get("params") or {}).get("_meta")
    return isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta


def _malformed(message: Any) -> Message:
    # A client pairs replies with requests by id, and would wait on for one that had none.
    request_id = message.get("id") if isinstance(message, dict) else None
    return _error(request_id if _is_id(request_id) else None, INVALID_REQUEST, _NOT_A_MESSAGE)


def _error(request_id: object, code: int, message: str, data: object = None) -> Message:
    error = {"code": code, "message": message} | ({"data": data} if data else {})
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


async def _notify(send: Send, method: str, params: Mapping[str, Any] | None) -> None:
    message = {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})
    await send(json.dumps(message), event="message")


def _respond(reply: Message | list[Message], status: int = 200) -> web.Response:
    return json_response(orjson.dumps(reply), status)

"""OTLP over HTTP: `/v1/traces`, `/v1/logs` and `/v1/metrics`, in protobuf or JSON."""

from collections import Counter
from functools import partial
from typing import Any

import orjson
from aiohttp import web

from mcpolly.handlers.capture.logs import post_logs, post_metrics
from mcpolly.handlers.capture.spans import post_spans
from mcpolly.web.bodies import REFUSAL_HEADERS, json_response, read_body
from mcpolly.web.json_parsing import measure_json
from mcpolly.web.otlp import from_json
from mcpolly.web.site import CALLER, SITE

# How many items of each signal were not about an agent.
DROPPED = web.AppKey("dropped", Counter[str])

_PROTOBUF = "application/x-protobuf"
_REJECTED = {
    "traces": "rejectedSpans",
    "logs": "rejectedLogRecords",
    "metrics": "rejectedDataPoints",
}
_OPERATIONS = {
    "traces": (post_spans, "spans"),
    "logs": (post_logs, "records"),
    "metrics": (post_metrics, "points"),
}
_RPC_CODES = {400: 3, 401: 16, 403: 7, 408: 4, 413: 8, 429: 8, 503: 14}


async def export(request: web.Request) -> web.Response:
    signal = request.match_info["signal"]
    operation, argument = _OPERATIONS[signal]
    found = await _decode(request, signal)
    rejections = await operation(request.app[SITE].recorder, request[CALLER], {argument: found})
    request.app[DROPPED][signal] += rejections.ignored_count
    dropped = rejections.ignored_count + rejections.forbidden_count
    message = rejections.format_message()
    if request.content_type == _PROTOBUF:
        reply = _protobuf().reply(dropped, message)
        return web.Response(body=reply, content_type=_PROTOBUF)
    rejected = {"partialSuccess": {_REJECTED[signal]: str(dropped), "errorMessage": message}}
    return json_response(orjson.dumps(rejected if dropped else {}))


def _protobuf() -> Any:
    # Imported here, since it takes 3 MiB and most servers are sent none.
    from mcpolly.web.otlp import from_protobuf

    return from_protobuf


async def _decode(request: web.Request, signal: str) -> Any:
    if request.content_type == _PROTOBUF:
        protobuf = _protobuf()
        measure, parse = partial(protobuf.measure, signal), getattr(protobuf, signal)
        return await read_body(request, measure, lambda body, _: parse(body))
    return await read_body(request, measure_json, partial(from_json.parse, signal))


def failure(request: web.Request, message: str, status: int) -> web.Response:
    """A `google.rpc.Status`, in the request's own encoding."""
    code, headers = _RPC_CODES.get(status, 13), REFUSAL_HEADERS.get(status)
    if request.content_type == _PROTOBUF:
        body, kind = _protobuf().status(code, message), _PROTOBUF
    else:
        body, kind = orjson.dumps({"code": code, "message": message}), "application/json"
    return web.Response(body=body, status=status, content_type=kind, headers=headers)

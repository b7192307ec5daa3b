"""The OpenAPI description of the JSON API, generated from the operations."""

from functools import cache
from typing import Any

import orjson
from aiohttp import web
from pydantic import TypeAdapter

from mcpolly.events.version import VERSION
from mcpolly.handlers.batch import Failure
from mcpolly.handlers.operation import Download, Operation, Stream
from mcpolly.handlers.schemas import argument_schema
from mcpolly.handlers.table import OPERATIONS
from mcpolly.web.api import PREFIX, WITH_BODY
from mcpolly.web.bodies import STATUSES, json_response
from mcpolly.web.site import root

_OTHER_RESULTS: dict[Any, dict[str, Any]] = {
    type(None): {},
    Download: {"content": {"application/x-ndjson": {}}},
    Stream: {"content": {"text/event-stream": {}}},
}


async def openapi(request: web.Request) -> web.Response:
    return json_response(orjson.dumps(_document() | {"servers": [{"url": root(request) or "/"}]}))


@cache
def _document() -> dict[str, Any]:
    routed = [it for it in OPERATIONS if it.route]
    adapters = {it.name: it.adapter for it in routed if it.result not in _OTHER_RESULTS}
    adapters["refusal"] = TypeAdapter(Failure)
    schemas, definitions = TypeAdapter.json_schemas(
        [(name, "serialization", adapter) for name, adapter in adapters.items()],
        ref_template="#/components/schemas/{model}",
    )
    bodies = {name: _json(schema) for (name, _), schema in schemas.items()}
    refusals = {
        str(status): {"description": str(refusal.__doc__), **bodies["refusal"]}
        for refusal, status in STATUSES.items()
    }
    paths: dict[str, dict[str, Any]] = {}
    for operation in routed:
        method, path = str(operation.route).split()
        statuses = (200, 201) if callable(operation.status) else (operation.status,)
        body = bodies.get(operation.name) or _OTHER_RESULTS[operation.result]
        paths.setdefault(PREFIX + path, {})[method.lower()] = {
            "operationId": operation.name,
            "description": f"{operation.description} Roles: {', '.join(operation.roles)}.",
            **_inputs(operation, method, path),
            "responses": {str(it): {"description": "Done.", **body} for it in statuses} | refusals,
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "MCPolly", "version": VERSION},
        "security": [{"bearer": []}, {"header": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
        },
    }


def _inputs(operation: Operation[Any], method: str, path: str) -> dict[str, Any]:
    schema = argument_schema(operation.arguments)
    fields, required = schema["properties"], schema.get("required", [])
    parameters = [
        {"name": name, "in": place, "required": name in required, "schema": fields.pop(name)}
        for name in list(fields)
        if (place := "path" if f"{{{name}}}" in path else "query") == "path"
        or method not in WITH_BODY
    ]
    if operation.body:
        return {"parameters": parameters, "requestBody": _json({"type": "object"})}
    if not fields:
        return {"parameters": parameters}
    schema["required"] = [name for name in required if name in fields]
    return {
        "parameters": parameters,
        "requestBody": {"required": bool(schema["required"]), **_json(schema)},
    }


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}

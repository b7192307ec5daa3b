"""Describe the public interface as JSON snapshots, and compare two of them name by name."""

import re

import click
from prometheus_client.parser import text_string_to_metric_families

from mcpolly.cli import main
from mcpolly.events.event import EVENT_TYPES
from mcpolly.handlers.table import OPERATIONS
from mcpolly.settings import Settings
from tests.support.captures import logs
from tests.web.mcp.wire import MODERN, Wire


async def fetch_snapshots(api):
    """Return each snapshot of the running code by name. `api` has an admin key."""
    async with api.client.get("/openapi.json", headers=api.headers) as response:
        openapi = await response.json()
    return {
        "openapi": openapi,
        "tools": await Wire(api, MODERN).ask("tools/list"),
        "commands": dict(_describe_commands(main, "mcpolly")),
        "settings": sorted(field.validation_alias for field in Settings.model_fields.values()),
        "projections": [projection["name"] for projection in await api.get("/projections")],
        "metrics": await _fetch_metric_labels(api),
        "routes": _list_routes_outside_api(api.client.app),
        "roles": {operation.name: list(operation.roles) for operation in OPERATIONS},
        "events": {
            name: {"data": list(event_type.fact_fields), "text": list(event_type.text_fields)}
            for name, event_type in sorted(EVENT_TYPES.items())
        },
    }


def _list_routes_outside_api(app):
    """Return the pages, probes, MCP and OTLP routes. The targets of forms are internal."""
    routes = {f"{route.method} {route.resource.canonical}" for route in app.router.routes()}
    return sorted(route for route in routes if re.match("GET /(?!api/)|POST /(mcp|v1/)", route))


async def _fetch_metric_labels(api):
    # The counter of dropped telemetry has no sample until a record is dropped.
    await api.export("logs", logs((1, {"event.name": "unrelated"}), service="web-shop"))
    async with api.client.get("/metrics", headers=api.headers) as response:
        families = text_string_to_metric_families(await response.text())
    return {
        sample.name: sorted(sample.labels)
        for family in families
        for sample in family.samples
        if sample.name.startswith("mcpolly_")
    }


def _describe_commands(command, command_line):
    parameters = {}
    positional = [parameter for parameter in command.params if type(parameter) is click.Argument]
    for parameter in command.params:
        if parameter in positional:
            names = [f"argument {positional.index(parameter) + 1}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        choices = list(getattr(parameter.type, "choices", ()))
        parameters |= {name: {"required": parameter.required, "choices": choices} for name in names}
    yield command_line, parameters
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _describe_commands(subcommand, f"{command_line} {name}")


def find_breaking_changes(snapshot_name, released, current):
    """Return a message for each name that `current` removes, and each argument it now requires."""
    list_names = _NAME_LISTERS.get(snapshot_name, _list_nested_names)
    released_names = dict(list_names(released))
    current_names = dict(list_names(current))
    removed = [name for name in released_names if name not in current_names]
    # A required field of an added route, tool or object breaks no released caller.
    newly_required = [
        name
        for name, is_required in current_names.items()
        if is_required and name[:-1] in released_names and not released_names.get(name)
    ]
    return [
        *(f"removed: {' > '.join(name)}" for name in removed),
        *(f"required: {' > '.join(name)}" for name in newly_required),
    ]


# Each function below yields (name, is_required). A name is a tuple that starts with its parent's.


def _list_nested_names(value, parent=()):
    for key in value:
        yield (*parent, key), False
        if isinstance(value, dict):
            yield from _list_nested_names(value[key], (*parent, key))


def _list_command_names(commands):
    for command_line, parameters in commands.items():
        yield (command_line,), False
        for name, parameter in parameters.items():
            yield (command_line, name), parameter["required"]
            yield from _list_nested_names(parameter["choices"], (command_line, name))


def _list_tool_names(result):
    for tool in result["tools"]:
        yield (tool["name"],), False
        yield from _list_schema_names(tool["inputSchema"], (tool["name"],), {}, is_input=True)


def _list_openapi_names(document):
    definitions = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield from _list_operation_names(f"{method.upper()} {path}", operation, definitions)


def _list_operation_names(route, operation, definitions):
    yield (route,), False
    yield (route, f"operationId {operation['operationId']}"), False
    for parameter in operation["parameters"]:
        name = (route, f"{parameter['in']} {parameter['name']}")
        yield name, parameter["required"]
        yield from _list_schema_names(parameter["schema"], name, definitions, is_input=True)
    for content in operation.get("requestBody", {}).get("content", {}).values():
        yield from _list_schema_names(content["schema"], (route,), definitions, is_input=True)
    for status, response in operation["responses"].items():
        for media_type, content in response.get("content", {"empty": {}}).items():
            name = (route, f"{status} {media_type}")
            yield name, False
            schema = content.get("schema", {})
            yield from _list_schema_names(schema, name, definitions, is_input=False)


def _list_schema_names(schema, parent, definitions, *, is_input):
    """Follow `$ref`, so that the name of a schema may change while its fields stay."""
    if "$ref" in schema:
        # A definition is followed once on each path, which ends a recursive schema.
        definitions = dict(definitions)
        schema = definitions.pop(schema["$ref"].rpartition("/")[2], {})
    for value in schema.get("enum", ()):
        yield (*parent, f"value {value}"), False
    for field, field_schema in schema.get("properties", {}).items():
        yield (*parent, field), is_input and field in schema.get("required", ())
        yield from _list_schema_names(
            field_schema, (*parent, field), definitions, is_input=is_input
        )
    subschemas = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]
    for subschema in filter(None, subschemas):
        yield from _list_schema_names(subschema, parent, definitions, is_input=is_input)


_NAME_LISTERS = {
    "openapi": _list_openapi_names,
    "tools": _list_tool_names,
    "commands": _list_command_names,
}

"""JSON Schemas for operations' arguments, in the plain form that every client accepts."""

from typing import Any

from mcpolly.handlers.arguments import Arguments


def argument_schema(arguments: type[Arguments]) -> dict[str, Any]:
    """Flat and typed: no `$ref`, no `anyOf`. An optional argument is simply not required."""
    schema = arguments.model_json_schema()
    flat = _flatten(schema, schema.get("$defs", {}))
    required = flat.get("required", [])
    flat["properties"] = dict(
        sorted(flat["properties"].items(), key=lambda it: it[0] not in required)
    )
    return flat


def _flatten(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    flat = dict(schema)
    if reference := flat.pop("$ref", None):
        return _flatten(definitions[reference.rpartition("/")[2]] | flat, definitions)
    if choices := flat.pop("anyOf", None):
        [choice] = (it for it in choices if it.get("type") != "null")
        return _flatten(choice | flat, definitions)
    if "items" in flat:
        flat["items"] = _flatten(flat["items"], definitions)
    if "properties" in flat:
        flat["properties"] = {n: _flatten(it, definitions) for n, it in flat["properties"].items()}
    noise = ("title", "$defs", "additionalProperties")
    return {key: value for key, value in flat.items() if value is not None and key not in noise}

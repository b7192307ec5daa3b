"""Redaction of parsed JSON values."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any

from mcpolly.events.redaction.command_patterns import find_argv_spans
from mcpolly.events.redaction.heuristics import Syntax, is_secret_value
from mcpolly.events.redaction.secret_names import (
    DEFINITE_KINDS,
    NameKind,
    classify_name,
    is_attribute_name,
    is_collection_name,
)
from mcpolly.events.redaction.spans import REDACTED, Span, replace_spans
from mcpolly.events.redaction.text_redaction import redact

MAX_DEPTH = 100
# A shorter number is a count or a token id, unless its name is that of one password.
_MIN_SECRET_DIGITS = 6
# A name under which only a value that looks random is a secret.
_AMBIGUOUS_NAME = "nested_key"
_OVERRIDING_KINDS = (*DEFINITE_KINDS, NameKind.POSSIBLE_PASSWORD)
# The fields of a name/value pair that hold the name, as in `name` and `ParameterKey`.
_NAME_FIELD_SUFFIXES = ("name", "key", "header", "field", "variable")


def redact_json(value: Any) -> Any:
    """Return a copy of the parsed JSON `value` with each secret replaced by `[REDACTED]`.

    An array or object nested deeper than `MAX_DEPTH` is replaced too, which bounds the recursion.
    """
    return _redact_value(value, "", MAX_DEPTH)


def _redact_value(value: Any, name: str, depth_limit: int) -> Any:
    """Redact `value`, which is the value of `name` or is nested under it."""
    if not isinstance(value, dict | list):
        if name and _is_secret_scalar(value, name):
            return REDACTED
        return redact(value) if isinstance(value, str) else value
    if depth_limit == 0:
        return REDACTED
    if isinstance(value, list):
        return _redact_array(value, name, depth_limit - 1)
    return _redact_object(value, name, depth_limit - 1)


def _is_secret_scalar(value: object, name: str) -> bool:
    kind = classify_name(name)
    if kind is None:
        return False
    if isinstance(value, str):
        is_definite = kind in DEFINITE_KINDS
        return bool(value) and (is_definite or is_secret_value(value, name, kind, Syntax.STRING))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    if kind is NameKind.PASSWORD and not is_collection_name(name):
        return True
    min_digits = _MIN_SECRET_DIGITS + (2 if kind is NameKind.GENERIC else 0)
    return kind is not NameKind.POSSIBLE_KEY and abs(value) >= 10 ** (min_digits - 1)


def _redact_object(fields: dict[str, Any], parent_name: str, depth_limit: int) -> dict[str, Any]:
    inherited_name = _get_inherited_name(parent_name)
    pair_name = _find_pair_name(fields)
    redacted_fields = {}
    for field_name, value in fields.items():
        name = field_name
        if pair_name and field_name.lower().endswith(("value", "values")):
            name = pair_name
        elif inherited_name and not _has_own_meaning(field_name, value):
            name = parent_name if field_name.lower().endswith("value") else inherited_name
        redacted_fields[redact(field_name)] = _redact_value(value, name, depth_limit)
    return redacted_fields


def _get_inherited_name(name: str) -> str:
    """Return the name by which to classify the fields of the object under `name`, or ""."""
    kind = classify_name(name)
    if kind is NameKind.GENERIC and name.lower().endswith(("auth", "token")):
        return _AMBIGUOUS_NAME  # Such an object is mostly options.
    return name if kind in DEFINITE_KINDS or name == _AMBIGUOUS_NAME else ""


def _has_own_meaning(field_name: str, value: object) -> bool:
    """Return whether a field under a secret name is classified by `field_name` instead."""
    is_attribute = is_attribute_name(field_name) and not isinstance(value, dict)
    return is_attribute or classify_name(field_name) in _OVERRIDING_KINDS


def _find_pair_name(fields: dict[str, Any]) -> str | None:
    """Return the secret name in an object such as `{"name": "DB_PASSWORD", "value": …}`."""
    for field_name, value in fields.items():
        is_name = isinstance(value, str) and field_name.lower().endswith(_NAME_FIELD_SUFFIXES)
        if is_name and classify_name(value):
            return str(value)
    return None


def _redact_array(items: list[Any], name: str, depth_limit: int) -> list[Any]:
    redacted_items = []
    previous = None
    for item in _redact_command(items):
        item_name = previous if _labels_next_item(previous, item, len(items)) else name
        redacted_items.append(_redact_value(item, str(item_name), depth_limit))
        previous = item
    return redacted_items


def _labels_next_item(name: object, value: object, item_count: int) -> bool:
    """Return whether `name` is an option, or the first of a pair, whose `value` is a secret."""
    if not isinstance(name, str) or " " in name or "=" in name:
        return False
    if (kind := classify_name(name)) is None:
        return False
    if name.startswith("-"):
        return not (isinstance(value, str) and value.startswith("--"))
    if item_count != 2 or not isinstance(value, str):
        return False
    return is_secret_value(value.rpartition(" ")[2], name, kind, Syntax.ADJACENT)


def _redact_command(items: list[Any]) -> list[Any]:
    """Redact the secret arguments in `items`, if it is the argv list of a known program."""
    if len(items) < 2 or not isinstance(items[0], str):
        return items
    arguments = [item.replace("\0", " ") if isinstance(item, str) else "" for item in items]
    offsets = [0, *accumulate(len(argument) + 1 for argument in arguments)]
    spans_by_index: dict[int, list[Span]] = {}
    for start, end in find_argv_spans("\0".join(arguments)):
        index = bisect_right(offsets, start) - 1
        spans_by_index.setdefault(index, []).append((start - offsets[index], end - offsets[index]))
    return [
        replace_spans(item, spans_by_index[index]) if index in spans_by_index else item
        for index, item in enumerate(items)
    ]

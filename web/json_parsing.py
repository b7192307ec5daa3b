"""Parse request bodies as JSON, within limits on how much they may build."""

import json
import json.scanner
import re
from collections.abc import Callable
from typing import Any

from mcpolly.events.refusals import Invalid, TooLarge
from mcpolly.web.limits import Limits

type ObjectHook = Callable[[dict[str, Any]], Any]

# It is parsed in under a millisecond, and cannot reach any limit.
MAX_SMALL_JSON_BYTES = 32 * 1024

_BYTES_PER_ITEM = 200
# Validation and the log each copy a string, beside the parsed one.
_COPIES_OF_TEXT = 2
_MAX_BYTES_WITHOUT_CALLBACK, _BYTES_PER_CALLBACK = 1024 * 1024, 1024
_SCAN_CHUNK_BYTES = 64 * 1024
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD]")

# Unlike orjson, the standard decoder accepts a lone surrogate; the field types then replace it.
_SMALL_BODY_DECODER = json.JSONDecoder(strict=False)


def measure_json(body: bytes, limits: Limits) -> int:
    """Return the memory that `body` is expected to need once parsed, without parsing it.

    Raises `TooLarge` if it has more items than `limits` allows.
    """
    item_count, object_count = _count_separators(body), body.count(b"{")
    max_item_count = limits.get_max_json_items(object_count)
    if item_count > max_item_count:
        item_count = _count_separators_outside_strings(body, max_item_count)
    if item_count > max_item_count:
        raise TooLarge(
            f"The body has over {max_item_count:,} JSON items (array elements and object "
            "members). Send fewer at a time."
        )
    # One character outside the Basic Multilingual Plane makes a whole `str` four bytes wide.
    width = 1 if body.isascii() and not _ESCAPED_SURROGATE.search(body) else 4
    return len(body) * (width + _COPIES_OF_TEXT) + (item_count + object_count) * _BYTES_PER_ITEM


def _count_separators(data: bytes) -> int:
    return data.count(b",") + data.count(b"[")


def _count_separators_outside_strings(body: bytes, max_count: int) -> int:
    """Count in chunks, which bounds both the copies and how long the GIL is held."""
    count, is_in_string, pending_escape = 0, False, b""
    for start in range(0, len(body), _SCAN_CHUNK_BYTES):
        chunk = pending_escape + body[start : start + _SCAN_CHUNK_BYTES]
        chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        pending_escape = b"\\" if chunk.endswith(b"\\") else b""
        segments = chunk.split(b'"')
        count += _count_separators(b"".join(segments[is_in_string::2]))
        if count > max_count:
            break
        is_in_string ^= len(segments) % 2 == 0
    return count


def parse_json(body: bytes, limits: Limits, object_hook: ObjectHook | None = None) -> Any:
    """Parse `body`, whatever its declared type. An empty body is an empty object.

    `object_hook` may replace an object with something smaller, which then does not count towards
    `limits.max_json_objects`.
    """
    is_small = len(body) <= MAX_SMALL_JSON_BYTES
    decoder = _SMALL_BODY_DECODER if is_small else _create_decoder(body, limits, object_hook)
    try:
        return decoder.decode(body.removeprefix(b"\xef\xbb\xbf").decode(errors="replace") or "{}")
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise Invalid("The body's JSON is nested too deeply.") from None


def _create_decoder(
    body: bytes, limits: Limits, object_hook: ObjectHook | None
) -> json.JSONDecoder:
    """The C scanner releases the GIL only while it calls back into Python, as it does here."""
    object_count = 0

    def count_object(members: dict[str, Any]) -> Any:
        nonlocal object_count
        value = object_hook(members) if object_hook else members
        object_count += value is members
        if object_count > limits.max_json_objects:
            raise TooLarge(
                f"The body has over {limits.max_json_objects:,} JSON objects. Send fewer at a time."
            )
        return value

    decoder = json.JSONDecoder(
        strict=False,
        object_hook=count_object,
        parse_int=lambda digits: int(digits),
        parse_float=lambda digits: float(digits),
    )
    if len(body) > _MAX_BYTES_WITHOUT_CALLBACK + _BYTES_PER_CALLBACK * body.count(b"}"):
        # Objects end too rarely for that, so the scanner that is written in Python takes over.
        decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder

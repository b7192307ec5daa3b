"""Read a client's payload, and cut it down so that files and outputs stay on this machine."""

import json
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

_MAX_INPUT = 32 * 2**20
_MANY_VALUES = 500_000
_ENVELOPE_BYTES = 4096
_MAX_BODY = 128 * 2**10
_MAX_STRING = 2000
_MAX_ITEMS = 100
_MAX_DEPTH = 20


def receive(into: bytearray) -> None:
    """Read standard input to its end, or the client's write would fail.

    Of input over `_MAX_INPUT` bytes, the start and the end are kept.
    """
    while piece := os.read(0, 2**20):
        into += piece
        del into[_MAX_INPUT:-_ENVELOPE_BYTES]


def parse(received: bytearray) -> dict[str, Any]:
    """Return the payload's fields, or only its envelope if it is too large or too deep to parse."""
    fields = None
    # The C parser holds the GIL until it ends, so no deadline could interrupt it.
    if len(received) <= _MAX_INPUT and received.count(b",") <= _MANY_VALUES:
        fields = _parse_first_object([received.decode("utf-8-sig", "replace")])
    if fields is None and not (fields := _parse_envelope(received)):
        raise ValueError("Standard input must be a JSON object.")
    return fields


def _parse_envelope(received: bytearray) -> dict[str, Any]:
    """Return the top-level fields at both ends of `received`, which name its session and event."""
    head = received[:_ENVELOPE_BYTES].decode("utf-8-sig", "replace")
    tail = received[-_ENVELOPE_BYTES:].decode(errors="replace")
    # Only a cut at a top-level comma leaves valid JSON. The longest candidates come first.
    comma = re.compile(r',(?=\s*")')
    heads = (head[: match.start()] + "}" for match in reversed([*comma.finditer(head)]))
    tails = ("{" + tail[match.end() :] for match in comma.finditer(tail))
    return (_parse_first_object(heads) or {}) | (_parse_first_object(tails) or {})


def _parse_first_object(candidates: Iterable[str]) -> dict[str, Any] | None:
    for candidate in candidates:
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(candidate), dict):
                return value
    return None


def shortened(fields: dict[str, Any]) -> bytes:
    short = _cut(fields, 0)
    while len(body := json.dumps(short)) > _MAX_BODY:
        largest = max(short, key=lambda name: len(json.dumps([name, short[name]])))
        if len(text := json.dumps(short[largest])) > 100:
            short[largest] = _marker(text)
        else:
            del short[largest]
    return body.encode()


def _cut(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= _MAX_STRING else value[:_MAX_STRING] + _marker(value)
    if not isinstance(value, list | dict):
        return value
    if depth == _MAX_DEPTH:
        return _marker(json.dumps(value))
    rest = [_marker(json.dumps(value))] if len(value) > _MAX_ITEMS else []
    if isinstance(value, list):
        return [_cut(it, depth + 1) for it in value[:_MAX_ITEMS]] + rest
    kept = islice(value.items(), _MAX_ITEMS)
    return {_cut(name, depth): _cut(it, depth + 1) for name, it in kept} | dict.fromkeys(rest)


def _marker(whole: str) -> str:
    """Inputs that differ only in what was cut must not look like an agent repeating itself."""
    checksum = zlib.crc32(whole.encode(errors="surrogatepass"))
    return f"…[cut from {len(whole)} characters, crc32 {checksum:08x}]"

"""Field types for text that a client chose. The type says how the text is treated."""

import json
import math
import re
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from pydantic import PlainValidator

from mcpolly.events.redaction import redact, redact_json

# Shown in place of a name or label that has been erased.
ERASED = "[erased]"

KIB = 1024
MAX_NAME = 200
MAX_MESSAGE = 64 * KIB
MAX_STACK_TRACE = 256 * KIB
MAX_METADATA = 64 * KIB
MAX_METADATA_DEPTH = 32

_LONGEST_SECRET = 16 * KIB
_SURROGATE = re.compile("[\ud800-\udfff]")
_BREAK = re.compile(r"[\t-\r]")
_TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
    # Overrides of writing direction, which can make a line read as something else.
    "|[\u202a-\u202e\u2066-\u2069]"
)


def mend(text: str) -> str:
    """Replace halves of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Stored text without its colour codes and control characters, for a page or a terminal."""
    return _TERMINAL_CODE.sub("", text.replace("\x00", " "))


def one_line(text: str, width: int) -> str:
    """The start of a text, for a title or a table cell."""
    line = " ".join(printable(text[: 10 * width]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def quote(value: object) -> str:
    """A client's value, safe to repeat in an error."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = _as_text(value)[:1000]
    # The whole of a webhook's URL is a secret, even in the wrong field.
    return "a URL" if "://" in text else repr(one_line(redact(text), 80))


def _as_text(value: object) -> str:
    return mend(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _message(limit: int, value: object) -> str:
    text = _as_text(value)
    if len(text) <= 2 * (limit + _LONGEST_SECRET):
        start = end = redact(text)
        if len(start) * 4 <= limit or len(start.encode()) <= limit:
            return start
    else:
        # The middle will be cut, so it is not searched. A secret may straddle the edge of what is.
        start = redact(text[: limit + _LONGEST_SECRET])[:-_LONGEST_SECRET]
        end = redact(text[-limit - _LONGEST_SECRET :])[_LONGEST_SECRET:]
    keep = limit // 2 - 32
    start = start.encode()[:keep].decode(errors="ignore")
    end = end.encode()[-keep:].decode(errors="ignore")
    return f"{start}\n[… cut from {len(text):,} characters …]\n{end}"


def _reference(value: object) -> str:
    if isinstance(value, (dict, list, bool)):
        raise ValueError(f"must be a string, not {quote(value)}")
    text = _as_text(value).strip()
    if len(text) <= MAX_MESSAGE and not text.isprintable():
        text = printable(_BREAK.sub(" ", text)).strip()
    if not 0 < len(text) <= MAX_NAME:
        raise ValueError(f"must have 1 to {MAX_NAME} characters, and has {len(text):,}")
    return text


def _name(value: object) -> str:
    name = _reference(value)
    if redact(name) != name:
        raise ValueError("holds what looks like a secret; choose a name without it")
    return name


def _metadata(value: object) -> str:
    # Parsing takes up to 40 times the string's size, and a longer one cannot fit anyway.
    if isinstance(value, str) and len(value) <= 16 * MAX_METADATA:
        with suppress(ValueError):
            value = json.loads(value)
    size = len(_as_compact_json(value).encode(errors="replace"))
    if size > MAX_METADATA:
        raise ValueError(f"is {size:,} bytes of JSON, and the limit is {MAX_METADATA:,}")
    return _as_compact_json(redact_json(_sanitize_json(value, MAX_METADATA_DEPTH)))


_as_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _sanitize_json(value: Any, depth_limit: int) -> Any:
    """Replace lone surrogates and non-finite numbers, and reject nesting past `depth_limit`."""
    if isinstance(value, str):
        return mend(value)
    if not isinstance(value, dict | list):
        return None if isinstance(value, float) and not math.isfinite(value) else value
    if depth_limit == 0:
        raise ValueError(f"is nested more than {MAX_METADATA_DEPTH} levels deep")
    if isinstance(value, list):
        return [_sanitize_json(item, depth_limit - 1) for item in value]
    return {mend(name): _sanitize_json(item, depth_limit - 1) for name, item in value.items()}


# Redacted, then cut in the middle.
Message = Annotated[str, PlainValidator(partial(_message, MAX_MESSAGE), str)]
StackTrace = Annotated[str, PlainValidator(partial(_message, MAX_STACK_TRACE), str)]
# Refused if it holds a secret: redacting would make two names one.
Name = Annotated[str, PlainValidator(_name, str)]
# Looked up or digested, never stored.
Reference = Annotated[str, PlainValidator(_reference, str)]
# Redacted value by value, and kept as one JSON string.
Metadata = Annotated[str, PlainValidator(_metadata, dict[str, Any])]

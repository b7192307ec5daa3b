"""Read a field of a payload whose shape nobody promises."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcpolly.handlers.usage import MAX_TOKENS

Fields = Mapping[str, Any]


def text(value: object) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None


def number(value: Any, most: int = MAX_TOKENS, scale: int = 1) -> int | None:
    """Numbers sometimes arrive as strings. One that makes no sense is as if absent."""
    if type(value) is int:
        return value * scale if 0 <= value * scale <= most else None
    if value is not None:
        with suppress(TypeError, ValueError, OverflowError):
            if 0 <= (found := float(value) * scale) <= most:
                return round(found)
    return None


def fields(value: object) -> Fields:
    return value if isinstance(value, dict) else {}

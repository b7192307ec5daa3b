"""Ranges of text that hold a secret, and their replacement."""

from collections.abc import Iterable

REDACTED = "[REDACTED]"

Span = tuple[int, int]


def replace_spans(text: str, spans: Iterable[Span], *, keep_lines: bool = False) -> str:
    """Replace each of `spans` in `text` with `REDACTED`, merging those that overlap.

    With `keep_lines`, the newlines inside a span are written after its replacement.
    """
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            parts += text[position:start], REDACTED
        if keep_lines:
            parts.append("\n" * text.count("\n", max(start, position), end))
        position = max(position, end)
    return "".join([*parts, text[position:]])

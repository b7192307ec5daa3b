"""Redaction of text. This runs on the event loop for every event, in time linear in the text."""

from mcpolly.events.redaction.command_patterns import (
    find_command_spans,
    find_piped_spans,
    may_hold_command,
)
from mcpolly.events.redaction.key_value_patterns import (
    find_key_value_spans,
    find_reversed_pair_spans,
)
from mcpolly.events.redaction.labels import ASCII_KEYWORDS, KEYWORD_PATTERNS, NAME_CHARACTERS
from mcpolly.events.redaction.spans import REDACTED, Span, replace_spans
from mcpolly.events.redaction.token_patterns import (
    PRIVATE_KEY,
    find_bearer_spans,
    find_token_spans,
)
from mcpolly.events.redaction.url_patterns import find_url_spans

_MAX_PASSES = 5
# Maps each character of a name to `a` and any other to a space, to find a long run by `find`.
_CHARACTER_CLASSES = bytes(ord("a" if chr(byte) in NAME_CHARACTERS else " ") for byte in range(256))
_LONG_RUN = b"a" * 20


def redact(text: str, *, keep_lines: bool = False) -> str:
    """Replace each secret in `text` with `[REDACTED]`. The function is idempotent.

    With `keep_lines`, the newlines inside a secret are kept after its replacement.
    """
    # A replacement changes the context of its neighbours, which can reveal another secret.
    for _ in range(_MAX_PASSES):
        spans = find_secret_spans(text)
        if not spans:
            return text
        text = replace_spans(text, spans, keep_lines=keep_lines)
    return REDACTED  # Only text that is constructed to reveal one secret a pass gets here.


def find_secret_spans(text: str) -> list[Span]:
    """Return the span of each secret in `text`. Ordinary text meets only substring searches."""
    # Only this letter changes its length in lower case.
    lowercase_text = text.lower() if text.isascii() else text.replace("İ", "I").lower()
    spans: list[Span] = []
    if text.encode("ascii", "replace").translate(_CHARACTER_CLASSES).find(_LONG_RUN) >= 0:
        spans += find_token_spans(text)
    has_keyword = False
    for keyword in ASCII_KEYWORDS if text.isascii() else KEYWORD_PATTERNS:
        if keyword in lowercase_text and KEYWORD_PATTERNS[keyword].regex.search(lowercase_text):
            has_keyword = True
            spans += find_key_value_spans(text, lowercase_text, keyword)
    if has_keyword and "value" in lowercase_text:
        spans += find_reversed_pair_spans(text)
    if "bearer" in lowercase_text:
        spans += find_bearer_spans(text)
    if "@" in text or ".com/" in text:
        spans += find_url_spans(text)
    if "-" in text and PRIVATE_KEY.prefix in text:
        spans += PRIVATE_KEY.find_spans(text)
    if may_hold_command(text):
        spans += find_command_spans(text)
    if "|" in text:
        spans += find_piped_spans(text)
    return spans

"""A document as it was sent, made fit for the log: mended, redacted and cut into chunks."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import IO

import webencodings

from mcpolly.events.knowledge import MAX_CHUNKS, Part, as_outline
from mcpolly.events.redaction import redact
from mcpolly.events.refusals import Invalid, TooLarge
from mcpolly.events.text import mend
from mcpolly.handlers.knowledge.chunking import outline

MAX_BYTES = 5 * 1024 * 1024

_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
_VISIBLE = re.compile("[^\\s\x00\ufeff\u200b-\u200f\u2060]")
_SAMPLE = 100_000
_EMPTY = "The document is empty."
_TOO_LARGE = f"The document is over the limit of {MAX_BYTES >> 20} MiB. Split it."
_BINARY = "The document is binary data, not text. Convert it to Markdown or plain text first."


@dataclass(frozen=True)
class Draft:
    content: str
    parts: list[Part]
    redacted_lines: list[int]


def text_of(file: IO[bytes]) -> str:
    """A file is UTF-8, unless a byte order mark says that it is UTF-16."""
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TooLarge(_TOO_LARGE)
    try:
        text: str = webencodings.decode(content, "utf-8", "strict")[0]
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(
            f"The file is binary, or is not UTF-8 on line {line:,}. Save it as UTF-8 text."
        ) from None
    if not text.strip():
        raise Invalid(_EMPTY)
    return text


def draft(sent: str) -> Draft:
    """This takes up to a few seconds, so call it in a thread."""
    text = mend(sent)
    if len(text.encode()) > MAX_BYTES:
        raise TooLarge(_TOO_LARGE)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    # A stray control character is common in text that was taken out of a PDF.
    if len(_NOT_TEXT.findall(text, 0, _SAMPLE)) > 2 + min(len(text), _SAMPLE) // 50:
        raise Invalid(_BINARY)
    content = redact(text, keep_lines=True)
    if content.count("\n") != text.count("\n"):
        raise Invalid("The document's secrets could not be redacted. Remove them first.")
    parts = list(islice(outline(content), MAX_CHUNKS + 1))
    if not _VISIBLE.search(content):
        raise Invalid(_EMPTY)
    if len(parts) > MAX_CHUNKS or len(as_outline(parts).encode()) > MAX_BYTES:
        raise TooLarge("The document has too many sections. Split it.")
    lines = zip(text.split("\n"), content.split("\n"), strict=True) if content != text else ()
    return Draft(content, parts, [n for n, (was, now) in enumerate(lines, 1) if was != now])

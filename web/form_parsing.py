"""Parse URL-encoded forms of any size without holding the GIL for long."""

import re
from urllib.parse import unquote_to_bytes

from mcpolly.events.refusals import Invalid, TooLarge

MALFORMED_FORM = "The form could not be read. Send it URL-encoded, in UTF-8."

_MAX_FIELD_COUNT = 1000
# A bounded run of text that does not end inside a percent escape.
_SEGMENT = re.compile(rb"(?s).{1,65536}(?:\Z|(?<!%)(?<!%.)|(?=%))")


def parse_urlencoded(body: bytes) -> dict[str, str]:
    """Return the fields of an `application/x-www-form-urlencoded` body."""
    if body.count(b"&") >= _MAX_FIELD_COUNT:
        raise TooLarge(f"The form has over {_MAX_FIELD_COUNT:,} fields. Send fewer at a time.")
    pairs = (field.partition(b"=") for field in body.rstrip().split(b"&") if field)
    try:
        return {_unquote(name): _unquote(value) for name, _, value in pairs}
    except UnicodeDecodeError:
        raise Invalid(MALFORMED_FORM) from None


def _unquote(data: bytes) -> str:
    segments = (match[0].replace(b"+", b" ") for match in _SEGMENT.finditer(data))
    return b"".join(map(unquote_to_bytes, segments)).decode()

"""Decompress request bodies. aiohttp would do so on the event loop, before the key is checked."""

from aiohttp import compression_utils, web

from mcpolly.events.refusals import Invalid
from mcpolly.events.text import quote

_ENCODINGS = ("gzip", "deflate", "zstd", "br")
_DEFLATE_METHOD = 8


def get_content_encoding(request: web.Request) -> str | None:
    """Return the compression that the request declares. An unknown value counts as none."""
    encoding = request.headers.get("Content-Encoding", "").lower()
    return encoding if encoding in _ENCODINGS else None


def decompress(data: bytes, encoding: str, max_length: int) -> bytes:
    """Return the first `max_length` bytes of `data`, decompressed."""
    try:
        return _create_decompressor(data, encoding).decompress_sync(data, max_length)
    except Exception:
        # Each library has its own exception types, and zstd may not be built in.
        raise Invalid(
            f"The body cannot be decompressed with its Content-Encoding, {quote(encoding)}. "
            "Send valid gzip, deflate or zstd, or no Content-Encoding."
        ) from None


def _create_decompressor(data: bytes, encoding: str) -> compression_utils.DecompressionBaseHandler:
    if encoding == "zstd":
        return compression_utils.ZSTDDecompressor()
    if encoding == "br":
        return compression_utils.BrotliDecompressor()
    # Some clients send deflate without its zlib header.
    is_raw = encoding == "deflate" and data[0] & 0xF != _DEFLATE_METHOD
    return compression_utils.ZLibDecompressor(encoding, suppress_deflate_header=is_raw)

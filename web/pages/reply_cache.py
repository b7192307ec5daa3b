"""Recent replies to forms. They can contain keys and cookies, so they stay in memory."""

import asyncio
from dataclasses import dataclass
from weakref import WeakValueDictionary

from aiohttp import web

from mcpolly.events.times import MINUTE, Clock

REPLY_TTL = 10 * MINUTE
MAX_CACHE_BYTES = 4 * 1024 * 1024
# An upper bound on the size of a reply's headers, cookies and Python objects.
_REPLY_OVERHEAD_BYTES = 4096


@dataclass(frozen=True)
class _Entry:
    response: web.Response
    stored_at: int
    size_bytes: int


def _copy_response(response: web.Response) -> web.Response:
    """Return an unsent copy of `response`, because aiohttp sends each object only once."""
    copy = web.Response(status=response.status, headers=response.headers, body=response.body)
    copy.cookies.update(response.cookies)
    return copy


class ReplyCache:
    """Replies by submission digest. Past `MAX_CACHE_BYTES`, the oldest are evicted."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: dict[bytes, _Entry] = {}
        self._size_bytes = 0
        self._locks = WeakValueDictionary[bytes, asyncio.Lock]()

    def get_lock(self, digest: bytes) -> asyncio.Lock:
        """Return the lock that the concurrent requests of one submission share."""
        return self._locks.setdefault(digest, asyncio.Lock())

    def find_reply(self, digest: bytes) -> web.Response | None:
        """Return a copy of the reply stored for `digest` within `REPLY_TTL`, or None."""
        self._evict_entries()
        entry = self._entries.get(digest)
        return _copy_response(entry.response) if entry else None

    def store_reply(self, digest: bytes, response: web.Response) -> None:
        """Store a copy of `response` for `digest`, which must have no stored reply."""
        size_bytes = (response.content_length or 0) + _REPLY_OVERHEAD_BYTES
        self._entries[digest] = _Entry(_copy_response(response), self._clock(), size_bytes)
        self._size_bytes += size_bytes
        self._evict_entries()

    def _evict_entries(self) -> None:
        for digest, entry in list(self._entries.items()):
            is_expired = self._clock() - entry.stored_at >= REPLY_TTL
            if is_expired or self._size_bytes > MAX_CACHE_BYTES:
                del self._entries[digest]
                self._size_bytes -= entry.size_bytes


REPLY_CACHE = web.AppKey("reply_cache", ReplyCache)

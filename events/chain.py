"""The hash chain: each event's hash covers its facts, its text's hash, and all that came before."""

import os
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from orjson import Fragment

from mcpolly.events.database import Row
from mcpolly.events.event import Event
from mcpolly.events.times import rfc3339

SALT_BYTES = 16
_CANONICAL = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER


class Link(NamedTuple):
    """The end of the chain at some position."""

    position: int
    time: int
    hash: bytes


ORIGIN = Link(0, 0, bytes(32))


class Stored(NamedTuple):
    """An event as the database holds it. `data` and `text` are canonical JSON."""

    position: int
    time: int
    stream: str
    type: str
    version: int
    actor: str
    data: str
    text_hash: bytes
    hash: bytes
    salt: bytes | None
    text: str | None
    erased_by: int | None


def canonical(value: object) -> bytes:
    return orjson.dumps(value, None, _CANONICAL)


def facts(row: Row) -> dict[str, Any]:
    """What an event's hash covers, from the first columns of `Stored`."""
    position, time, stream, type_, version, actor, data, text_hash = row[:8]
    return {
        "position": position,
        "time": rfc3339(time),
        "stream": stream,
        "type": type_,
        "version": version,
        "actor": actor,
        "data": Fragment(data),
        "text_hash": text_hash.hex(),
    }


def seal(
    previous: bytes, position: int, time: int, stream: str, actor: str, event: Event
) -> tuple[Row, Row]:
    """Chain an event to the one before it. Returns its rows in `events` and in `texts`."""
    data = canonical(event.values(event.fact_fields)).decode()
    text = canonical(event.values(event.text_fields))
    salt = os.urandom(SALT_BYTES)
    text_hash = sha256(salt + text).digest()
    columns = position, time, stream, event.type, event.version, actor, data, text_hash
    digest = sha256(previous + canonical(facts(columns))).digest()
    return (*columns, digest), (position, salt, text.decode())

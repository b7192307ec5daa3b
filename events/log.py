"""Reading the log: by position, in pages, and as it grows."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Set
from contextlib import asynccontextmanager, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import cast

import orjson
import structlog

from mcpolly.events.chain import ORIGIN, Link, Stored
from mcpolly.events.database import Database, Row, Sql, listed, marks
from mcpolly.events.event import EVENT_TYPES, Event, Recorded, decode
from mcpolly.events.memory_budget import READ_RESERVATION, STREAM_PAGE_BYTES, STREAM_PAGE_LENGTH
from mcpolly.events.places import Place, connect
from mcpolly.events.refusals import TooLarge, Unavailable
from mcpolly.events.schema import format_of, migrate
from mcpolly.events.selection import EVERYTHING, Selection
from mcpolly.events.sqlite.staging import holds_data

# Told the types of the events that the log has gained, whichever process wrote them.
Listener = Callable[[Set[type[Event]]], None]

# Told of the position that long work has reached.
Progress = Callable[[int], None]

PAGE = 2500
_PAGE_BYTES = 2 * 1024 * 1024
MAX_REPLY_BYTES = 16 * 1024 * 1024
_FEW = 60
_FILTERED_PAGE = 50_000
_JOINED = "events LEFT JOIN texts USING (position)"
_STORED = f"""{",".join(Stored._fields[:-1])},
    CASE WHEN text IS NULL THEN (SELECT erasure FROM erased WHERE position = events.position) END"""
_erased_by = itemgetter(-1)
_RANGE = "position > ? AND position <= ?"
# `Stored._make`, without its call into Python for every row.
_as_stored = cast(Callable[[Row], Stored], partial(tuple.__new__, Stored))


def unwatched(position: int) -> None:
    """The progress of work that nobody is watching."""


async def latest(sql: Sql) -> Link:
    rows = await sql.fetch("SELECT position, time, hash FROM events ORDER BY position DESC LIMIT 1")
    return Link(*rows[0]) if rows else ORIGIN


async def _last_where(holds: Callable[[int], Awaitable[bool]], high: int) -> int:
    """Find by halving the end of the positions, from the first, for which something holds."""
    low = 0
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if await holds(middle) else (low, middle - 1)
    return low


class Log:
    """No read here spans more than a page, so the WAL can always be checkpointed."""

    def __init__(self, database: Database, log_id: str, head: int) -> None:
        self.database = database
        self.id = log_id
        # The last position that this process knows of.
        self.head = head
        self.listeners: list[Listener] = []
        self._grown = asyncio.Event()

    def id_at(self, position: int) -> str:
        """A UUID for what happened at a position. It takes no storage, and leads back there."""
        return f"{self.id[:24]}{position:012x}"

    def id_of(self, record: Recorded) -> str:
        """An imported event keeps the id that it had."""
        return getattr(record.event, "former_id", None) or self.id_at(record.position)

    def position_of(self, event_id: str) -> int | None:
        if len(event_id) == len(self.id) and event_id.startswith(self.id[:24]):
            with suppress(ValueError):
                return int(event_id[24:], 16)
        return None

    async def link(self, position: int) -> Link:
        """The end of the chain at a position, or the head if the log is not that long."""
        rows = await self.database.fetch(
            "SELECT position, time, hash FROM events WHERE position <= ? "
            "ORDER BY position DESC LIMIT 1",
            position,
        )
        return Link(*rows[0]) if rows else ORIGIN

    async def shared_with(self, other: Log) -> int:
        """The last position up to which another copy of this log is the same."""

        async def agrees(position: int) -> bool:
            return await self.link(position) == await other.link(position)

        return await _last_where(agrees, min(self.head, other.head))

    async def load(self, positions: Iterable[int], *, text: bool = True) -> list[Recorded]:
        """The events at these positions, in the order given."""
        positions = list(positions)
        columns = (
            f"position, time, stream, actor, type, version, data, {'text' if text else 'NULL'}"
        )
        found: dict[int, Recorded] = {}
        # Even the largest reports are safe in small numbers.
        await self._refuse_too_much(positions if text and len(positions) > _FEW else [])
        await self._reserve_memory(positions if text else [])
        async for rows in self._rows_at(f"{columns} FROM {_JOINED}", positions):
            for position, time, stream, actor, *stored in rows:
                found[position] = Recorded(position, time, stream, actor, decode(*stored))
        return [found[position] for position in positions]

    async def texts(self, field: str, positions: Iterable[int | None]) -> dict[int | None, str]:
        """One text field of the events at these positions, where they still have it."""
        found: dict[int | None, str] = {}
        text_positions = set(filter(None, positions))
        await self._reserve_memory(text_positions)
        async for rows in self._rows_at("position, text FROM texts", text_positions):
            for position, text in rows:
                if text and (value := orjson.loads(text).get(field)):
                    found[position] = value
        return found

    async def _refuse_too_much(self, positions: Collection[int]) -> None:
        if len(positions) > 1 and await self._fetch_text_size(positions) > MAX_REPLY_BYTES:
            raise TooLarge(
                f"These events hold over {MAX_REPLY_BYTES >> 20} MiB of text. "
                "Ask for a smaller limit."
            )

    async def _reserve_memory(self, positions: Collection[int]) -> None:
        if positions and (reservation := READ_RESERVATION.get()):
            await reservation.reserve_for_text(await self._fetch_text_size(positions))

    async def _fetch_text_size(self, positions: Collection[int]) -> int:
        [(size,)] = await self.database.fetch(
            f"SELECT sum(octet_length(text)) FROM texts WHERE position IN ({listed(positions)})"
        )
        return int(size or 0)

    async def _rows_at(self, select: str, positions: Iterable[int]) -> AsyncIterator[list[Row]]:
        wanted = sorted(set(positions))
        for start in range(0, len(wanted), 256):
            part = wanted[start : start + 256]
            yield await self.database.fetch(
                f"SELECT {select} WHERE position IN ({marks(len(part))}) ORDER BY position", *part
            )

    async def _page(
        self, after: int, through: int, selection: Selection
    ) -> tuple[list[Stored], int]:
        """The next selected events, a bounded number of bytes, and the position looked through."""
        reservation = READ_RESERVATION.get()
        limit, max_bytes = (
            (STREAM_PAGE_LENGTH, STREAM_PAGE_BYTES) if reservation else (PAGE, _PAGE_BYTES)
        )
        conditions, values = selection.as_sql()
        end = min(through, after + _FILTERED_PAGE) if conditions else through
        args = after, end, *values
        picked = f"FROM {_JOINED} WHERE {_RANGE}{conditions} ORDER BY position LIMIT ?"
        measure = f"SELECT sum(size) FROM (SELECT octet_length(text) AS size {picked}) AS sizes"
        while True:
            [(size,)] = await self.database.fetch(measure, *args, limit)
            if (size or 0) <= max_bytes or limit == 1:
                break
            limit //= 2
        if reservation:
            await reservation.reserve_for_text(int(size or 0))
        rows = await self.database.fetch(f"SELECT {_STORED} {picked}", *args, limit)
        return list(map(_as_stored, rows)), rows[-1][0] if len(rows) == limit else end

    async def pages(
        self, after: int = 0, through: int | None = None, selection: Selection = EVERYTHING
    ) -> AsyncIterator[list[Stored]]:
        """Page through a range. Without `through`, go on to the head as it then is."""
        end = (await latest(self.database)).position if through is None else through
        looks_again = through is None
        while after < end:
            if looks_again and end - after <= PAGE:
                # Only once, or writers that outpace the reader would keep it going for ever.
                end, looks_again = (await latest(self.database)).position, False
            events, after = await self._page(after, end, selection)
            if through is None:
                # An erasure that has just begun must be there, to cover the text that it took.
                end = max(end, *filter(None, map(_erased_by, events)), 0)
            if events:
                yield events

    async def positions(
        self, after: int, through: int, selection: Selection, limit: int, *, latest_first: bool
    ) -> list[int]:
        conditions, values = selection.as_sql()
        rows = await self.database.fetch(
            f"SELECT position FROM events WHERE {_RANGE}{conditions} "
            f"ORDER BY position {'DESC' if latest_first else 'ASC'} LIMIT ?",
            *(after, through, *values, limit),
        )
        return [position for (position,) in rows]

    async def stored(self, positions: Collection[int]) -> list[Stored]:
        """The events at these positions, in the log's order."""
        await self._refuse_too_much(positions)
        await self._reserve_memory(positions)
        select = f"{_STORED} FROM {_JOINED}"
        return [_as_stored(row) async for rows in self._rows_at(select, positions) for row in rows]

    async def follow(
        self, after: int, selection: Selection = EVERYTHING
    ) -> AsyncIterator[list[Stored]]:
        """Page through the log without end, waiting at the head."""
        while True:
            head = await self.wait(after)
            async for events in self.pages(after, head, selection):
                yield events
            after = head

    async def wait(self, after: int) -> int:
        """Return the head, once it is past `after`."""
        while self.head <= after:
            await self._grown.wait()
        return self.head

    def announce(self, head: int, types: Set[type[Event]]) -> None:
        """`types` has those of every event between the head that was known and this one."""
        self.head = max(self.head, head)
        for listener in self.listeners:
            try:
                listener(types)
            except Exception:
                # The commit stands, and its callers must be told so.
                structlog.get_logger().exception("a listener failed")
        self._grown.set()
        self._grown.clear()

    async def watch(self) -> None:
        """Notice what other processes append."""
        while True:
            await self.database.news()
            with suppress(Unavailable):
                if rows := await self.database.fetch(
                    "SELECT type, max(position) FROM events WHERE position > ? GROUP BY type",
                    self.head,
                ):
                    types = {EVENT_TYPES.get(name, Event) for name, _ in rows}
                    self.announce(max(last for _, last in rows), types)


async def _log_in(database: Database) -> Log:
    [(log_id,)] = await database.fetch("SELECT id FROM log")
    return Log(database, log_id, (await latest(database)).position)


@asynccontextmanager
async def open_log(place: Place, *, create: bool = False) -> AsyncIterator[Log]:
    async with connect(place, create=create) as database:
        await migrate(database)
        yield await _log_in(database)


@asynccontextmanager
async def read_log(place: Place) -> AsyncIterator[Log]:
    """The database is left as it is, whatever its format, and may be read-only."""
    async with connect(place, read_only=True) as database:
        yield await _log_in(database)


async def holds_a_log(place: Place) -> bool:
    if isinstance(place, Path):
        return holds_data(place)
    async with connect(place, create=True) as database:
        return bool(await format_of(database))

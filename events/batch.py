"""The head of the log under the write lock, where events are sealed, projected and queued."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from mcpolly.events.chain import Link, seal
from mcpolly.events.database import Row, Transaction, listed, marks
from mcpolly.events.event import Event, Recorded, decode
from mcpolly.events.time_slice import TimeSlice
from mcpolly.events.times import MINUTE, Clock

# A transaction with large texts can take seconds, and on SQLite its jobs never suspend.
_YIELD_INTERVAL_SECONDS = 0.02


class InlineProjections(Protocol):
    """Read models that are written in the same transaction as their events."""

    async def reload(self, sql: Transaction) -> None: ...
    async def refresh(self, sql: Transaction, foreign: Sequence[Recorded]) -> None: ...
    async def apply(self, sql: Transaction, record: Recorded) -> None: ...
    def save(self, sql: Transaction, head: int) -> None: ...


def time_after(last: int, now: int) -> int:
    """Timelines sort by time, so ties and small steps back of the clock must not reorder them."""
    return last + 1 if 0 <= last - now < MINUTE else now


class Batch:
    """The head of the log, under the write lock."""

    def __init__(
        self, sql: Transaction, head: Link, inline: InlineProjections, clock: Clock
    ) -> None:
        self.sql = sql
        self.position, self.time, self._hash = head
        self.records: list[Recorded] = []
        # Kept for the jobs, so that a run of them from one caller is vetted once.
        self.last_context: Any = None
        self._events: list[Row] = []
        self._texts: list[Row] = []
        self._inline = inline
        self._clock = clock
        self._time_slice = TimeSlice(_YIELD_INTERVAL_SECONDS)

    async def append(self, stream: str, actor: str, event: Event) -> Recorded:
        time = time_after(self.time, self._clock())
        self.position += 1
        event_row, text_row = seal(self._hash, self.position, time, stream, actor, event)
        record = Recorded(self.position, time, stream, actor, event)
        self.time, self._hash = time, event_row[-1]
        self._events.append(event_row)
        self._texts.append(text_row)
        self.records.append(record)
        await self._inline.apply(self.sql, record)
        if self._time_slice.is_over():
            await self._time_slice.yield_to_event_loop()
        return record

    async def event_at(self, position: int) -> Event:
        """An earlier event with its text, committed or not."""
        if (back := self.position - position) < len(self.records):
            return self.records[-1 - back].event
        [stored] = await self.sql.fetch(
            "SELECT type, version, data, text FROM events LEFT JOIN texts USING (position) "
            "WHERE position = ?",
            position,
        )
        return decode(*stored)

    async def records_at(
        self, positions: list[int], types: Iterable[type[Event]]
    ) -> list[Recorded]:
        """The committed events at these positions that are of these types."""
        names = [it.type for it in types]
        rows = await self.sql.fetch(
            f"""SELECT position, time, stream, actor, type, version, data, text
            FROM events LEFT JOIN texts USING (position)
            WHERE position IN ({listed(positions)}) AND type IN ({marks(len(names))})""",
            *names,
        )
        return [
            Recorded(position, time, stream, actor, decode(*stored))
            for position, time, stream, actor, *stored in rows
        ]

    async def reload_projections(self) -> None:
        await self._inline.reload(self.sql)

    def save(self) -> None:
        self.last_context = None
        if self.records:
            self.sql.insert("events", self._events)
            self.sql.insert("texts", self._texts)
            self._inline.save(self.sql, self.position)

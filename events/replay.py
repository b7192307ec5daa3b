"""Read a range of the log for projectors, at a few hundred thousand events a second."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass
from functools import lru_cache

import orjson

from mcpolly.events.database import Sql, Transaction, listed
from mcpolly.events.event import Event, Recorded, decode

PAGE = 4000
_TEXT_BYTES = 4 * 1024 * 1024
# Longer facts hold an id or a time, and are never seen twice.
_LONGEST_SHARED = 80
# Each column comes as one string, so the database builds a whole page without needing the GIL,
# and does so while the page before is being folded. None of these values can hold a line break.
_COLUMNS = """
    string_agg(CAST(position AS TEXT), ','), string_agg(CAST(time AS TEXT), ','),
    string_agg(stream, '\n'), string_agg(actor, '\n'),
    string_agg(concat_ws(' ', type, version, data), '\n'), string_agg(coalesce(text, ''), '\n')"""


@dataclass(frozen=True)
class Page:
    """The wanted events up to position `end`, not yet decoded."""

    end: int
    columns: list[str]

    @property
    def text_size(self) -> int:
        return len(self.columns[-1] or "")

    def records(self) -> list[Recorded]:
        """Equal events may be one object, so a fold must not change them."""
        if self.columns[0] is None:
            return []
        positions, times = (orjson.loads(f"[{it}]") for it in self.columns[:2])
        streams, actors, facts, texts = (it.split("\n") for it in self.columns[2:])
        events = [
            _decode(it, text) if text or len(it) > _LONGEST_SHARED else _shared(it)
            for it, text in zip(facts, texts, strict=True)
        ]
        return list(map(Recorded, positions, times, streams, actors, events, strict=True))


def _decode(facts: str, text: str | None = None) -> Event:
    type_, version, data = facts.split(" ", 2)
    return decode(type_, int(version), data, text)


_shared = lru_cache(maxsize=8192)(_decode)


async def facts_at(sql: Sql, positions: Collection[int]) -> list[Recorded]:
    """Events for a fold, without their text, in the log's order."""
    wanted, records = sorted(positions), []
    for start in range(0, len(wanted), PAGE):
        part = wanted[start : start + PAGE]
        [columns] = await sql.fetch(
            f"""SELECT {_COLUMNS} FROM (
                SELECT position, time, stream, actor, type, version, data, '' AS text
                FROM events WHERE position IN ({listed(part)}) ORDER BY position
            ) AS page"""
        )
        records += Page(part[-1], list(columns)).records()
    return records


async def read_pages(
    sql: Sql,
    after: int,
    through: int,
    types: Collection[type[Event]],
    with_text: Collection[type[Event]] = (),
) -> AsyncGenerator[Page]:
    """Each page is read while the caller works on the one before."""
    if isinstance(sql, Transaction):
        # It takes one statement at a time.
        while after < through:
            page = await _read_page(sql, after, min(through, after + PAGE), types, with_text)
            after = page.end
            yield page
        return

    def read(after: int) -> asyncio.Task[Page]:
        end = min(through, after + PAGE)
        return asyncio.create_task(_read_page(sql, after, end, types, with_text))

    coming = read(after)
    try:
        while after < through:
            page = await coming
            if (after := page.end) < through:
                coming = read(after)
                await asyncio.sleep(0)
            yield page
    finally:
        coming.cancel()


async def _read_page(
    sql: Sql,
    after: int,
    end: int,
    types: Collection[type[Event]],
    with_text: Collection[type[Event]],
) -> Page:
    """Events of these types, most of them as facts alone. Large texts make the page end sooner."""
    # The names are ours, so they can stand in the query.
    wanted, copied = (",".join(f"'{cls.type}'" for cls in it) or "''" for it in (types, with_text))
    of_text = f"""CASE WHEN type IN ({copied})
        THEN (SELECT {{}} FROM texts WHERE texts.position = events.position) END"""
    query = f"""
        WITH texts_wanted AS MATERIALIZED (
            SELECT coalesce(sum({of_text.format("octet_length(text)")}), 0) <= ? AS fit
            FROM events WHERE position > ? AND position <= ? AND {bool(with_text)}
        )
        SELECT (SELECT fit FROM texts_wanted), {_COLUMNS} FROM (
            SELECT position, time, stream, actor, type, version, data,
                {of_text.format("text")} AS text
            FROM events WHERE position > ? AND position <= ? AND type IN ({wanted})
                AND (SELECT fit FROM texts_wanted)
            ORDER BY position
        ) AS page"""
    while True:
        budget = _TEXT_BYTES if end - after > 1 else 2**62
        [(fit, *columns)] = await sql.fetch(query, budget, after, end, after, end)
        if fit:
            return Page(end, columns)
        end = (after + end) // 2

"""Erasure: text is removed, and the facts and the chain stay. The stream is `log`."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any

from mcpolly.events.database import Sql, Transaction, listed, marks
from mcpolly.events.event import Event, Text, event

_WINDOW = 20_000
# An event without text stores `{}`.
HAS_TEXT = "octet_length(text) > 2"


@event("log.erased")
class TextErased(Event):
    """An erasure began. It covers the events in `ranges` in its `streams` and `types`."""

    # Pairs of a first and a last position, in order and apart.
    ranges: list[list[int]]
    streams: list[str] | None = None
    types: list[str] | None = None
    reason: Text = None

    def spans(self, first: int, last: int) -> bool:
        before = bisect_right(self.ranges, first, key=itemgetter(0))
        return before > 0 and last <= self.ranges[before - 1][1]

    def filter_positions(self, positions: Iterable[int]) -> list[int]:
        """Return the `positions` that are in `ranges`, in ascending order."""
        return sorted(position for position in positions if self.spans(position, position))

    def takes(self, stream: str, type_: str) -> bool:
        return (self.streams is None or stream in self.streams) and (
            self.types is None or type_ in self.types
        )


@event("log.erasure_finished")
class ErasureFinished(Event):
    """The text that an erasure covers is gone, with every copy of it."""

    erasure: int
    events: int


def as_ranges(spans: Iterable[Sequence[int]]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for first, last in sorted(spans, key=itemgetter(0)):
        if ranges and first <= ranges[-1][1] + 1:
            ranges[-1][1] = max(last, ranges[-1][1])
        else:
            ranges.append([first, last])
    return ranges


def exclude_positions(ranges: list[list[int]], positions: Iterable[int]) -> list[list[int]]:
    """Return `ranges`, split so that none contains any of `positions`."""
    excluded = sorted(positions)
    remaining = []
    for first, last in ranges:
        inside = excluded[bisect_left(excluded, first) : bisect_right(excluded, last)]
        boundaries = pairwise([first - 1, *inside, last + 1])
        remaining += [[left + 1, right - 1] for left, right in boundaries if right - left > 1]
    return remaining


def _build_window_queries(erasure: TextErased, after: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield FROM clauses, with arguments, for the covered events past `after` that have text.

    Each spans at most `_WINDOW` positions, so that no read is long.
    """
    tables, conditions, values = "texts", "", []
    for column, selected in (("stream", erasure.streams), ("type", erasure.types)):
        if selected:
            tables = "events JOIN texts USING (position)"
            conditions += f" AND {column} IN ({marks(len(selected))})"
            values += selected
    clause = f"{tables} WHERE position >= ? AND position <= ?{conditions} AND {HAS_TEXT}"
    # Ranges are in order, so those that are done are passed over at once.
    for index in range(bisect_right(erasure.ranges, after, key=itemgetter(1)), len(erasure.ranges)):
        first, last = erasure.ranges[index]
        for start in range(max(first, after + 1), last + 1, _WINDOW):
            yield clause, [start, min(last, start + _WINDOW - 1), *values]


async def next_with_text(sql: Sql, erasure: TextErased, after: int, limit: int) -> list[int]:
    """Some of the positions that it covers and that still have text, if there are any."""
    positions: list[int] = []
    for clause, values in _build_window_queries(erasure, after):
        query = f"SELECT position FROM {clause} ORDER BY position LIMIT ?"
        rows = await sql.fetch(query, *values, limit - len(positions))
        positions += [position for (position,) in rows]
        if len(positions) == limit:
            break
    return positions


async def count_with_text(database: Sql, erasure: TextErased, after: int = 0) -> int:
    """Return how many events past the position `after` would lose their text to `erasure`."""
    event_count = 0
    for clause, values in _build_window_queries(erasure, after):
        [(window_count,)] = await database.fetch(f"SELECT count(*) FROM {clause}", *values)
        event_count += window_count
    return event_count


async def still_with_text(sql: Sql, positions: Iterable[int]) -> list[int]:
    rows = await sql.fetch(f"SELECT position FROM texts WHERE position IN ({listed(positions)})")
    return [position for (position,) in rows]


def remove_texts(sql: Transaction, positions: list[int], erasure: int) -> None:
    """Rows are deleted rather than emptied, so that their pages can be used again."""
    sql.insert("erased", [(position, erasure) for position in positions])
    sql.execute(f"DELETE FROM texts WHERE position IN ({listed(positions)})")


async def erased_count(sql: Sql, erasure: TextErased, position: int) -> int:
    [(count,)] = await sql.fetch(
        "SELECT count(*) FROM erased WHERE position >= ? AND erasure = ?",
        *(erasure.ranges[0][0], position),
    )
    return int(count)

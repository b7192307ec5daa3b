"""What each stretch of the log may hold, so that a filter reads only those worth reading.

Indexes on stream, type, actor and time would add a third to the file and slow every write.
"""

from dataclasses import dataclass
from functools import cache

from mcpolly.events.database import Sql, marks
from mcpolly.events.event import EVENT_TYPES, Recorded, stream_key
from mcpolly.events.selection import EVERYTHING, Selection
from mcpolly.projections.projection import Projection, Table

_EVENTS = 512
_BITS, _TYPE_BITS = 6144, 528
# The most blocks to read in one go.
_RUN = 64


@dataclass(slots=True)
class Block:
    number: int
    earliest: int
    latest: int
    # How many of its events have been folded.
    count: int
    # A Bloom filter of its events' streams, types and actors.
    bits: bytes


def _bit(key: int) -> tuple[int, int]:
    bit = _TYPE_BITS + key % (_BITS - _TYPE_BITS)
    return bit // 8, 1 << bit % 8


@cache
def _type_bit(name: str) -> tuple[int, int]:
    """Types have their own bits: a rare one that shared a busy agent's would match every block."""
    bit = stream_key(name) % _TYPE_BITS
    return bit // 8, 1 << bit % 8


def subject(record: Recorded) -> int:
    return (record.position - 1) // _EVENTS


def fold(record: Recorded, block: Block | None) -> tuple[Block]:
    time = record.time
    block = block or Block(subject(record), time, time, 0, bytes(_BITS // 8))
    block.earliest, block.latest = min(block.earliest, time), max(block.latest, time)
    block.count += 1
    for byte, mask in (
        _bit(record.key),
        _type_bit(record.event.type),
        _bit(stream_key(record.actor)),
    ):
        if not block.bits[byte] & mask:
            block.bits = b"%b%c%b" % (
                block.bits[:byte],
                block.bits[byte] | mask,
                block.bits[byte + 1 :],
            )
    return (block,)


_BLOCKS = Table("blocks", Block, key="number")

BLOCKS = Projection(
    "blocks",
    version=1,
    events=tuple(EVENT_TYPES.values()),
    fold=fold,
    state=_BLOCKS,
    subject=subject,
    inline=False,
)


async def worth_reading(
    sql: Sql, selection: Selection, after: int, through: int
) -> list[tuple[int, int]]:
    """Ranges of positions, as (after, through), outside which nothing is selected."""
    if selection == EVERYTHING:
        return [(after, through)]
    first, last = after // _EVENTS, (through - 1) // _EVENTS
    # A block that is not yet folded to its end could hold anything.
    full = await _BLOCKS.select(sql, "WHERE count = ? ORDER BY number DESC LIMIT 1", _EVENTS)
    unknown = max(first, full[0].number + 1 if full else 0)
    bits = [_bit(stream_key(name)) for name in (selection.stream, selection.actor) if name]
    bits += [_type_bit(selection.type)] if selection.type else []
    # A database cannot portably test one bit of a byte, but it can list the bytes that have it.
    has_bit = f" AND substr(bits, ?, 1) IN ({marks(128)})"
    rows = await sql.fetch(
        f"""SELECT number FROM blocks WHERE number >= ? AND number < ?
        AND latest >= coalesce(?, latest) AND earliest <= coalesce(?, earliest)
        {has_bit * len(bits)} ORDER BY number""",
        *(first, min(unknown, last + 1), selection.since, selection.until),
        *(
            it
            for byte, mask in bits
            for it in (byte + 1, *(b"%c" % n for n in range(256) if n & mask))
        ),
    )
    ranges: list[tuple[int, int]] = []
    for number in [*(number for (number,) in rows), *range(unknown, last + 1)]:
        start, end = max(after, number * _EVENTS), min(through, (number + 1) * _EVENTS)
        if ranges and ranges[-1][1] == start and number % _RUN:
            start, _ = ranges.pop()
        ranges.append((start, end))
    return ranges

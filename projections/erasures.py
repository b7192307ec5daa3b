"""Erasures, and whether each has finished."""

from dataclasses import dataclass

from mcpolly.events.database import Sql
from mcpolly.events.erasure import ErasureFinished, TextErased
from mcpolly.events.event import SERVER, Recorded
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Erasure:
    position: int
    actor: str
    through: int
    # How many events lost their text, once it has finished.
    events: int | None = None


def subject(record: Recorded) -> int:
    return record.event.erasure if isinstance(record.event, ErasureFinished) else record.position


def fold(record: Recorded, erasure: Erasure | None) -> tuple[Erasure]:
    if isinstance(event := record.event, TextErased):
        return (Erasure(record.position, record.actor, event.ranges[-1][1]),)
    assert erasure
    assert isinstance(event, ErasureFinished)
    erasure.events = event.events
    return (erasure,)


_ERASURES = Table("erasures", Erasure, key="position")

ERASURES = Projection(
    "erasures",
    version=1,
    events=(TextErased, ErasureFinished),
    fold=fold,
    state=_ERASURES,
    subject=subject,
)


async def unfinished(sql: Sql) -> list[int]:
    return [it.position for it in await _ERASURES.select(sql, "WHERE events IS NULL")]


async def expired_through(sql: Sql) -> int:
    """How far retention, the server's own erasure, has got."""
    [(through,)] = await sql.fetch("SELECT max(through) FROM erasures WHERE actor = ?", SERVER)
    return through or 0


async def finished(sql: Sql) -> list[int]:
    return [it.position for it in await _ERASURES.select(sql, "WHERE events IS NOT NULL")]


async def finished_count(sql: Sql) -> int:
    [(count,)] = await sql.fetch("SELECT count(events) FROM erasures")
    return int(count)

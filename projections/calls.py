"""Coding agents' tool calls by their ids, so that each counts once however many sources see it."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter

from mcpolly.events.agents import ToolCalled
from mcpolly.events.capture import ToolCallRevised, ToolStarted
from mcpolly.events.database import Sql, listed
from mcpolly.events.event import Recorded
from mcpolly.projections.activity import Kind
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Call:
    key: str
    agent: int
    started_from: int | None = None
    started_at: int | None = None
    # The fullest account of how it ended.
    ended_from: int | None = None
    ended_at: int | None = None
    # The accounts that it replaces: there are three sources at most.
    first_from: int | None = None
    second_from: int | None = None

    @property
    def positions(self) -> list[int]:
        """The positions of all its events, in ascending order."""
        positions = self.started_from, self.first_from, self.second_from, self.ended_from
        return sorted(filter(None, positions))


def fold(record: Recorded, call: Call | None) -> tuple[Call]:
    event = record.event
    assert isinstance(event, ToolStarted | ToolCalled)
    call = call or Call(str(event.call), record.key)
    if isinstance(event, ToolStarted):
        call.started_from, call.started_at = record.position, record.at
    else:
        call.first_from, call.second_from = call.second_from, call.ended_from
        call.ended_from, call.ended_at = record.position, record.at
    return (call,)


_CALLS = Table("calls", Call, key="key", indexes=["agent WHERE ended_from IS NULL"])

CALLS = Projection(
    "calls",
    version=1,
    events=(ToolStarted, ToolCalled, ToolCallRevised),
    fold=fold,
    state=_CALLS,
    subject=attrgetter("event.call"),
)


async def open_calls(sql: Sql, agents: Collection[int]) -> list[Call]:
    """Those that have begun and not ended, oldest first."""
    found = await _CALLS.select(sql, f"WHERE agent IN ({listed(agents)}) AND ended_from IS NULL")
    return sorted(found, key=attrgetter("started_from"))


async def is_call_erased(sql: Sql, call: Call) -> bool:
    """Return whether the text of the first event of `call` has been erased."""
    return bool(await sql.fetch("SELECT 1 FROM erased WHERE position = ?", call.positions[0]))


async def list_calls_overlapping(
    database: Sql, span: tuple[int, int], *, except_inside: tuple[int, int]
) -> list[Call]:
    """Return the calls that overlap the positions `span`, unless wholly within `except_inside`."""
    first_position = "coalesce(started_from, first_from, second_from, ended_from)"
    clauses = f"""WHERE (ended_from IS NULL OR ended_from >= ?) AND {first_position} <= ?
        AND (ended_from IS NULL OR {first_position} < ? OR ended_from > ?)"""
    return await _CALLS.select(database, clauses, *span, *except_inside)


async def list_status_positions(database: Sql, agent_key: int) -> list[int]:
    """Return the positions of an agent's statuses that are not failures, in ascending order."""
    rows = await database.fetch(
        "SELECT position FROM activity WHERE agent = ? AND kind = ?", agent_key, Kind.STATUS.value
    )
    return sorted(position for (position,) in rows)

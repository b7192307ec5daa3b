"""The error feed across all agents, and its groups."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple, cast

from mcpolly.events.agents import ErrorPosted
from mcpolly.events.database import Sql, Transaction, listed
from mcpolly.events.errors import ErrorGroupReopened, ErrorGroupResolved
from mcpolly.events.event import Recorded
from mcpolly.events.times import HOUR
from mcpolly.projections.activity import UP_TO_MOMENT, Moment
from mcpolly.projections.projection import Projection, Table
from mcpolly.projections.trends import trends


@dataclass(slots=True)
class ErrorGroup:
    # The position of the group's first error.
    id: int
    first_at: int
    last_at: int
    count: int = 0
    # The error recorded last, and its shape, by which the next one finds this group.
    latest: int = 0
    shape: str | None = None
    resolved_at: int | None = None
    # When an error last came after the group had been resolved.
    reopened_at: int | None = None


@dataclass(slots=True)
class Affected:
    """How often one agent has had the errors of one group."""

    pair: str
    group_id: int
    agent: int
    count: int = 0


class Error(NamedTuple):
    at: int
    position: int
    agent: int
    group_id: int


def fold(record: Recorded, group: ErrorGroup | None) -> tuple[object, ...]:
    event, at = record.event, record.at
    if not isinstance(event, ErrorPosted):
        assert group
        group.resolved_at = at if isinstance(event, ErrorGroupResolved) else None
        return (group,)
    group = group or ErrorGroup(event.group, at, at)
    if group.resolved_at and (event.occurred_at is None or at > group.resolved_at):
        group.resolved_at, group.reopened_at = None, at
    group.first_at, group.last_at = min(group.first_at, at), max(group.last_at, at)
    group.count += 1
    group.latest, group.shape = record.position, event.shape
    return group, Error(at, record.position, record.key, event.group)


def pair(record: Recorded) -> str:
    return f"{cast(ErrorPosted, record.event).group} {record.key}"


def fold_affected(record: Recorded, affected: Affected | None) -> tuple[Affected]:
    affected = affected or Affected(pair(record), cast(ErrorPosted, record.event).group, record.key)
    affected.count += 1
    return (affected,)


_AFFECTED = Table("error_agents", Affected, key="pair", indexes=["group_id"])
_GROUPS = Table("error_groups", ErrorGroup, key="id", indexes=["shape", "last_at"])
_ERRORS = Table("errors", Error, key="at, position", indexes=["group_id, at, position"])


async def scrub(sql: Transaction, number: int) -> None:
    sql.execute(
        f"""UPDATE {_GROUPS.copy(number)} SET shape = NULL
        WHERE shape IS NOT NULL AND latest IN (SELECT position FROM erased)"""
    )


ERRORS = Projection(
    "errors",
    version=2,
    events=(ErrorPosted, ErrorGroupResolved, ErrorGroupReopened),
    fold=fold,
    state=_GROUPS,
    subject=attrgetter("event.group"),
    feeds=(_ERRORS,),
    copies_text=(ErrorPosted,),
    scrub=scrub,
)
AFFECTED = Projection(
    "error_agents",
    version=1,
    events=(ErrorPosted,),
    fold=fold_affected,
    state=_AFFECTED,
    subject=pair,
)


async def group_with(sql: Sql, shape: str) -> ErrorGroup | None:
    found = await _GROUPS.select(sql, "WHERE shape = ?", shape)
    return found[0] if found else None


async def latest_groups(
    sql: Sql, resolved: bool | None, limit: int, offset: int
) -> list[ErrorGroup]:
    where = "" if resolved is None else f"WHERE resolved_at IS {'NOT' if resolved else ''} NULL"
    order = "ORDER BY last_at DESC, id DESC LIMIT ? OFFSET ?"
    return await _GROUPS.select(sql, f"{where} {order}", limit, offset)


async def latest_errors(
    sql: Sql, group: int | None, limit: int, offset: int, moment: Moment
) -> list[int]:
    """The positions of errors, latest first."""
    which = "" if group is None else f"group_id = {group:d} AND"
    clauses = f"WHERE {which} {UP_TO_MOMENT} LIMIT ? OFFSET ?"
    found = await _ERRORS.select(sql, clauses, moment.time, moment.position, limit, offset)
    return [it.position for it in found]


async def error_rates(sql: Sql, groups: Collection[int], end: int) -> dict[int, list[int]]:
    """Each group's errors in the day before `end`, by the hour, counted up to 1,000."""
    return await trends(
        sql, "errors WHERE group_id = subject", groups, end, HOUR, steps=24, cap=1000
    )


async def affected_counts(sql: Sql, groups: Collection[int]) -> dict[int, int]:
    rows = await sql.fetch(
        "SELECT group_id, count(*) FROM error_agents "
        f"WHERE group_id IN ({listed(groups)}) GROUP BY group_id"
    )
    return {row[0]: row[1] for row in rows}


async def most_affected(sql: Sql, group: int, limit: int) -> list[Affected]:
    return await _AFFECTED.select(
        sql, "WHERE group_id = ? ORDER BY count DESC, agent LIMIT ?", group, limit
    )


async def errors_since(sql: Sql, time: int) -> list[int]:
    return [row[0] for row in await sql.fetch("SELECT position FROM errors WHERE at >= ?", time)]


async def fetch_group_fingerprints(database: Sql, group_ids: Collection[int]) -> dict[int, str]:
    """Return the fingerprint of each error group in `group_ids`, unless it was erased."""
    rows = await database.fetch(
        f"SELECT id, shape FROM error_groups WHERE id IN ({listed(group_ids)})"
    )
    return {group_id: fingerprint for group_id, fingerprint in rows if fingerprint}

"""Each agent's timeline: where its events are in the log, by kind and time."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, cast

from mcpolly.events.agents import (
    FAILED,
    AgentRegistered,
    ErrorPosted,
    StatusPosted,
    StatusSet,
    ToolCalled,
    agent_key,
)
from mcpolly.events.alerts import AlertFired
from mcpolly.events.capture import AgentMerged, ToolCallRevised, ToolStarted
from mcpolly.events.database import Sql, listed
from mcpolly.events.event import Event, Recorded
from mcpolly.events.messages import MessageSent
from mcpolly.events.silence import CameBack, WentSilent
from mcpolly.events.skills import SkillRated, SkillUsed
from mcpolly.events.stops import (
    Resumed,
    StopAcknowledged,
    StopCancelled,
    StopExpired,
    StopLifted,
    StopRequested,
)
from mcpolly.events.times import MINUTE
from mcpolly.events.usage import UsagePosted
from mcpolly.projections.projection import Projection, Rewrite, Table
from mcpolly.projections.trends import trends


class Kind(IntEnum):
    """An event replaces all that earlier ones of its kind said about the agent.

    So the latest event of each kind is enough to fold an agent's state at any moment.
    """

    REGISTRATION = 0
    STATUS = 1
    FAILURE = 2
    STATUS_SET = 3
    ERROR = 4
    TOOL_CALL = 5
    STOP = 6
    # A failed status with no message, which leaves the last error as it was.
    BARE_FAILURE = 7
    SILENCE = 8
    ALERT = 9
    MESSAGE = 10
    # A sign of life that is not worth a line of its own.
    PULSE = 11
    SKILL = 12
    # In older logs, a prompt lifted a stop. The prompt has its own line.
    RESUMING_PROMPT = 13


# These are about an agent, but change nothing in it.
STATE_KINDS = tuple(kind for kind in Kind if kind not in (Kind.ALERT, Kind.MESSAGE, Kind.SKILL))
SHOWN_KINDS = tuple(kind for kind in Kind if kind not in (Kind.PULSE, Kind.RESUMING_PROMPT))
# A merged agent keeps these, which would say wrong things of the one that takes over.
_OWN_KINDS = listed((Kind.REGISTRATION, Kind.STOP, Kind.SILENCE, Kind.RESUMING_PROMPT))


# Plain numbers, since a driver binds those fastest.
KINDS: dict[type[Event], int] = {
    AgentRegistered: Kind.REGISTRATION.value,
    StatusPosted: Kind.STATUS.value,
    StatusSet: Kind.STATUS_SET.value,
    ErrorPosted: Kind.ERROR.value,
    ToolCalled: Kind.TOOL_CALL.value,
    StopRequested: Kind.STOP.value,
    StopAcknowledged: Kind.STOP.value,
    StopCancelled: Kind.STOP.value,
    StopExpired: Kind.STOP.value,
    StopLifted: Kind.STOP.value,
    Resumed: Kind.RESUMING_PROMPT.value,
    WentSilent: Kind.SILENCE.value,
    CameBack: Kind.SILENCE.value,
    AlertFired: Kind.ALERT.value,
    MessageSent: Kind.MESSAGE.value,
    SkillUsed: Kind.SKILL.value,
    SkillRated: Kind.SKILL.value,
    ToolCallRevised: Kind.TOOL_CALL.value,
    ToolStarted: Kind.PULSE.value,
    UsagePosted: Kind.PULSE.value,
}


@dataclass(frozen=True)
class Moment:
    """A point in the past. It holds the events at or before both its time and its position."""

    time: int = 2**62
    position: int = 2**62


NOW = Moment()


class Entry(NamedTuple):
    agent: int
    kind: int
    at: int
    position: int


_SKILL = Kind.SKILL.value


def fold(record: Recorded, _: None) -> tuple[object, ...]:
    event = record.event
    if type(event) is AgentMerged:
        move = f"UPDATE {{}} SET agent = ? WHERE agent = ? AND kind NOT IN ({_OWN_KINDS})"
        return (Rewrite(Entry, move, (agent_key(event.into), record.key)),)
    kind = KINDS[type(event)]
    if type(event) is StatusPosted and event.state in FAILED:
        kind = int(Kind.FAILURE if event.explains_failure else Kind.BARE_FAILURE)
    elif kind == _SKILL and not record.stream.startswith("agent/"):
        return ()
    entry = Entry(record.key, kind, record.at, record.position)
    if type(event) is ToolCallRevised:
        drop = "DELETE FROM {} WHERE kind = ? AND at = ? AND position = ?"
        return entry, Rewrite(Entry, drop, (kind, record.at, event.replaces))
    return (entry,)


ACTIVITY = Projection[None](
    "activity",
    version=2,
    events=(*KINDS, AgentMerged),
    fold=fold,
    feeds=(
        Table("activity", Entry, key="agent, kind, at, position", indexes=["kind, at, position"]),
    ),
)

UP_TO_MOMENT = "at <= ? AND position <= ? ORDER BY at DESC, position DESC"


FAILURES = (Kind.FAILURE, Kind.BARE_FAILURE, Kind.ERROR)


def _of_each_kind(agent: int | None, kinds: Iterable[Kind], clauses: str) -> list[str]:
    """A query for each kind, so that each is one seek however rare the kind is."""
    whose = "" if agent is None else f"agent = {agent:d} AND"
    return [
        f"""SELECT * FROM (SELECT at, position FROM activity
            WHERE {whose} kind = {kind:d} AND {clauses}) AS part"""
        for kind in kinds
    ]


async def timeline(
    sql: Sql, agent: int | None, kinds: Iterable[Kind], limit: int, offset: int, moment: Moment
) -> list[tuple[int, int]]:
    """The times and positions of an agent's events, or of all agents', latest first."""
    parts = _of_each_kind(agent, kinds, f"{UP_TO_MOMENT} LIMIT ?")
    return await sql.fetch(
        f"{' UNION ALL '.join(parts)} ORDER BY at DESC, position DESC LIMIT ? OFFSET ?",
        *(moment.time, moment.position, limit + offset) * len(parts),
        limit,
        offset,
    )


async def time_of_next(
    sql: Sql, agent: int | None, kinds: Iterable[Kind], after: int
) -> int | None:
    parts = _of_each_kind(agent, kinds, "at > ? ORDER BY at LIMIT 1")
    [(at,)] = await sql.fetch(
        f"SELECT min(at) FROM ({' UNION ALL '.join(parts)}) AS next", *[after] * len(parts)
    )
    return cast(int | None, at)


async def report_rates(sql: Sql, agents: Collection[int], end: int) -> dict[int, list[int]]:
    """Each agent's reports in the hour before `end`, by five minutes, counted up to 64."""
    kinds = listed((Kind.STATUS, Kind.TOOL_CALL, *FAILURES))
    rows = f"activity WHERE agent = subject AND kind IN ({kinds})"
    return await trends(sql, rows, agents, end, 5 * MINUTE, steps=12, cap=64)

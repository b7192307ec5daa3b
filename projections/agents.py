"""Each agent's state, and the history of its changes. Text stays in the log, by position."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from mcpolly.events.agents import (
    ENDS_A_RUN,
    AgentRegistered,
    ErrorPosted,
    Source,
    State,
    StatusPosted,
    StatusSet,
    ToolCalled,
)
from mcpolly.events.capture import AgentMerged, ToolStarted
from mcpolly.events.database import Sql, listed
from mcpolly.events.event import Recorded
from mcpolly.events.messages import MessageDelivered, MessageMissed, MessageSent
from mcpolly.events.silence import CameBack, WentSilent
from mcpolly.events.stops import (
    INACTIVE_STATES,
    Resumed,
    StopAcknowledged,
    StopExpired,
    StopRequested,
    StopResolved,
)
from mcpolly.events.times import DAY, HOUR, SECOND
from mcpolly.events.usage import UsagePosted
from mcpolly.projections.activity import KINDS, STATE_KINDS
from mcpolly.projections.projection import Projection, Table

_LONGEST_TOOL, _LONGEST_WAIT = 2 * HOUR, DAY
# Entering one of these states ends the run that ignored a stop.
RUN_BOUNDARIES = ("starting", *ENDS_A_RUN)


@dataclass(slots=True)
class Agent:
    key: int
    id: str
    # Positions end in `_from`.
    registered_from: int
    registered_at: int
    updated_at: int
    state_since: int
    state: State = "offline"
    # A report from before this time is too late to set the state.
    state_at: int = 0
    # What cancelling a stop goes back to.
    resume_state: State = "offline"
    # When the agent last sent anything but a registration.
    reported_at: int | None = None
    # When it last registered, which set the next five.
    profile_at: int = 0
    parent_id: str | None = None
    heartbeat_seconds: int | None = None
    followed_by: Source | None = None
    description_from: int | None = None
    metadata_from: int | None = None
    message_from: int | None = None
    error_from: int | None = None
    # The pending stop request.
    stop_from: int | None = None
    # When the run that has not yet ended began.
    run_since: int | None = None
    # The latest tool call.
    call_from: int | None = None
    # While it is offline for having said nothing: the state that it was in.
    silent_in: State | None = None
    # The latest event to say that it is offline, if it has not been heard of since.
    offline_from: int | None = None
    # How many messages wait for it.
    unread: int = 0
    merged_into: str | None = None
    # At any moment past both of these, the agent was as it is now.
    changed_from: int = 0
    changed_at: int = 0
    # The latest stop request, if it is pending or acknowledged and nobody has resumed the agent.
    unresumed_stop_position: int | None = None
    # The expiry of a stop request that the current run ignored.
    ignored_stop_position: int | None = None

    @property
    def held_stop_position(self) -> int | None:
        """The stop request for which hooks deny this agent's tools until a person resumes it."""
        return self.unresumed_stop_position if self.followed_by == "hooks" else None

    @property
    def active_stop_position(self) -> int | None:
        """The stop request that is pending or held."""
        return self.stop_from or self.held_stop_position


class StateChange(NamedTuple):
    agent: int
    at: int
    position: int
    state: State


class Run(NamedTuple):
    agent: int
    started_at: int
    position: int
    ended_at: int
    # The state that ended it, which is `starting` if a new run cut it short.
    outcome: State


def evolve(agent: Agent, record: Recorded) -> None:
    event, at = record.event, record.at
    late = event.occurred_at is not None and at < agent.state_at
    state = None
    # Not `match`: class patterns would cost a tenth of a rebuild.
    if isinstance(event, _STATUSES):
        state = event.state
        if not late:
            agent.message_from, agent.silent_in = record.position, None
            if type(event) is StatusPosted and event.explains_failure:
                agent.error_from = record.position
    elif isinstance(event, ToolCalled):
        agent.call_from = record.position
    elif type(event) is ErrorPosted:
        state = "warning" if event.severity == "warning" else "error"
        if not late:
            agent.silent_in = None
        if not late or agent.error_from is None:
            agent.error_from = record.position
    elif isinstance(event, _PULSES):
        pass
    elif type(event) is not AgentRegistered:
        # The agent itself said nothing, so it has not been seen.
        _impose(agent, record)
        return
    elif event.occurred_at is None or at >= agent.profile_at:
        agent.profile_at = at
        agent.parent_id, agent.heartbeat_seconds = event.parent_id, event.heartbeat_seconds
        agent.followed_by = event.followed_by
        agent.description_from, agent.metadata_from = event.description_from, event.metadata_from
    if event.occurred_at is None or at > agent.updated_at:
        agent.updated_at = at
    if not late:
        agent.offline_from = record.position if state == "offline" else None
    if type(event) not in _NOT_REPORTS and not (late and agent.reported_at):
        agent.reported_at = at
    if state and not late:
        _enter(agent, state, record)


def _impose(agent: Agent, record: Recorded) -> None:
    """Follow what others do to an agent: a stop, a silence, a message or a merge."""
    event = record.event
    if type(event) is WentSilent or (type(event) is StopExpired and event.state == "offline"):
        agent.silent_in, agent.offline_from = agent.silent_in or agent.resume_state, record.position
    match event:
        case WentSilent():
            # What it said meanwhile may still arrive, from a spool, and is then the better news.
            last_heard = max(agent.state_at, agent.updated_at + 1)
            _enter(agent, "offline", record)
            agent.state_at = last_heard
        case StopRequested():
            agent.stop_from = agent.unresumed_stop_position = record.position
            agent.ignored_stop_position = None
            _enter(agent, "stopping", record)
        case StopResolved():
            agent.stop_from = None
            is_acknowledged = type(event) is StopAcknowledged
            agent.unresumed_stop_position = event.request if is_acknowledged else None
            _enter(agent, event.state, record)
            if type(event) is StopExpired and event.state not in INACTIVE_STATES:
                agent.ignored_stop_position = record.position
        case Resumed():
            agent.unresumed_stop_position = None
        case CameBack():
            agent.resume_state, agent.silent_in = agent.silent_in or event.state, None
            _enter(agent, event.state, record)
        case AgentMerged():
            agent.merged_into, agent.offline_from = event.into, None
        case _:
            agent.unread += -1 if type(event) is MessageDelivered else 1


def _enter(agent: Agent, state: State, record: Recorded) -> None:
    at = agent.state_at = record.at
    if state != agent.state:
        agent.state = state
        agent.state_since = max(at, agent.state_since) if record.event.occurred_at else at
        if agent.ignored_stop_position and state in RUN_BOUNDARIES:
            agent.ignored_stop_position = None
    if state != "stopping":
        agent.resume_state = state


_STATUSES = (StatusPosted, StatusSet)
_PULSES = (ToolStarted, UsagePosted)
_NOT_REPORTS = frozenset({AgentRegistered, StatusSet})
# These set no state, so no past moment needs them.
_ASIDES = (AgentMerged, MessageSent, MessageDelivered, MessageMissed)


def fold(record: Recorded, agent: Agent | None) -> tuple[object, ...]:
    key, at, position = record.key, record.at, record.position
    if agent is None:
        assert isinstance(record.event, AgentRegistered)
        agent = Agent(key, record.subject_id, position, at, at, at)
        agent.changed_from, agent.changed_at = position, at
        evolve(agent, record)
        return agent, StateChange(key, at, position, agent.state)
    before, agent.changed_from = agent.state, position
    if at > agent.changed_at:
        agent.changed_at = at
    evolve(agent, record)
    if agent.state == before:
        return (agent,)
    change, started = StateChange(key, agent.state_since, position, agent.state), agent.run_since
    begins = agent.state == "starting" and isinstance(record.event, _STATUSES)
    if started and (begins or agent.state in ENDS_A_RUN):
        agent.run_since = at if begins else None
        return agent, change, Run(key, started, position, at, agent.state)
    # Many agents never say `starting`.
    if agent.state in ("starting", "running"):
        agent.run_since = started or at
    return agent, change


AGENT_ROWS = Table("agents", Agent, key="key")
RUNS = Table("runs", Run, key="agent, started_at, position")


AGENTS = Projection(
    "agents",
    version=3,
    events=(*(event for event, kind in KINDS.items() if kind in STATE_KINDS), *_ASIDES),
    fold=fold,
    state=AGENT_ROWS,
    feeds=(RUNS, Table("agent_states", StateChange, key="agent, at, position")),
)


async def agents_with(sql: Sql, keys: Collection[int], limit: int = 2**62) -> list[Agent]:
    clauses = f"WHERE key IN ({listed(keys)}) ORDER BY updated_at DESC LIMIT ?"
    return await AGENT_ROWS.select(sql, clauses, limit)


async def overdue_agents(
    sql: Sql, now: int, awake_since: int, usual_seconds: int, limit: int
) -> list[Agent]:
    """Working agents that have been quiet for a heartbeat, all of it since `awake_since`.

    Hooks say nothing while a tool runs or a session waits, so those get longer.
    """
    return await AGENT_ROWS.select(
        sql,
        f"""WHERE state IN ('starting', 'running', 'warning', 'waiting') AND merged_into IS NULL
            AND coalesce(heartbeat_seconds, ?) <= (? - updated_at) / {SECOND}
            AND coalesce(heartbeat_seconds, ?) <= ?
            AND CASE
                WHEN coalesce(followed_by, '') != 'hooks' THEN state != 'waiting'
                WHEN state IN ('starting', 'waiting') THEN updated_at <= ?
                ELSE updated_at <= ? OR NOT EXISTS (
                    SELECT 1 FROM calls WHERE agent = agents.key AND ended_from IS NULL
                ) END
            LIMIT ?""",
        *(usual_seconds, now, usual_seconds, (now - awake_since) // SECOND),
        *(now - _LONGEST_WAIT, now - _LONGEST_TOOL, limit),
    )


async def went_offline(sql: Sql) -> list[int]:
    rows = await sql.fetch("SELECT offline_from FROM agents WHERE offline_from IS NOT NULL")
    return [position for (position,) in rows]


async def began_waiting(sql: Sql) -> list[int]:
    rows = await sql.fetch(
        "SELECT message_from FROM agents WHERE resume_state = 'waiting' AND merged_into IS NULL"
    )
    return [position for (position,) in rows if position]


async def count_by_state(sql: Sql) -> dict[State, int]:
    counts = "SELECT state, count(*) FROM agents WHERE merged_into IS NULL GROUP BY state"
    return dict(await sql.fetch(counts))

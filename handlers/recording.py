"""Append what an agent reports, whichever door it came by, with what follows from it."""

from mcpolly.events.agents import (
    FINISHED,
    AgentRegistered,
    ErrorPosted,
    Report,
    Severity,
    StatusPosted,
    ToolCalled,
    agent_key,
    agent_stream,
)
from mcpolly.events.silence import CameBack
from mcpolly.events.stops import StopAcknowledged
from mcpolly.handlers.context import Change
from mcpolly.handlers.error_shapes import shape_digest
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.errors import ERRORS, group_with
from mcpolly.projections.names import NAMES

_PROFILE = ("description_from", "metadata_from", "heartbeat_seconds", "parent_id", "followed_by")


async def record(change: Change, agent: Agent, report: Report) -> int:
    """Unless it is stale, a report ends a silence, and a last status obeys a stop."""
    stream, at = agent_stream(agent.id), report.occurred_at
    if at and at < agent.state_at:
        report.stale = True
    position = (await change.append(stream, report)).position
    if agent.silent_in and not report.stale:
        state = agent.silent_in if agent.state == "offline" else agent.state
        await change.append(stream, CameBack(state=state, occurred_at=at))
    ends = type(report) is StatusPosted and report.state in FINISHED and not report.stale
    if agent.stop_from and ends:
        obeyed = StopAcknowledged(request=agent.stop_from, state=agent.state, occurred_at=at)
        await change.append(stream, obeyed)
    return position


async def register(change: Change, agent_id: str, event: AgentRegistered) -> Agent:
    """For the first time or again. What a registration leaves out stays as it was."""
    event.description_from = change.next_position if event.description else None
    event.metadata_from = change.next_position if event.metadata else None
    if known := await change.get(AGENTS, agent_key(agent_id)):
        for fact in _PROFILE:
            setattr(event, fact, getattr(event, fact) or getattr(known, fact))
        event.occurred_at = event.occurred_at and max(event.occurred_at, known.profile_at)
        await record(change, known, event)
        return known
    event.owner_key = await _choose_owner_key(change, event)
    await change.append(agent_stream(agent_id), event)
    agent = await change.get(AGENTS, agent_key(agent_id))
    assert agent
    return agent


async def _choose_owner_key(change: Change, event: AgentRegistered) -> str:
    """A captured subagent is part of its session, and changes owner only with that session."""
    if event.via and event.parent_id:
        parent = await change.get(NAMES, agent_key(event.parent_id))
        assert parent
        return parent.owner_key
    return change.caller.owner_key


async def as_error(
    change: Change, message: str, severity: Severity, stack_trace: str | None = None
) -> ErrorPosted:
    """An error in its group. It must be the next event."""
    shape = shape_digest(message)
    group = await group_with(change.sql(ERRORS), shape)
    return ErrorPosted(
        severity=severity,
        group=group.id if group else change.next_position,
        reopens=True if group and group.resolved_at else None,
        shape=shape,
        message=message,
        stack_trace=stack_trace,
    )


async def count_repeats(change: Change, agent: Agent, call: ToolCalled) -> None:
    """Calls that give no input cannot be told apart, so they are never repeats."""
    call.repeats = None
    asked, recent = _asked(call), change.recorder.recent_calls
    seen, recent[agent.key] = recent.get(agent.key), (change.next_position, hash(asked))
    if not (agent.call_from and (call.input_summary or call.sameness)):
        return
    if seen and seen[0] == agent.call_from and seen[1] != hash(asked):
        return
    last = await change.batch.event_at(agent.call_from)
    assert isinstance(last, ToolCalled)
    if _asked(last) == asked:
        call.repeats = (last.repeats or 1) + 1


def _asked(call: ToolCalled) -> tuple[str | None, ...]:
    return call.tool_name, call.input_summary, call.sameness

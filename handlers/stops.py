"""Ask an agent to stop, see whether it has, cancel the request, or resume the agent."""

from contextlib import suppress
from typing import Literal

from pydantic import ConfigDict, Field

from mcpolly.events.agents import ENDS_A_RUN, FINISHED, Report, State, StatusSet, agent_stream
from mcpolly.events.refusals import Busy, Conflict, NotFound, Unavailable
from mcpolly.events.stops import (
    StopAcknowledged,
    StopCancelled,
    StopLifted,
    StoppedSessionEnded,
    StopRequested,
)
from mcpolly.events.text import Message, Name
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Model
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.lookup import OneAgent, find_agent, lineage
from mcpolly.handlers.operation import EVERYONE, OPERATORS, REPORTERS, Tool, operation
from mcpolly.handlers.ownership import can_write_agent
from mcpolly.handlers.stop_delivery import StopOutcome, compute_stop_outcome, note_delivery
from mcpolly.projections.agents import Agent
from mcpolly.projections.stops import STOPS, StopStatus, latest_stop


class StopRequest(OneAgent):
    reason: Message | None = None
    requested_by: Name | None = None


class StopPending(Model):
    stop_request_id: str
    status: Literal["pending"] = "pending"


@operation(
    ("agent", *OPERATORS),
    route="POST /agents/{agent_id}/stop",
    tool=Tool(destructive=True, unlisted=("requested_by",)),
)
async def stop_agent(change: Change, given: StopRequest) -> StopPending:
    """Ask an agent to stop. A hook halts it; without hooks, it learns of this from its next
    post_status or check_stop_signal."""
    agent = await find_agent(change, given.agent_id)
    if agent.stop_from:
        raise Conflict("A stop request is already pending for this agent. Wait for it to answer.")
    if agent.held_stop_position:
        raise Conflict("This agent is already stopped, and stays so until a person resumes it.")
    # A session with hooks can be reopened in any state, so it can always be stopped.
    if agent.followed_by != "hooks":
        if agent.reported_at is None:
            raise Conflict("This agent has never reported, so there is nothing to stop.")
        if agent.state in FINISHED:
            raise Conflict(f"This agent has already {agent.state}, so there is nothing to stop.")
    state = agent.state
    has_ended = await _has_session_ended(change, agent)
    requested_by = given.requested_by or ("agent" if change.caller.role == "agent" else "operator")
    event = StopRequested(reason=given.reason, requested_by=requested_by)
    event.by_agent = True if change.caller.role == "agent" else None
    stream = agent_stream(agent.id)
    position = (await change.append(stream, event)).position
    if has_ended:
        # No hook is due, so the agent would otherwise be `stopping` indefinitely.
        await change.append(stream, StopAcknowledged(request=position, state=state))
        await change.append(stream, StoppedSessionEnded(request=position))
    return StopPending(stop_request_id=change.log.id_at(position))


async def _has_session_ended(change: Change, agent: Agent) -> bool:
    """Return whether hooks reported the end. A model may post an end state and keep working."""
    if not (agent.followed_by == "hooks" and agent.state in ENDS_A_RUN and agent.message_from):
        return False
    return bool(getattr(await change.batch.event_at(agent.message_from), "via", None))


def _absent(value: object) -> bool:
    return value is None


class StopSignal(Model):
    stop_requested: bool
    reason: str | None = Field(default=None, exclude_if=_absent)
    requested_at: str | None = Field(default=None, exclude_if=_absent)


@operation(EVERYONE, tool=Tool())
async def check_stop_signal(context: Context, given: OneAgent) -> StopSignal:
    """Check whether you have been asked to stop, during long work between status reports."""
    agent = await find_agent(context, given.agent_id)
    position = agent.active_stop_position
    stop = await context.get(STOPS, position) if position else None
    if stop is None:
        return StopSignal(stop_requested=False)
    if not stop.delivered_at and await _is_reporting_key(context, agent):
        # The agent must learn of the stop even if the log cannot be written.
        with suppress(Busy, Unavailable):
            await context.change(lambda change: note_delivery(change, agent, stop.position))
    [request] = await context.log.load([stop.position])
    assert isinstance(request.event, StopRequested)
    return StopSignal(
        stop_requested=True, reason=request.event.reason, requested_at=rfc3339(request.at)
    )


async def _is_reporting_key(context: Context, agent: Agent) -> bool:
    """Return whether the caller reports for `agent`, as opposed to only observing it."""
    caller = context.caller
    if caller.login_id or not caller.key_id or caller.role not in REPORTERS:
        return False
    if caller.role == "agent":
        return await can_write_agent(context, agent)
    # An admin key can write to every agent, so it must be one that this agent has used.
    positions = filter(None, (agent.registered_from, agent.message_from))
    return any(
        record.actor == caller.actor and isinstance(record.event, Report)
        for record in await context.log.load(positions, text=False)
    )


class StopView(Model):
    id: str
    requested_by: str | None
    reason: str
    status: StopStatus
    outcome: StopOutcome | None
    created_at: str
    # When the reply to a hook, a status or check_stop_signal first carried it.
    delivered_at: str | None
    resolved_at: str | None
    # When a person resumed the agent.
    resumed_at: str | None


@operation(EVERYONE, route="GET /agents/{agent_id}/stop")
async def get_stop_request(context: Context, given: OneAgent) -> StopView:
    """Get the latest request that an agent stop."""
    agent = await find_agent(context, given.agent_id)
    stop = await latest_stop(context.log.database, agent.key)
    if stop is None:
        raise NotFound("Nobody has asked this agent to stop.")
    [request] = await context.log.load([stop.position])
    assert isinstance(request.event, StopRequested)
    return StopView(
        id=context.log.id_of(request),
        requested_by=request.event.requested_by,
        reason=request.event.reason or "",
        status=stop.status,
        outcome=compute_stop_outcome(stop, agent),
        created_at=rfc3339(stop.requested_at),
        delivered_at=rfc3339(stop.delivered_at) if stop.delivered_at else None,
        resumed_at=rfc3339(stop.resumed_at) if stop.resumed_at else None,
        resolved_at=rfc3339(stop.resolved_at) if stop.resolved_at else None,
    )


class StopWithdrawn(Model):
    status: Literal["cancelled"] = "cancelled"
    reverted_to: State


@operation(OPERATORS, route="DELETE /agents/{agent_id}/stop")
async def cancel_stop(change: Change, given: OneAgent) -> StopWithdrawn:
    """Take back a pending stop request. The agent returns to its last state before "stopping"."""
    agent = await find_agent(change, given.agent_id)
    if agent.stop_from is None:
        advice = " It is stopped: resume it instead." if agent.held_stop_position else ""
        raise NotFound(f"No stop request is pending for this agent.{advice}")
    event = StopCancelled(request=agent.stop_from, state=agent.resume_state)
    await change.append(agent_stream(agent.id), event)
    return StopWithdrawn(reverted_to=event.state)


class ResumeAgentArguments(OneAgent):
    model_config = ConfigDict(extra="forbid")


class ResumeAgentResult(Model):
    status: Literal["resumed"] = "resumed"
    state: State


@operation(OPERATORS, route="POST /agents/{agent_id}/resume")
async def resume_agent(change: Change, arguments: ResumeAgentArguments) -> ResumeAgentResult:
    """Lift an agent's stop, so that it can run tools again. So can its subagents, except those
    with a stop of their own."""
    agent = await find_agent(change, arguments.agent_id)
    position = agent.active_stop_position
    stop = await change.get(STOPS, position) if position else None
    if stop is None:
        raise Conflict(await _explain_missing_stop(change, agent))
    is_session = agent.followed_by == "hooks" and not agent.parent_id
    was_halted = stop.delivered_at or agent.state == "stopped"
    stream = agent_stream(agent.id)
    if is_session and was_halted and not stop.session_ended_at:
        await change.append(stream, StatusSet(state="waiting", message="Waiting for a prompt"))
    await change.append(stream, StopLifted(request=stop.position, state=agent.resume_state))
    return ResumeAgentResult(state=agent.state)


async def _explain_missing_stop(change: Change, agent: Agent) -> str:
    for ancestor in await lineage(change, agent):
        if ancestor.active_stop_position:
            return f"This agent is stopped through its parent. Resume the agent {ancestor.id}."
    return "No stop is in effect for this agent, so there is nothing to resume."

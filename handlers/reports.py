"""What agents report: who they are, their state, their errors and their tool calls."""

from collections.abc import Sequence
from typing import Annotated, Literal
from uuid import uuid4

from pydantic import Field

from mcpolly.events.agents import (
    FAILED,
    AgentRegistered,
    CallStatus,
    Severity,
    State,
    StatusPosted,
    ToolCalled,
)
from mcpolly.events.refusals import Invalid
from mcpolly.events.text import Message, Metadata, Name, Reference, StackTrace
from mcpolly.handlers.arguments import Count, Model, one_of, whole
from mcpolly.handlers.capture.joining import call_link, caller_of
from mcpolly.handlers.context import Change
from mcpolly.handlers.idempotency import Repeatable, earlier_copy
from mcpolly.handlers.lookup import AgentId, find_agent, find_own_agent, lineage
from mcpolly.handlers.merging import add_alias
from mcpolly.handlers.messages import deliver
from mcpolly.handlers.operation import CALL_IDS, REPORTERS, Tool, operation
from mcpolly.handlers.recording import as_error, count_repeats, record, register
from mcpolly.handlers.stop_delivery import note_delivery
from mcpolly.projections.activity import ACTIVITY, NOW, Kind, timeline
from mcpolly.projections.agents import Agent

_RECENT = 30

AnyState = Annotated[State, one_of(State)]

# A report is worth more than its label, so an unfamiliar one is mapped to the nearest.
_SEVERITIES = {
    **dict.fromkeys(("warn", "info", "notice", "debug", "trace", "low", "minor"), "warning"),
    **dict.fromkeys(("fatal", "crit", "panic", "emergency", "alert", "severe"), "critical"),
}
_CALL_STATUSES = {
    **dict.fromkeys(("timed_out", "timed out", "timedout", "deadline_exceeded"), "timeout"),
    **dict.fromkeys(
        ("ok", "succeeded", "successful", "done", "complete", "completed", "finished", "passed"),
        "success",
    ),
    **dict.fromkeys(("pass", "true", "info", "warning", "running", "started", "200"), "success"),
}


class Registration(Repeatable):
    name: Name = Field(description="Short and stable, such as the project or role")
    description: Message | None = None
    session_id: Name | None = Field(None, description="Tells apart sessions that share a name")
    parent_id: Reference | None = Field(None, description="For a subagent: its parent's id")
    heartbeat_seconds: Annotated[int, whole(1)] | None = Field(
        None, description="The longest you expect to go between reports"
    )
    metadata: Metadata | None = None
    tool_use_id: Reference | None = Field(None, description="The id that hooks know this call by")


class Registered(Model):
    id: str
    name: str
    created: bool


@operation(
    REPORTERS,
    route="POST /agents/register",
    status=lambda result: 201 if result.created else 200,
    tool=Tool(
        always_load=True,
        unlisted=("tool_use_id",),
        from_meta=CALL_IDS,
    ),
)
async def register_agent(change: Change, given: Registration) -> Registered:
    """Register once when you start work, and use the returned id in every other call. The same
    name and session_id always give the same id."""
    event = AgentRegistered(
        name=given.name,
        session_id=given.session_id,
        description=given.description,
        metadata=given.metadata,
        heartbeat_seconds=given.heartbeat_seconds,
    )
    session = await caller_of(change, given.tool_use_id, given.name)
    # A session that gives a parent is registering a helper, and not itself.
    if session and (session.parent_id or not given.parent_id):
        known: Agent | None = session
    else:
        known = await find_own_agent(change, given.name, given.session_id)
        event.parent_id = await _parent(change, given.parent_id, known) if given.parent_id else None
        event.link = given.tool_use_id and call_link(given.tool_use_id)
    agent_id = known.id if known else str(uuid4())
    if not (given.idempotency_key and await earlier_copy(change, given, agent_id, event)):
        await register(change, agent_id, event)
        if session and session is known:
            await add_alias(change, session, given.name)
    return Registered(id=agent_id, name=given.name, created=known is None)


async def _parent(change: Change, reference: str, child: Agent | None) -> str:
    parent = await find_agent(change, reference)
    # Only a known agent that changes its parent can close a circle.
    moves = child and child.parent_id != parent.id
    # A stop covers a session's subagents, so none may leave it.
    if child and moves and child.followed_by == "hooks":
        raise Invalid("parent_id cannot be changed for a coding session or its subagent. Omit it.")
    if child and moves and any(it.id == child.id for it in await lineage(change, parent)):
        raise Invalid("parent_id names this agent itself, or one of its own subagents.")
    return parent.id


class Status(Repeatable):
    agent_id: AgentId
    state: AnyState
    message: Message | None = Field(None, description="One line on what you are doing")
    metadata: Metadata | None = None


class Ok(Model):
    status: Literal["ok"] = "ok"


class StatusTaken(Ok):
    stop_requested: bool
    # From an admin, for the model.
    messages: Sequence[str] = Field(default=(), exclude_if=lambda it: not it)


_CARRY_ON = StatusTaken(stop_requested=False)


@operation(REPORTERS, route="POST /status", tool=Tool(always_load=True))
async def post_status(change: Change, given: Status) -> StatusTaken:
    """Report your state: when you start, at each milestone, when you wait for a person, and when
    you finish. If stop_requested is true, wind up at once and post the state "stopped".
    Any messages are from your operator."""
    agent = await find_agent(change, given.agent_id)
    event = StatusPosted(state=given.state, message=given.message, metadata=given.metadata)
    if given.message and given.state in FAILED:
        event.explains_failure = True
    repeat = given.idempotency_key and await earlier_copy(change, given, agent.id, event)
    if not repeat:
        await record(change, agent, event)
    if not (agent.stop_from or agent.unread or repeat):
        return _CARRY_ON
    if agent.stop_from:
        await note_delivery(change, agent, agent.stop_from)
    messages = await deliver(change, agent, event.idempotency)
    return StatusTaken(stop_requested=agent.stop_from is not None, messages=messages)


class Error(Repeatable):
    agent_id: AgentId
    message: Message
    severity: Annotated[Severity, one_of(Severity, _SEVERITIES, otherwise="error")] = "error"
    stack_trace: StackTrace | None = None


@operation(REPORTERS, route="POST /errors", tool=Tool(always_load=True))
async def post_error(change: Change, given: Error) -> Ok:
    """Report an error that a person should know about. It sets your state to "error", or to
    "warning" for that severity; post a status when you have recovered."""
    agent = await find_agent(change, given.agent_id)
    event = await as_error(change, given.message, given.severity, given.stack_trace)
    if not (given.idempotency_key and await earlier_copy(change, given, agent.id, event)):
        await record(change, agent, event)
    return Ok()


class ToolCall(Repeatable):
    agent_id: AgentId
    tool_name: Name
    input_summary: Message | None = None
    output_summary: Message | None = None
    duration_ms: Count | None = None
    status: Annotated[CallStatus, one_of(CallStatus, _CALL_STATUSES, otherwise="error")] = "success"
    parent_span_id: Name | None = Field(None, description="The id of the call that led to this one")


class ToolCallTaken(Ok):
    id: str


@operation(REPORTERS, route="POST /tool-calls", tool=Tool())
async def post_tool_call(change: Change, given: ToolCall) -> ToolCallTaken:
    """Record a notable call that you made to another tool. Send short summaries, not contents."""
    agent = await find_agent(change, given.agent_id)
    parent = change.log.position_of(given.parent_span_id) if given.parent_span_id else None
    event = ToolCalled(
        status=given.status,
        duration_ms=given.duration_ms,
        parent=parent if parent and 0 < parent < change.next_position else None,
        tool_name=given.tool_name,
        input_summary=given.input_summary,
        output_summary=given.output_summary,
        parent_span_id=given.parent_span_id,
    )
    position = await earlier_copy(change, given, agent.id, event) if given.idempotency_key else None
    if agent.followed_by and not position:
        position = await _captured(change, agent, given.tool_name)
    if not position:
        await count_repeats(change, agent, event)
        position = await record(change, agent, event)
    return ToolCallTaken(id=change.log.id_at(position))


async def _captured(change: Change, agent: Agent, tool_name: str) -> int | None:
    """A recent call to this tool that hooks or telemetry have recorded already."""
    recent = await timeline(change.sql(ACTIVITY), agent.key, [Kind.TOOL_CALL], _RECENT, 0, NOW)
    for _, position in recent:
        call = await change.batch.event_at(position)
        assert isinstance(call, ToolCalled)
        if call.via and _bare(call.tool_name or "") == _bare(tool_name):
            return position
    return None


def _bare(tool_name: str) -> str:
    return tool_name.rpartition("__")[2].lower()


REPORTS = (register_agent, post_status, post_error, post_tool_call)
